"""Checking input and handing it to an engine in batches."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable

from factmill.models.records import DeadLetter, Origin
from factmill.models.reports import MAX_PROBLEMS, IngestReport, Problem
from factmill.models.rules import Rules
from factmill.processors.dead_letters import InvalidInput, letter_record
from factmill.processors.messages import Arrival
from factmill.processors.normalize.stage import Normalize
from factmill.processors.topics import DEAD_LETTERS
from factmill.sources.payload import Pause, Payload, SourceItem
from factmill.streams.engine import Delivery, Engine

log = logging.getLogger(__name__)

_has_stray_comments = re.compile(
    rb":comment-(?:(?<=/gitlab:comment-)|(?<=/youtrack:comment-)|(?<=/jira:comment-))"
).search
_BATCH_RECORDS = 5000
_BATCH_BYTES = 8 * 2**20
_BATCH_SECONDS = 1.0


def admit_all(
    payloads: Iterable[Payload], normalize: Normalize, scope: str, now: int, counts: Counter[str]
) -> tuple[list[tuple[bytes, Arrival]], list[DeadLetter]]:
    """The artifacts under their keys, and what was refused. `counts` gains what was `ignored` and `masked`."""
    arrivals: list[tuple[bytes, Arrival]] = []
    letters, admit = [], normalize.admit
    for data, file, line, error in payloads:
        try:
            if error:
                raise error
            if not (admitted := admit(data, scope, counts)):
                counts["ignored"] += 1
            for key, version in admitted:
                arrivals.append((key, Arrival(version, now, (file, None, line))))
        except InvalidInput as why:
            letters.append(normalize.letter(why, Origin(file=file, line=line), data, scope))
    return arrivals, letters


def scopes_of(data: bytes, normalize: Normalize, scope: str) -> set[str]:
    """Where an input, or its dead letter, would land. An artifact may name a scope of its own."""
    try:
        return {key.partition(b"/")[0].decode() for key, _ in normalize.admit(data, scope)}
    except InvalidInput as refusal:
        return {refusal.scope or scope}


class Intake:
    """Runs normalize's checks in the client, so that a refusal names its file and line on either engine."""

    def __init__(self, engine: Engine, rules: Rules, scope: str) -> None:
        self._engine = engine
        self._normalize = Normalize(rules)
        self._counts: Counter[str] = Counter()
        self.keys: set[bytes] | None = None
        """If set, it gains the key of each artifact that is admitted."""
        self._scope = scope
        self._has_warned = False
        self._read = self._rejected = 0
        self._problems: list[Problem] = []

    def report(self) -> IngestReport:
        ignored = self._counts["ignored"]
        return IngestReport(
            read=self._read,
            accepted=max(0, self._read - self._rejected - ignored),
            rejected=self._rejected,
            ignored=ignored,
            masked=self._counts["masked"],
            problems=self._problems,
        )

    def take(
        self, readings: Iterable[SourceItem], on_batch: Callable[[IngestReport], None] | None = None
    ) -> IngestReport:
        """Return once everything is durable. If the source raises, what it had yielded is still delivered."""
        batch: list[Payload] = []
        size, due = 0, 0.0
        try:
            for reading in readings:
                if not isinstance(reading, Pause):
                    due = due if batch else time.monotonic() + _BATCH_SECONDS
                    batch.append(reading)
                    size += len(reading.data)
                    if len(batch) < _BATCH_RECORDS and size < _BATCH_BYTES and time.monotonic() < due:
                        continue
                full, batch, size = batch, [], 0
                self._deliver(full)
                if on_batch:
                    on_batch(self.report())
        finally:
            self._deliver(batch)
        return self.report()

    def _deliver(self, batch: list[Payload]) -> None:
        if not batch:
            return
        arrivals, letters = admit_all(batch, self._normalize, self._scope, time.time_ns() // 1_000_000, self._counts)
        delivery = Delivery(arrivals)
        for letter in letters:
            delivery.add(DEAD_LETTERS, letter_record(letter))
            self._note(letter)
        if not self._has_warned and _has_stray_comments(b"\n".join([key for key, _ in delivery.arrivals])):
            self._has_warned = True
            log.warning("Comments that do not name their issue stand alone. --parent REF says whose they are.")
        if self.keys is not None:
            self.keys.update(key for key, _ in delivery.arrivals)
        for later in self._engine.send(delivery):
            self._note(DeadLetter.model_validate_json(later))
        self._read += len(batch)

    def _note(self, letter: DeadLetter) -> None:
        self._rejected += 1
        if len(self._problems) < MAX_PROBLEMS:
            self._problems.append(Problem(reason=letter.reason, detail=letter.detail, origin=letter.origin))
