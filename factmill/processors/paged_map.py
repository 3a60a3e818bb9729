"""An ordered map of any size that costs one row while it is small."""

from collections.abc import Callable
from typing import Generic, TypeVar

from factmill.processors.messages import Message, pack
from factmill.processors.state import State

ValueT = TypeVar("ValueT")


class FirstPage(Message, Generic[ValueT]):
    """The part of a paged map that its owner keeps in a row of its own: the first entries, and how many there are."""

    first: dict[bytes, ValueT] = {}
    count: int = 0

    def items(self) -> list[tuple[bytes, ValueT]]:
        return sorted(self.first.items())

    def values(self) -> list[ValueT]:
        first = self.first
        return [first[slot] for slot in sorted(first)]


class PagedMap(Generic[ValueT]):
    """An ordered map whose page always holds the `size` lowest slots. Each other entry is a row under `prefix`.

    So whatever is worked out from the page alone is bounded, and does not depend on the order of the changes.
    The caller stores the page.
    """

    __slots__ = ("_prefix", "_read", "_size", "_state", "page")

    def __init__(
        self, page: FirstPage[ValueT], size: int, state: State, prefix: bytes, read: Callable[[bytes], ValueT]
    ) -> None:
        self.page = page
        self._size = size
        self._state = state
        self._prefix = prefix
        self._read = read

    def get(self, slot: bytes) -> ValueT | None:
        first = self.page.first
        if slot in first or self.page.count == len(first) or slot < max(first):
            return first.get(slot)
        row = self._state.get(self._prefix + slot)
        return self._read(row) if row else None

    def set(self, slot: bytes, value: ValueT | None) -> ValueT | None:
        """Put a value in a slot, or empty it. Returns what was there."""
        old = self.get(slot)
        self.replace(slot, old, value)
        return old

    def replace(self, slot: bytes, old: ValueT | None, value: ValueT | None) -> None:
        """Do as `set` does, for a caller that knows what is there."""
        page = self.page
        first = page.first
        if value is None:
            if old is not None:
                self._remove(slot)
            return
        if old is None:
            page.count += 1
        if slot in first or len(first) < self._size:
            first[slot] = value
            return
        last = max(first)
        if slot < last:
            # The page's last entry makes room, and becomes a row.
            first[slot] = value
            slot = last
            value = first.pop(last)
        self._state.put(self._prefix + slot, pack(value))

    def after(self, slot: bytes, limit: int) -> list[tuple[bytes, ValueT]]:
        """Return up to `limit` entries above a slot, in order."""
        first = self.page.first
        above = sorted([other for other in first if other > slot])
        found = [(later, first[later]) for later in above[:limit]]
        if len(found) < limit and self.page.count > len(first):
            rows = self._state.scan(self._prefix, limit - len(found), max(slot, *first))
            found += [(later, self._read(row)) for later, row in rows]
        return found

    def _remove(self, slot: bytes) -> None:
        page = self.page
        first = page.first
        if slot not in first:
            self._state.delete(self._prefix + slot)
        else:
            if page.count > len(first):
                [(promoted, row)] = self._state.scan(self._prefix, 1, max(first))
                first[promoted] = self._read(row)
                self._state.delete(self._prefix + promoted)
            del first[slot]
        page.count -= 1
