"""Text to the terms that the keyword index holds. Queries and passages go through the same function."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from factmill.text.stems import snowball

_STOP_LIST = """a about after again all also am an and any are as at be because been before being both but by can
cannot could did do does doing during each for from further had has have having he her here hers him his how i if in
into is it its itself just me more most my no nor not of on once only or other our ours own same she should so some
such than that the their theirs them then there these they this those through to too until very was we were what when
where which while who whom whose why will with would you your yours"""
STOP_WORDS = frozenset(_STOP_LIST.split())

# Scripts that are written without spaces: Thai and Lao, kana, Han, and Hangul, whose particles stick to its words.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
_RUN = re.compile(f"[{_UNSPACED}]+")
# `\w` leaves out the vowel signs of Indic scripts.
_LETTERS = r"[\w\u0900-\u0963\u0966-\u0dff]+"
_WORD = re.compile(rf"{_LETTERS}(?:[-.'’]{_LETTERS})*(?:\+\+|#(?!\w))?")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})
_CYRILLIC = re.compile("[а-яё]+")
_CLITIC = re.compile(r"['’](?:s|re|ve|ll|d|m)$|^\w+n['’]t$|['’]", re.I)
_NUMBERED = re.compile(r"v?(\d+(?:\.\d+)+)", re.I)
_KEY = re.compile(r"[^\W\d]\w*-\d+")
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})|_+")
_LONGEST = 64
_REMEMBERED = 200_000


def terms_of(text: str, *, as_query: bool = False) -> list[str]:
    """In order, with repeats. Unspaced scripts give character pairs; texts also give each character alone."""
    if text.isascii():
        return _spaced_terms(text)
    text = unicodedata.normalize("NFKC", text)
    terms = _spaced_terms(_RUN.sub(" ", text))
    for run in _RUN.findall(text):
        terms += [run[at : at + 2] for at in range(len(run) - 1)]
        if len(run) == 1 or not as_query:
            terms += run
    return terms


def compounds_of(text: str) -> list[list[str]]:
    """The terms that each word such as RetryBudget gives besides its own."""
    names = [name for word in _WORD.findall(text) for name in re.split("[-.]", word) if _HUMPS.search(name)]
    return [parts for name in names if len(parts := _split(name)[1:]) > 1 and all(parts)]


class _Remembered(dict[str, str]):
    """Most words have been seen before, and a plain lookup is several times cheaper than lru_cache's."""

    def __init__(self, work: Callable[[str], str]) -> None:
        self._work = work

    def __missing__(self, text: str) -> str:
        if len(self) > _REMEMBERED:
            self.clear()
        terms = self._work(text)
        if len(text) <= _LONGEST:
            self[text] = terms
        return terms


_by_word = _Remembered(lambda word: " ".join(term[:_LONGEST] for term in _split(word) if term))
_by_chunk = _Remembered(lambda chunk: " ".join(map(_by_word.__getitem__, _WORD.findall(chunk))))


def _spaced_terms(text: str) -> list[str]:
    return " ".join(map(_by_chunk.__getitem__, text.split())).split()


def _split(word: str) -> list[str]:
    """A compound gives itself and its parts, so that RetryBudget, retry_budget and "retry budget" meet."""
    word = _CLITIC.sub("", word)
    if version := _NUMBERED.fullmatch(word):
        return [version[1]]
    terms = [word.lower()] if _KEY.fullmatch(word) else []
    for piece in word.split("-"):
        if version := _NUMBERED.fullmatch(piece):
            terms.append(version[1])
            continue
        for name in piece.split("."):
            parts = [part for part in _HUMPS.split(name) if part]
            terms.append(_term("".join(parts)))
            if len(parts) > 1:
                terms += [_term(part) for part in parts if len(part) > 1]
    return terms


@lru_cache(maxsize=2**16)
def _term(word: str) -> str:
    word = word.casefold()[:_LONGEST]
    if word in STOP_WORDS:
        return ""
    if _CYRILLIC.fullmatch(word):
        return snowball(word.replace("ё", "е"), "russian")
    if not word.isascii():
        word = _ACCENTS.sub("", unicodedata.normalize("NFD", word)).translate(_PLAIN_LETTERS)
    return snowball(word) if word.isalpha() else word
