"""Words as an answer sees them: what they stem to, and whether they are numbers, names or negations.

Words are found, folded and stemmed as for search, by text/lexicon.py. An answer has to tell whether one sentence says
what another does, so it also keeps negations, reads "three" as 3 and "began" as "begin", and keeps a key whole.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from factmill.text.lexicon import (
    FUNCTION_WORDS,
    NEGATIONS,
    THAI_AND_LAO,
    UNSPACED_RUN,
    WORD,
    character_pairs,
    fold,
    identifier_parts,
    stem_by_script,
)
from factmill.text.vocabulary import SMALL_NUMBER_WORDS

PRONOUN = re.compile(r"\b(he|she|it|they|his|her|its|their|this|these)\b", re.IGNORECASE)

_CLAUSE_END = re.compile(r"[,;:()—]|[.!?]\s")
_UNSPACED_ALPHABET = re.compile(f"[{THAI_AND_LAO}]{{2}}")
_NUMBER_WORDS = SMALL_NUMBER_WORDS | {
    "twenty": "20",
    "thirty": "30",
    "forty": "40",
    "fifty": "50",
    "hundred": "100",
    "thousand": "1000",
}
_MAGNITUDES = frozenset({"million", "billion", "trillion"})
# The stemmer knows nothing of irregular verbs, and a question is in another tense than its answer: "did it begin".
_VERB_FORMS = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
choose chose chosen, come came, die died dying death, draw drew drawn, drive drove driven, fall fell fallen,
fight fought, find found, freeze froze frozen, get got, give gave given, go went gone, grow grew grown,
hang hung, hide hid hidden, hold held, keep kept, know knew known, lead led, leave left, lose lost loss,
make made, mean meant, meet met, pay paid, rise rose risen, run ran, say said, see saw seen, sell sold,
send sent, show shown, speak spoke spoken, spend spent, take took taken, teach taught, tell told,
think thought, throw threw thrown, win won, write wrote written, fail failure failures"""
_IRREGULAR = {form: forms[0] for forms in map(str.split, _VERB_FORMS.split(",")) for form in forms[1:]}


class Word(NamedTuple):
    """One word of a text, as it is written and as it is compared."""

    text: str
    stem: str
    start: int
    clause: int
    """The number of its clause, which rises at each comma, bracket and the like."""

    @property
    def is_negation(self) -> bool:
        return self.stem == "not"

    @property
    def is_content(self) -> bool:
        return self.stem not in FUNCTION_WORDS and not self.is_negation

    @property
    def is_exact(self) -> bool:
        """Whether it is a number, a version, a key or a hash, for which nothing else will do."""
        return self.stem in _MAGNITUDES or (not self.stem.isalpha() and any(map(str.isdigit, self.stem)))

    @property
    def is_capitalized(self) -> bool:
        return self.is_content and not self.text.islower() and self.text.lower() != self.text


def words(text: str) -> list[Word]:
    """Return every word of a text, in order. Each part of a name such as retry_budget is a word."""
    found = []
    clause = 0
    end = 0
    for match in WORD.finditer(text.replace("_", " ")):
        word = match[0]
        start = match.start()
        if start - end > 1 and _CLAUSE_END.search(text, end, start):
            clause += 1
        if word.isascii():
            found.append(Word(word, stem(word), start, clause))
        else:
            found += [Word(piece, stem(piece), start + offset, clause) for offset, piece in enumerate(_pieces(word))]
        end = match.end()
    return found


def terms(text: str) -> list[str]:
    """Return the stems that carry meaning. An identifier such as `RetryBudget` also gives its parts."""
    return [term for word in WORD.findall(text.replace("_", " ")) for term in _word_terms(word)]


def content_words(text: str) -> str:
    """Return the words of a text that carry meaning, as they are written, with spaces between them."""
    return " ".join(word.text for word in words(text) if word.is_content)


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """Return the form in which a word is compared. That of every negation is "not"."""
    folded = fold(word)
    if folded in NEGATIONS:
        return "not"
    if word == "US":
        return "u.s"
    if folded in FUNCTION_WORDS:
        return folded
    if folded in _NUMBER_WORDS:
        return _NUMBER_WORDS[folded]
    return stem_by_script(_IRREGULAR.get(folded, folded)) or folded


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """Return the share of the first set that the second has too."""
    if not first:
        return 1.0
    return len(first & second) / len(first)


def _pieces(word: str) -> list[str]:
    """In unspaced text a character is a word, but a letter of Thai or Lao says too little alone."""
    if _UNSPACED_ALPHABET.match(word):
        return character_pairs(word)
    if UNSPACED_RUN.match(word):
        return list(word)
    return [word]


@lru_cache(maxsize=2**16)
def _word_terms(word: str) -> tuple[str, ...]:
    stems = map(stem, _spellings(word))
    return tuple(term for term in stems if term not in FUNCTION_WORDS and term != "not")


def _spellings(word: str) -> Iterator[str]:
    yield from _pieces(word)
    if "-" not in word:
        yield from identifier_parts(word)
    elif not word.isupper():
        # The 12 of PAY-12 is no number that the text states, but the 1990 of mid-1990 is.
        yield from word.split("-")
