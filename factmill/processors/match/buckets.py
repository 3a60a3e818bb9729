"""Says where a fact looks for its likes: in buckets that similar texts and vectors probably share.

Every hash is fixed here, so that a fact lands in the same buckets on any machine and in any release. Stored
state is built on the buckets, so they are frozen.

numpy is imported late, so that a worker which has no vectors never loads it.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import md5, shake_128
from itertools import combinations
from typing import TYPE_CHECKING, Any

from factmill.processors.match.words import MatchWord, is_content
from factmill.processors.notes import QuantizedVector, Wording

if TYPE_CHECKING:
    import numpy as np

ROOM_TO_DIFFER = 6
"""A text with fewer content words than this has a lexical near-duplicate only in the same words."""
_BANDS = 3
_ROWS = 3
_VECTOR_BANDS = 16
_VECTOR_BITS = 16
_NAME_BYTES = 12
_MAX_STATEMENT_WORDS = 40
_unpack = struct.Struct(f">{_BANDS * _ROWS}I").unpack


def buckets_of(scope: str, wording: Wording, words: Sequence[MatchWord], vector: QuantizedVector | None) -> list[bytes]:
    """Return the buckets of a fact, by its headline's words and by its vector. One of under two words has none."""
    stems = {word.stem for word in words if is_content(word)}
    if len(stems) < 2:
        return []
    # Near-duplicates agree in their numbers, so a thousand texts from one template need not meet.
    numbers = sorted({word.stem for word in words if word.kind == "number"})
    names = [f"{numbers}{band}" for band in _bands(stems)]
    if wording.role == "statement" and not wording.body and len(words) <= _MAX_STATEMENT_WORDS:
        names += _topics(stems.difference(numbers), any(word.kind == "negation" for word in words))
    if vector:
        names += [f"{numbers}{vector.model}{band}" for band in _sides(vector)]
    return [md5(f"{scope}/{name}".encode(), usedforsecurity=False).digest()[:_NAME_BYTES] for name in names]


def _bands(stems: set[str]) -> list[object]:
    """Return the MinHash of the stems, in bands. A short text has one band, of the stems themselves."""
    if len(stems) < ROOM_TO_DIFFER:
        return [sorted(stems)]
    lowest = list(map(min, *map(_hashes, stems)))
    return [lowest[band::_BANDS] for band in range(_BANDS)]


def _topics(stems: set[str], is_negative: bool) -> list[str]:
    """A denial may leave words out, so its two lowest are likely to be among the statement's three lowest."""
    count = 2 if is_negative else 3
    lowest = sorted(stems, key=_hashes)[:count]
    return [f"about {pair}" for pair in combinations(lowest, 2)]


@lru_cache(maxsize=2**16)
def _hashes(stem: str) -> tuple[int, ...]:
    return _unpack(shake_128(stem.encode()).digest(4 * _BANDS * _ROWS))


def _sides(vector: QuantizedVector) -> Iterator[tuple[int, str]]:
    """Return which side of each of some fixed planes the vector is on, in bands."""
    import numpy as np

    bits = np.packbits(_planes(len(vector.data)) @ _integers(vector) > 0).tobytes()
    width = _VECTOR_BITS // 8
    return ((band, bits[band * width : (band + 1) * width].hex()) for band in range(_VECTOR_BANDS))


@lru_cache(maxsize=4)
def _planes(dimensions: int) -> "np.ndarray[Any, Any]":
    import numpy as np

    noise = shake_128(b"planes").digest(_VECTOR_BANDS * _VECTOR_BITS * dimensions)
    return (np.frombuffer(noise, np.uint8).astype(np.int64) % 2 * 2 - 1).reshape(-1, dimensions)


def _integers(vector: QuantizedVector) -> "np.ndarray[Any, Any]":
    import numpy as np

    return np.frombuffer(vector.data, np.int8).astype(np.int64)


def quantize(model: str, dimensions: int, data: bytes) -> QuantizedVector | None:
    """Return the mean of the passages' vectors in whole numbers, which add up the same on every processor."""
    import numpy as np

    mean = np.frombuffer(data, "<f4").reshape(-1, dimensions).astype(np.float64).sum(axis=0)
    largest = float(np.abs(mean).max())
    if not 0 < largest < np.inf:
        return None
    return QuantizedVector(model, np.rint(mean * (127 / largest)).astype(np.int8).tobytes())


def cosine(one: QuantizedVector | None, other: QuantizedVector | None) -> float:
    """Return the cosine of two vectors, or 0 if one is missing or they are of different models."""
    if not (one and other and one.model == other.model and len(one.data) == len(other.data)):
        return 0.0
    first, second = _integers(one), _integers(other)
    return float(int(first @ second) / (int(first @ first) * int(second @ second)) ** 0.5)
