"""Turns text into the terms that the keyword index holds. Queries and passages go through the same function.

After a change to what this gives, raise `FORMAT` in retrieval/index/catalog.py.
"""

import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from factmill.text.lexicon import (
    ASCII_WORD,
    STOP_WORDS,
    UNSPACED_RUN,
    WORD,
    character_pairs,
    fold,
    identifier_parts,
    stem_by_script,
)

_MAX_TERM_LENGTH = 64
_MAX_CACHED = 200_000
_REACH_OF_A_NAME = 3


def terms_of(text: str, *, as_query: bool = False) -> list[str]:
    """Return a text's terms, in order and with repeats.

    Unspaced scripts give character pairs, which come last. A text that is not a query also gives each character alone.
    """
    if text.isascii():
        return _spaced_terms(text)
    text = unicodedata.normalize("NFKC", text)
    terms = _spaced_terms(UNSPACED_RUN.sub(" ", text))
    for run in UNSPACED_RUN.findall(text):
        terms += character_pairs(run)
        if len(run) == 1 or not as_query:
            terms += run
    return terms


def compounds_of(text: str) -> list[list[str]]:
    """Return, for each identifier such as RetryBudget, the terms that it gives besides its own."""
    compounds = []
    for word in WORD.findall(text):
        name = word.partition("-")[0]
        parts = [_term(part) for part in identifier_parts(name)]
        if len(parts) > 1 and all(parts):
            compounds.append(parts)
    return compounds


def numbers_after(name: str, terms: Sequence[str]) -> list[str]:
    """Return the number that closely follows a name, wherever one does. The name's own parts may stand between."""
    numbers = []
    for index, term in enumerate(terms):
        if term == name:
            following = terms[index + 1 : index + 1 + _REACH_OF_A_NAME]
            numbers += [other for other in following if other[0].isdigit()][:1]
    return numbers


class _TermCache(dict[str, str]):
    """Maps a text to its terms, joined by spaces.

    Most words have been seen before, and a plain lookup is several times cheaper than lru_cache's.
    """

    def __init__(self, compute: Callable[[str], str]) -> None:
        self._compute = compute

    def __missing__(self, text: str) -> str:
        if len(self) > _MAX_CACHED:
            self.clear()
        terms = self._compute(text)
        if len(text) <= _MAX_TERM_LENGTH:
            self[text] = terms
        return terms


_by_word = _TermCache(lambda word: " ".join(term[:_MAX_TERM_LENGTH] for term in _word_terms(word) if term))


def _chunk_terms(chunk: str) -> str:
    word = ASCII_WORD if chunk.isascii() else WORD
    return " ".join(map(_by_word.__getitem__, word.findall(chunk)))


_by_chunk = _TermCache(_chunk_terms)


def _spaced_terms(text: str) -> list[str]:
    return " ".join(map(_by_chunk.__getitem__, text.split())).split()


def _word_terms(word: str) -> list[str]:
    """A compound gives itself and its parts, so that RetryBudget, retry_budget and "retry budget" meet."""
    if word.isascii() and word.isdigit():
        return [word]
    if "-" in word:
        name, _, number = word.partition("-")
        return [fold(word), *_word_terms(name), number]
    if "," in word:
        # Commas may group one number's digits or part several numbers, and 255,255 could be either.
        numbers = [fold(number) for number in word.split(",")]
        whole = fold(word)
        return numbers if "," in whole else [whole, *numbers]
    return [_term(word.replace("_", "")), *map(_term, identifier_parts(word))]


@lru_cache(maxsize=2**16)
def _term(word: str) -> str:
    """A stop word gives the empty string."""
    folded = fold(word)[:_MAX_TERM_LENGTH]
    if folded in STOP_WORDS:
        return ""
    return stem_by_script(folded)
