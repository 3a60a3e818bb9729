"""Telling the log when another program's open transaction holds up a worker's input."""

import logging
import time
from collections.abc import Sequence

from aiokafka import TopicPartition

from factmill.streams.kafka.admin import Admin

log = logging.getLogger(__name__)


class OpenTransactionLog:
    """Logs a transaction once it has been open for `patience` seconds, and again when it has ended."""

    def __init__(self, admin: Admin, patience: float) -> None:
        self._admin = admin
        self._patience = patience
        self._first_seen: dict[tuple[TopicPartition, int], float] = {}
        """A transaction is known by its partition and its first offset there."""
        self._logged: set[tuple[TopicPartition, int]] = set()

    async def check(self, partitions: Sequence[TopicPartition]) -> None:
        """Look at the partitions that the caller reads now. Any others are forgotten."""
        if not partitions:
            return
        # The ends are read first, so that a record which arrives between the two calls is not taken for a held one.
        ends = await self._admin.ends(partitions)
        stable_ends = await self._admin.readable_ends(partitions)
        now = time.monotonic()
        still_open = {(tp, offset) for tp, offset in stable_ends.items() if offset < ends[tp]}
        for tp, offset in self._logged - still_open:
            if tp in ends:
                log.info("%s/%d: the transaction that was open at offset %d has ended", *tp, offset)
        self._logged &= still_open
        self._first_seen = {each: self._first_seen.get(each, now) for each in still_open}
        for tp, offset in still_open - self._logged:
            seconds = now - self._first_seen[tp, offset]
            if seconds >= self._patience:
                self._logged.add((tp, offset))
                log.warning(
                    "%s/%d: a producer's transaction has been open at offset %d for at least %.0f s. "
                    "%d records cannot be read until that producer commits or aborts it",
                    *tp,
                    offset,
                    seconds,
                    ends[tp] - offset,
                )
