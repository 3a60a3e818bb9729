"""Reads a text as the words that the match stage compares.

Stored buckets and pairs are built on what this gives, so it is frozen. That is why it has its own pattern for a word
and its own lists, and does not follow text/lexicon.py.
"""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from factmill.text.stems import snowball
from factmill.text.vocabulary import SMALL_NUMBER_WORDS, word_set

_FILLERS = word_set(
    """a an the this that these those its it his her their our your my is are was were be been being am has have had
    having do does did there which who whom whose also just very really some as and of s then currently please he she
    they them him we i you"""
)
_LINKERS = word_set("in on at to from by for with into onto about via within upon when while where or but so if")
_NEGATIONS = word_set("not no never cannot none nobody nothing neither nor unable dont doesnt isnt cant wont didnt")
SMALL_NUMBERS = frozenset(SMALL_NUMBER_WORDS.values()) - {"0"}
# People write these names in lower case.
_PLATFORMS = word_set(
    """android ios iphone ipad ipados watchos windows linux macos osx mac ubuntu debian blackberry tizen chrome firefox
    safari edge web mobile desktop arm staging production prod dev master main postgres mysql sqlite redis kafka"""
)
# Scripts without spaces give a word for each character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?<!\S)-(?=\d))?[^\W{_UNSPACED}]+(?:[.'’][^\W{_UNSPACED}]+)*[+#%]*|[<>]=?|[!=]=")
_DIGIT = re.compile(r"\d")
_MAX_CHUNK = 200


class MatchWord(NamedTuple):
    """A word's stem, and the part that it plays when two texts are compared."""

    stem: str
    kind: Literal["filler", "linker", "negation", "number", "name", "plain"]


def words_of(text: str) -> list[MatchWord]:
    """Return a text's words in order. The first word is no name for its capital alone."""
    words = [word for chunk in text.split() for word in _split(chunk[:_MAX_CHUNK])]
    if words and words[0].kind == "name":
        first = _WORD.search(text)
        if first and first[0].istitle():
            words[0] = _word(first[0].lower())
    return words


def is_content(word: MatchWord) -> bool:
    return word.kind in ("plain", "name", "number")


@lru_cache(maxsize=2**16)
def _split(chunk: str) -> tuple[MatchWord, ...]:
    return tuple(map(_word, _WORD.findall(chunk)))


def _word(written: str) -> MatchWord:
    word = written.casefold().replace("’", "'").removesuffix("'s")
    if word in _NEGATIONS or word.endswith("n't"):
        return MatchWord("not", "negation")
    if word in _FILLERS:
        return MatchWord(word, "filler")
    if word in _LINKERS:
        return MatchWord(word, "linker")
    if word in SMALL_NUMBER_WORDS or _DIGIT.search(word):
        return MatchWord(SMALL_NUMBER_WORDS.get(word, word), "number")
    stem = snowball(word) if word.isalpha() else word
    is_name = word in _PLATFORMS or not word.isalpha() or written != written.lower()
    return MatchWord(stem, "name" if is_name else "plain")
