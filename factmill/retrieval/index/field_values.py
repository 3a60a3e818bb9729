"""The values that one field has in a scope, and which of them a text may name."""

import re
from functools import cached_property, lru_cache

DOTTED = re.compile(r"\d+(?:\.\d+)+")
_POSSESSIVE = re.compile(r"['’]s\b")
_WORD = re.compile(r"[^\W\d_]+|\d+")


class FieldValues:
    """The values of one field, indexed by their words."""

    def __init__(self, values: list[str]) -> None:
        self.values = values

    def named_in(self, text: str | None) -> list[str]:
        """Return the values that a text names, or all of them if there is no text.

        A text names a value if it has all of its words, or its version number with or without a trailing `.0`.
        """
        if text is None:
            return self.values
        words = _words(text)
        named = set()
        for word in words:
            for index in self._indexes_by_key.get(word, ()):
                if _words(self.values[index]) <= words:
                    named.add(index)
        for number in DOTTED.findall(text):
            named.update(self._indexes_by_key.get(_version_key(number), ()))
        return [self.values[index] for index in sorted(named)]

    @cached_property
    def _indexes_by_key(self) -> dict[str, list[int]]:
        """Each value's index is listed under its longest word, and under its first version number."""
        indexes: dict[str, list[int]] = {}
        for index, value in enumerate(self.values):
            longest_word = max(_words(value), key=len, default="")
            indexes.setdefault(longest_word, []).append(index)
            version = DOTTED.search(value)
            if version:
                indexes.setdefault(_version_key(version[0]), []).append(index)
        return indexes


@lru_cache(maxsize=2**15)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_POSSESSIVE.sub("", text.casefold())))


def _version_key(number: str) -> str:
    """Make `3.1` and `3.1.0` the same key. It ends in a dot, so that it is never taken for a word."""
    return re.sub(r"(?:\.0)*$", ".", number, count=1)
