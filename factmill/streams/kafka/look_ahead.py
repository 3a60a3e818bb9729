"""Lets a slow stage with a backlog take first the records that cannot wait, wherever they are in its input.

The task's position still goes through every record in order, and the stage skips what it has done already. So the
result is the same as without looking ahead, and nothing of it need be stored.
"""

from collections.abc import Callable

from aiokafka import TopicPartition

from factmill.processors.step import Record
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.connection import Connection
from factmill.streams.kafka.fetches import Fetch

# The rest of a batch is taken in order, so that the position keeps moving.
_SHARE_OF_BATCH = 7 / 8


class LookAhead:
    """Reads one partition ahead of its task, with a fetch at most for each batch."""

    def __init__(
        self, connection: Connection, admin: Admin, tp: TopicPartition, can_wait: Callable[[Record], bool]
    ) -> None:
        self._connection = connection
        self._admin = admin
        self._tp = tp
        self._can_wait = can_wait
        self._next_offset = 0
        self._found: list[Record] = []

    async def take(self, fetch: Fetch, batch_size: int) -> list[Record]:
        """Return records from beyond a fetch's first batch, to fill part of that batch. Each is returned once."""
        has_backlog = len(fetch.records) > batch_size
        if not has_backlog or not any(map(self._can_wait, fetch.records[:batch_size])):
            return []
        start = fetch.records[batch_size].offset
        self._found = [record for record in self._found if record.offset >= start]
        if not self._found:
            await self._read(max(start, self._next_offset))
        count = int(batch_size * _SHARE_OF_BATCH)
        taken = self._found[:count]
        del self._found[:count]
        return taken

    async def _read(self, offset: int) -> None:
        ends = await self._admin.readable_ends([self._tp])
        if offset < ends[self._tp]:
            records, self._next_offset = await self._connection.read_some(self._tp, offset)
            self._found = [record for record in records if not self._can_wait(record)]
