"""Finding whether a text repeats any of some phrases, whatever its case, punctuation and JSON escapes."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")


class Phrases:
    """Phrases with fewer than `min_letters` letters and digits are left out, since any text might have them."""

    def __init__(self, phrases: Iterable[str], min_letters: int) -> None:
        self._by_first_word: dict[str, set[tuple[str, ...]]] = {}
        for words in map(_words_of, phrases):
            if sum(map(len, words)) >= min_letters:
                self._by_first_word.setdefault(words[0], set()).add(words)

    def occur_in(self, text: str) -> bool:
        """Tell whether a text has all the words of one phrase in a row."""
        words = _words_of(text)
        for start, word in enumerate(words):
            for phrase in self._by_first_word.get(word, ()):
                if words[start : start + len(phrase)] == phrase:
                    return True
        return False


def _words_of(text: str) -> tuple[str, ...]:
    unescaped = _ESCAPE.sub(_character_of, text)
    return tuple(_WORD.findall(unescaped.casefold()))


def _character_of(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " "
