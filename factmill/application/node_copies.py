"""Shreds what a query node keeps of erased text beside its index: the caches and the sessions."""

import time
from collections.abc import Callable, Sequence

from factmill.answers.sessions import Sessions
from factmill.cache.erasure import erase_from_redis, shred_disk_tier
from factmill.models.erasure import Remainder
from factmill.retrieval.index.catalog import Catalog, catalog_path, index_folder
from factmill.retrieval.index.queries import CatalogQueries
from factmill.retrieval.index.shredding import remove_unshredded_indexes
from factmill.settings import Settings

_OTHER_INDEX_SECONDS = 30
_POLL_SECONDS = 0.1


def shred_beside_index(settings: Settings, catalog: Catalog, scope: str) -> None:
    """Shred the disk cache and the sessions. The index's writer calls this once its catalog lacks the erased text."""

    def supported_facts(refs: Sequence[str]) -> dict[str, str]:
        records = CatalogQueries(catalog, scope).records(set(refs))
        return {ref: record["fact_id"] for ref, record in records.items()}

    shred_disk_tier(catalog.path.parent, scope)
    sessions = Sessions(settings.data, scope, supported_facts)
    sessions.turns()
    sessions.shred()


class NodeCopies:
    """The copies that the process which erases can reach. `catch_up` brings its own index and cache up to date."""

    def __init__(self, settings: Settings, instance: str, catch_up: Callable[[], None]) -> None:
        self._settings = settings
        self._instance = instance
        self._catch_up = catch_up

    def shred(self, scope: str, erased_at: int) -> list[Remainder]:
        """Shred them after an erasure's notice has been written, and return those that could not be."""
        settings = self._settings
        if catalog_path(index_folder(settings, self._instance)).exists():
            self._catch_up()
        # An index with other settings is removed, unless a process has it open. That process shreds it.
        deadline = time.monotonic() + _OTHER_INDEX_SECONDS
        in_use = remove_unshredded_indexes(settings.data, erased_at)
        while in_use and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            in_use = remove_unshredded_indexes(settings.data, erased_at)
        remainders = [Remainder(place=str(folder), reason="in_use") for folder in in_use]
        if not erase_from_redis(settings, self._instance, scope):
            remainders.append(Remainder(place="redis", reason="unreachable", seconds=int(settings.cache.l2_seconds)))
        return remainders
