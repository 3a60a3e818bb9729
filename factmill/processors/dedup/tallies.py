"""What dedup tells synthesize: one summary per source and batch, rather than each fact.

In dedup's state:
    t<scope>/<source>            the tally
    i<scope>/<source>/<fact id>  each fact that the source leads, to refill the tally's lowest ids from
"""

from bisect import insort

from factmill.models.records import MAX_DERIVED_FROM
from factmill.processors.messages import Tally, pack, read_tally
from factmill.processors.step import Step
from factmill.processors.topics import TALLIES


class Tallies:
    """The tallies that one batch touches."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._touched: dict[tuple[str, str], Tally] = {}

    def move(self, scope: str, fact_id: str, old_source: str | None, new_source: str | None) -> None:
        """Note that a fact's leading source has changed. None stands for no fact."""
        if old_source == new_source:
            return
        if old_source:
            self._remove(scope, old_source, fact_id)
        if new_source:
            tally = self._tally(scope, new_source)
            tally.count += 1
            self._step.state.put(f"i{scope}/{new_source}/{fact_id}".encode(), b"1")
            if len(tally.lowest) < MAX_DERIVED_FROM or fact_id < tally.lowest[-1]:
                insort(tally.lowest, fact_id)
                del tally.lowest[MAX_DERIVED_FROM:]

    def publish(self, seq: int) -> None:
        """Store each tally that was touched, and send it to synthesize."""
        for (scope, source), tally in self._touched.items():
            tally.seq = seq
            packed = pack(tally)
            self._step.state.changes[f"t{scope}/{source}".encode()] = packed if tally.count else None
            self._step.emit(TALLIES, scope.encode(), packed)

    def _remove(self, scope: str, source: str, fact_id: str) -> None:
        state = self._step.state
        tally = self._tally(scope, source)
        tally.count -= 1
        prefix = f"i{scope}/{source}/".encode()
        last = tally.lowest[-1]
        state.delete(prefix + fact_id.encode())
        if fact_id <= last:
            tally.lowest.remove(fact_id)
            if tally.count > len(tally.lowest):
                tally.lowest += [found.decode() for found, _ in state.scan(prefix, 1, after=last.encode())]

    def _tally(self, scope: str, source: str) -> Tally:
        tally = self._touched.get((scope, source))
        if tally is None:
            row = self._step.state.get(f"t{scope}/{source}".encode())
            tally = read_tally(row) if row else Tally(source, self._step.partition)
            self._touched[scope, source] = tally
        return tally
