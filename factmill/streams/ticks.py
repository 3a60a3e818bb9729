"""Ticks: how a stage learns that time has passed, since a processor has no clock.

The engine asks the stage's table whether a tick is due. It runs that record like a batch of an input, with the time as
its timestamp, and commits the results. A tick does a bounded amount of work, and the engine asks again.
"""

from collections.abc import Callable
from dataclasses import dataclass

from factmill.processors.state import Rows
from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import Topic


@dataclass(frozen=True)
class Ticks:
    """Says which input of a stage its ticks are records of, and when one is due."""

    topic: Topic
    record_if_due: Callable[[Rows, int, int], Outgoing | None]
    """It gets the table, the time in epoch milliseconds, and how many rows a tick may work on."""

    def due(self, rows: Rows, now: int, limit: int) -> list[Record]:
        """Return the tick that is due as a batch, which is empty if there is none."""
        record = self.record_if_due(rows, now, limit)
        return [Record(*record, now)] if record else []
