"""What a word is, how it is folded and stemmed, and which words say nothing or deny. Search and answers share this.

The keyword index holds what these rules give. After a change to any of them but `FUNCTION_WORDS` and `NEGATIONS`,
raise `FORMAT` in retrieval/index/catalog.py. After any change, raise `FORMAT` in cache/entries.py.
"""

import re
import unicodedata

from factmill.text.stems import snowball
from factmill.text.vocabulary import word_set

STOP_WORDS = word_set(
    """a about after again all also am an and any are as at be because been before being both but by can cannot could
    did do does doing during each for from further had has have having he her here hers him his how i if in into is it
    its itself just me more most my no nor not of on once only or other our ours own same she should so some such than
    that the their theirs them then there these they this those through to too until very was we were what when where
    which while who whom whose why will with would you your yours
    и в на с по что как кто когда где почему какой какая какие это не нет"""
)
"""The words that neither search nor an answer looks for."""
NEGATIONS = word_set(
    """not no never none nor neither cannot without nobody nothing unable
    nicht kein keine keinen nie ohne pas jamais sans nunca não не нет без 不 没 未 无"""
)
EXCLUSIONS = word_set("except excluding")
"""The words that negate a condition of a query, but do not deny a statement."""
FUNCTION_WORDS = (STOP_WORDS - NEGATIONS) | word_set(
    """above according across additionally against along although among another anything around below between done
    down either else even ever few furthermore however indeed instead like many may meanwhile might moreover much must
    now off onto others out over overall per please quite rather shall since something still themselves therefore
    though thus toward towards under up upon us via well whatever whereas whether within yes yet
    der die das den dem ein eine ist sind war und von zu mit für im wie wer wann warum welche wo wurde
    le la les un une des du de est sont et en que qui quoi quel quelle pourquoi comment quand
    el los las es y por qué cuál cómo cuándo quién para con del
    的 了 是 吗 什 么 为 在"""
)
"""The words that a sentence need not have in order to answer a question.

The index keeps those that are not stop words, because one may be just what is sought: "down", "US", "DES".
"""

# These scripts are written without spaces. Hangul is among them because its particles stick to its words.
THAI_AND_LAO = "\u0e00-\u0eff"
_UNSPACED = f"{THAI_AND_LAO}\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")

# `\w` leaves out combining accents, the vowel points of Hebrew and Arabic, and the vowel signs of Indic scripts.
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u065f"
_LETTERS = rf"(?:[^\W{_UNSPACED}]++|[{_ACCENTS}\u0900-\u0963\u0966-\u0dff]++)++"
PLAIN_WORD = rf"{_LETTERS}(?:['’]{_LETTERS})*(?:\+\+|#(?!\w))?"
"""The pattern of a word such as retry_budget, O'Brien's, C++ or C#."""
_NUMBERED_NAME = rf"(?!\d){_LETTERS}-\d++(?![.,]\d|{_LETTERS})"
_NUMBER = r"[vV]?\d+(?:[.,]\d+)+"
WORD = re.compile(f"{_NUMBERED_NAME}|{_NUMBER}|{PLAIN_WORD}|{UNSPACED_RUN.pattern}")
"""A name with a number (PAY-12), a number or a version (1,000.5 or v4.2.1), a plain word, or a run of unspaced text."""

ASCII_WORD = re.compile(r"(?!\d)\w++-\d++(?![.,]\d|\w)|[vV]?\d+(?:[.,]\d+)+|\w++(?:'\w++)*(?:\+\+|#(?!\w))?", re.ASCII)
"""In ASCII text this finds what `WORD` does, several times as fast."""

_ACCENT = re.compile(f"[{_ACCENTS}]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})
_RUSSIAN = re.compile("[а-яё]+")
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d|m)$|'")
_VERSION = re.compile(r"v\d+(?:[.,]\d+)+")
_THOUSANDS = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})|_+")
_POSSESSIVE = re.compile(r"['’]s$")


def fold(word: str) -> str:
    """Return the spelling under which a word is looked up in the lists above.

    Case, compatibility forms and endings such as 's go. A word in n't is "not", v4.2 is 4.2, and 1,000 is 1000.
    """
    word = unicodedata.normalize("NFKC", word).casefold().replace("’", "'")
    if word.endswith("n't"):
        return "not"
    if _VERSION.fullmatch(word):
        return word[1:]
    if _THOUSANDS.fullmatch(word):
        return word.replace(",", "")
    return _CLITIC.sub("", word)


def stem_by_script(folded: str) -> str:
    """Stem a folded word as Russian if it is in that alphabet, and otherwise as English, without its accents."""
    if _RUSSIAN.fullmatch(folded):
        return snowball(folded.replace("ё", "е"), "russian")
    if not folded.isascii():
        folded = _ACCENT.sub("", unicodedata.normalize("NFD", folded)).translate(_PLAIN_LETTERS)
    if folded.isalpha():
        return snowball(folded)
    return folded


def identifier_parts(word: str) -> list[str]:
    """Return the parts of an identifier such as RetryBudget or retry_budget. Any other word has none.

    A part of one letter, such as the first of iOS, is left out.
    """
    parts = [part for part in _HUMP.split(_POSSESSIVE.sub("", word)) if part]
    if len(parts) < 2:
        return []
    return [part for part in parts if len(part) > 1]


def character_pairs(run: str) -> list[str]:
    """Return each two neighbouring characters of unspaced text. They stand in for its words."""
    return [run[start : start + 2] for start in range(len(run) - 1)]


def is_negated(query: str) -> bool:
    """Return whether a query denies or excludes something."""
    for word in WORD.findall(query):
        if UNSPACED_RUN.match(word):
            if not NEGATIONS.isdisjoint(word):
                return True
        elif fold(word) in NEGATIONS or word.lower() in EXCLUSIONS:
            return True
    return False
