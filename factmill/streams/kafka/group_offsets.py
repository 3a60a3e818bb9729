"""Reporting the tasks' positions as the group's offsets, for `wait`, `status` and any tool that watches lag.

Nothing resumes from these, so they are committed after the transactions and many at a time.
Inside each transaction they cost two of its five round trips.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from aiokafka import TopicPartition

from factmill.streams.kafka.connection import BROKER_FAILURES

log = logging.getLogger(__name__)

Offsets = dict[TopicPartition, tuple[int, str]]
"""Each offset comes with its stage's counts as JSON, which `status` reads from the offset's metadata."""

_INTERVAL_SECONDS = 0.1


class GroupOffsets:
    """Commits the group's offsets in the background."""

    def __init__(self, commit: Callable[[Offsets], Awaitable[None]]) -> None:
        self._commit = commit
        self._due: Offsets = {}
        self._task: asyncio.Task[None] | None = None

    def note(self, offsets: Offsets) -> None:
        """Queue offsets for the next commit, and return at once."""
        self._due |= offsets
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_committing())

    async def settle(self, timeout: float) -> None:
        """Commit what is due, or else forget it: a partition's next owner reports its position when it opens."""
        if self._task:
            await asyncio.wait([self._task], timeout=timeout)
            self._task.cancel()
        self._due = {}
        self._task = None

    async def _keep_committing(self) -> None:
        while self._due:
            offsets = self._due
            self._due = {}
            try:
                await self._commit(offsets)
            except BROKER_FAILURES as error:
                log.debug("the group's offsets were not committed: %r", error)
                self._due = offsets | self._due
            await asyncio.sleep(_INTERVAL_SECONDS)
