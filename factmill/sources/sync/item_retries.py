"""An item's comments and links take requests of their own. When one fails, the cursor moves on and names the item."""

from collections.abc import Callable, Iterator
from typing import Any

from factmill.sources.sync.client import ApiError, NotThere
from factmill.sources.sync.results import READ_ERRORS, ApiFailure, ApiPage, detail_of

_MAX_FAILURES = 10
"""When this many items fail in a round, their endpoint is likely to be down, and the rest wait for the next round."""


class ItemRetries:
    """Reads the items of one list. Those that fail are kept in `position`, until a later round has read them.

    An item's name follows `id_prefix` in its artifact's id. `complete` yields an item's payloads, and `fetch` gets an
    item by its name.
    """

    def __init__(
        self,
        position: dict[str, Any],
        origin: str,
        id_prefix: str,
        complete: Callable[[Any], Iterator[Any]],
        fetch: Callable[[str], Any],
    ) -> None:
        self._names: list[str] = position.setdefault("retry", [])
        self._origin = origin
        self._id_prefix = id_prefix
        self._complete = complete
        self._fetch = fetch
        self._new_failures = 0

    def read_again(self) -> Iterator[ApiPage | ApiFailure]:
        """Read the items that failed before. One that fails again goes to the end of the list."""
        failed = 0
        for name in list(self._names):
            payloads, failures = self._read(name, self._fetch_and_complete(name))
            yield ApiPage(self._origin, payloads)
            yield from failures
            failed += len(failures)
            if failed >= _MAX_FAILURES:
                return

    def read_page(self, named_items: list[tuple[str, Any]]) -> Iterator[ApiPage | ApiFailure]:
        """Read a page of items. Raises ApiError after it, if too many have failed."""
        page = ApiPage(self._origin, [])
        page_failures = []
        for name, item in named_items:
            payloads, failures = self._read(name, self._complete(item))
            page.payloads.extend(payloads)
            page_failures += failures
        yield page
        yield from page_failures
        self._new_failures += len(page_failures)
        if self._new_failures >= _MAX_FAILURES:
            raise ApiError(f"{self._new_failures} items of {self._origin} failed; the next sync goes on from here")

    def _fetch_and_complete(self, name: str) -> Iterator[Any]:
        try:
            item = self._fetch(name)
        except NotThere:
            return
        yield from self._complete(item)

    def _read(self, name: str, payloads: Iterator[Any]) -> tuple[list[Any], list[ApiFailure]]:
        """Return an item's payloads as far as they can be had, and its failure if there was one."""
        if name in self._names:
            self._names.remove(name)
        found: list[Any] = []
        try:
            found.extend(payloads)
        except READ_ERRORS as error:
            self._names.append(name)
            return found, [ApiFailure(detail_of(error, f"{self._origin}/{name}"), f"{self._id_prefix}{name}/")]
        return found, []
