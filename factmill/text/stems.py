"""Snowball stems, from any thread."""

import threading
from functools import cache
from typing import Any

import Stemmer

_stemming = threading.Lock()


def snowball(word: str, language: str = "english") -> str:
    """Return the stem of a lower-case word. A stemmer is not safe to share, so calls take a lock."""
    with _stemming:
        return str(_stemmer(language).stemWord(word))


@cache
def _stemmer(language: str) -> Any:
    # Callers remember stems themselves, so the library's own cache is off.
    return Stemmer.Stemmer(language, 0)
