"""Reporting the tasks' positions as the group's offsets, for `wait`, `status` and any tool that watches lag.

Nothing resumes from these, so they are committed after the transactions and many at a time.
Inside each transaction they cost two of its five round trips.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple
from zlib import crc32

import msgspec
from aiokafka import TopicPartition

from factmill.streams.kafka.connection import BROKER_FAILURES

log = logging.getLogger(__name__)

Offsets = dict[TopicPartition, tuple[int, str]]
"""Each offset comes with its metadata."""

_INTERVAL_SECONDS = 0.1


class Progress(NamedTuple):
    """How far a task has got in one partition of an input."""

    position: int = 0
    counts: Mapping[str, int] = {}
    """The task's counts. Each of its inputs carries the same ones."""
    changelog_end: int = 0
    """The task's table has been written up to this offset of its changelog."""
    topic_digest: int = 0
    """This tells which topic of that name the position belongs to. It is 0 if that is not known."""
    time: int = 0
    """The position last moved, or was at the end, at this many seconds since the epoch. It is 0 if not known."""
    rules: int = 0
    """The task runs under the manifest with this number."""
    swept: int | None = None
    """While the task sweeps, it has done this many rows."""

    @classmethod
    def decode(cls, position: int, metadata: str) -> "Progress":
        try:
            counts = msgspec.json.decode(metadata, type=dict[str, int])
        except msgspec.DecodeError:
            # A tool has moved the offset.
            return cls(position)
        return cls(
            position,
            counts,
            changelog_end=counts.pop("@changelog", 0),
            topic_digest=counts.pop("@topic", 0),
            time=counts.pop("@time", 0),
            rules=counts.pop("@rules", 0),
            swept=counts.pop("@swept", None),
        )

    def encode(self) -> tuple[int, str]:
        """Return the offset and its metadata. That is one flat object of numbers, as every release expects."""
        fields = {
            "@changelog": self.changelog_end,
            "@topic": self.topic_digest,
            "@time": self.time,
            "@rules": self.rules,
        }
        if self.swept is not None:
            fields["@swept"] = self.swept
        return self.position, msgspec.json.encode({**self.counts, **fields}).decode()


def digest_of(topic_id: str) -> int:
    """Return a topic id as a number. The empty id gives 0."""
    return crc32(topic_id.encode())


class GroupOffsets:
    """Commits the group's offsets in the background."""

    def __init__(self, commit: Callable[[Offsets], Awaitable[None]]) -> None:
        self._commit = commit
        self._latest: dict[TopicPartition, Progress] = {}
        self._due: set[TopicPartition] = set()
        self._task: asyncio.Task[None] | None = None

    def note(self, tp: TopicPartition, progress: Progress) -> None:
        """Queue a partition's progress for the next commit, and return at once."""
        before = self._latest.get(tp)
        has_moved = before is None or before.position != progress.position
        self._queue(tp, progress._replace(time=int(time.time()) if has_moved else self._latest[tp].time))

    def note_healthy(self, tp: TopicPartition) -> None:
        """Report that a partition stands still for a good reason, so that it is not taken for a stall."""
        self._queue(tp, self._latest[tp]._replace(time=int(time.time())))

    async def settle(self, timeout: float) -> None:
        """Commit what is due, or else forget it: a partition's next owner reports its position when it opens."""
        if self._task:
            await asyncio.wait([self._task], timeout=timeout)
            self._task.cancel()
        self._due = set()
        self._task = None

    def _queue(self, tp: TopicPartition, progress: Progress) -> None:
        self._latest[tp] = progress
        self._due.add(tp)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_committing())

    async def _keep_committing(self) -> None:
        while self._due:
            due = self._due
            self._due = set()
            try:
                await self._commit({tp: self._latest[tp].encode() for tp in due})
            except BROKER_FAILURES as error:
                log.debug("the group's offsets were not committed: %r", error)
                self._due |= due
            await asyncio.sleep(_INTERVAL_SECONDS)
