"""The values that one field has in a scope, and which of them a text may name."""

import re
from functools import cached_property, lru_cache

DOTTED = re.compile(r"\d+(?:\.\d+)+")
_POSSESSIVE = re.compile(r"['’]s\b")
_WORD = re.compile(r"[^\W\d_]+|\d+")


class FieldValues:
    def __init__(self, values: list[str]) -> None:
        self.values = values

    def named_in(self, text: str | None) -> list[str]:
        """Those whose every word is in the text, or whose version number is, give or take `.0`. None names all."""
        if text is None:
            return self.values
        words = _words(text)
        places = {at for word in words for at in self._places.get(word, ()) if _words(self.values[at]) <= words}
        places.update(at for number in DOTTED.findall(text) for at in self._places.get(_version(number), ()))
        return [self.values[at] for at in sorted(places)]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Each value under its longest word, and under its first version number."""
        places: dict[str, list[int]] = {}
        for at, value in enumerate(self.values):
            for key in (max(_words(value), key=len, default=""), *map(_version, DOTTED.findall(value)[:1])):
                places.setdefault(key, []).append(at)
        return places


@lru_cache(maxsize=2**15)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_POSSESSIVE.sub("", text.casefold())))


def _version(number: str) -> str:
    return re.sub(r"(?:\.0)*$", ".", number, count=1)
