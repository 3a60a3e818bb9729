"""Ordered state, as a processor sees it: the stored rows with the batch's own writes laid over them."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Protocol

# Below this many new keys, inserting each is cheaper than sorting again.
_FEW_KEYS = 16


class Rows(Protocol):
    """Rows in byte order of their keys."""

    def get(self, key: bytes, /) -> bytes | None: ...

    def prefetch(self, keys: Iterable[bytes], /) -> None:
        """Say which rows are about to be read, for a store that looks many up more cheaply than each alone."""

    def between(self, start: bytes, stop: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        """Yield the rows with `start <= key < stop`, lazily."""


class NoRows:
    """An empty store."""

    def get(self, key: bytes, /) -> bytes | None:
        return None

    def prefetch(self, keys: Iterable[bytes], /) -> None:
        pass

    def between(self, start: bytes, stop: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        return iter(())


class State:
    """Collects writes in `changes`, where None is a deletion. The engine stores them, or drops them all.

    Keys that start with a zero byte are the engine's.
    """

    def __init__(self, stored: Rows) -> None:
        self.changes: dict[bytes, bytes | None] = {}
        self.stored = stored
        self._ordered: list[bytes] = []

    def get(self, key: bytes, /) -> bytes | None:
        changes = self.changes
        return changes[key] if key in changes else self.stored.get(key)

    def prefetch(self, keys: Iterable[bytes], /) -> None:
        self.stored.prefetch(keys)

    def put(self, key: bytes, value: bytes) -> None:
        self.changes[key] = value

    def delete(self, key: bytes) -> None:
        self.changes[key] = None

    def forget_unchanged(self) -> None:
        """Drop the writes that would leave their rows as they are."""
        self.changes = {key: value for key, value in self.changes.items() if self.stored.get(key) != value}
        self._ordered = []

    def scan(self, prefix: bytes, limit: int, after: bytes | None = None) -> list[tuple[bytes, bytes]]:
        """Return the first `limit` rows under a prefix, with the prefix cut from their keys.

        Pass the last such key that you know as `after`: a scan from the prefix itself has to step
        over every deleted row that the store has not compacted yet.
        """
        start = prefix if after is None else prefix + after + b"\x00"
        stem = prefix.rstrip(b"\xff")
        stop = stem[:-1] + bytes([stem[-1] + 1])
        return [(key[len(prefix) :], value) for key, value in islice(self.between(start, stop), limit)]

    def between(self, start: bytes, stop: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        """Yield the rows with `start <= key < stop`, merging the changes into the stored ones."""
        changes = self.changes
        ordered = self._changed_keys()
        at = bisect_left(ordered, start)
        end = bisect_left(ordered, stop)
        for stored in self.stored.between(start, stop):
            while at < end and ordered[at] <= stored[0]:
                value = changes[ordered[at]]
                if value is not None:
                    yield ordered[at], value
                at += 1
            if stored[0] not in changes:
                yield stored
        for index in range(at, end):
            value = changes[ordered[index]]
            if value is not None:
                yield ordered[index], value

    def _changed_keys(self) -> list[bytes]:
        # A dict keeps insertion order and `changes` never loses a key, so the new ones are at its end.
        new = len(self.changes) - len(self._ordered)
        if new > _FEW_KEYS:
            self._ordered.extend(islice(reversed(self.changes), new))
            self._ordered.sort()
        elif new:
            for key in islice(reversed(self.changes), new):
                insort(self._ordered, key)
        return self._ordered
