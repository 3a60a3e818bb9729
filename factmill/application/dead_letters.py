"""The dead letters that are still open, and sending them in again.

The topic is a log, so a letter is closed by a mark in `replayed`: its id, and the offset up to which it was sent.
"""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from factmill.application.arguments import scope_or_all
from factmill.application.unchecked_letters import checked
from factmill.models.intake_rules import Limits
from factmill.models.records import DeadLetter
from factmill.models.reports import MAX_PROBLEMS, IngestReport, Problem
from factmill.processors.dead_letters import InvalidInput, letter_record
from factmill.processors.invalidate.registrations import read_dependency
from factmill.processors.messages import Arrival, arrival_origin
from factmill.processors.normalize.stage import Normalize
from factmill.processors.normalize.transforming import normalize_for
from factmill.processors.topics import ARTIFACTS, DEAD_LETTERS, DEPENDENCIES, REPLAYED
from factmill.settings import Settings
from factmill.streams.engine import Delivery, Engine, read_to_end
from factmill.streams.stage import Stage
from factmill.streams.topology import Topology

if TYPE_CHECKING:
    from factmill.application.input_replay import InputReplay

_BATCH_BYTES = 2**20
_ENVELOPE_BYTES = 300
"""A letter takes about this much room besides its payload."""


class _LetterOrigin(msgspec.Struct):
    file: str = ""
    line: int = 0
    topic: str = ""
    partition: int = 0
    offset: int = 0


class _Envelope(msgspec.Struct):
    id: str
    scope: str
    origin: _LetterOrigin


@dataclass
class _ReplayBatch:
    inputs: Delivery = field(default_factory=Delivery)
    marks: Delivery = field(default_factory=Delivery)
    size: int = 0


def open_letters(engine: Engine, scope: str | None) -> Iterator[tuple[bytes, int]]:
    """Yield each open letter's JSON and its offset, once, in order of origin. A scope of None means every scope."""
    # With no name, SQLite makes a temporary file, so the letters need not fit in memory to be sorted.
    with closing(engine.reader([DEAD_LETTERS])) as reader, closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE letters (id TEXT UNIQUE, source, part, position, offset, body)")
        for batch in read_to_end(reader):
            for record in batch.records:
                letter = msgspec.json.decode(record.value or b"", type=_Envelope)
                if scope in (None, letter.scope):
                    origin = letter.origin
                    order = (origin.file or origin.topic, origin.partition, origin.line or origin.offset)
                    row = (letter.id, *order, record.offset, record.value)
                    db.execute("INSERT OR REPLACE INTO letters VALUES (?, ?, ?, ?, ?, ?)", row)
        marks = ((key.decode(), int(offset)) for key, offset in engine.current(REPLAYED))
        db.executemany("DELETE FROM letters WHERE id = ? AND offset <= ?", marks)
        yield from db.execute("SELECT body, offset FROM letters ORDER BY source, part, position, id")


def problem_of(letter: DeadLetter) -> Problem:
    return Problem(reason=letter.reason, detail=letter.detail, origin=letter.origin)


def needs_original(letter: DeadLetter) -> bool:
    """Tell whether a letter can never be replayed, because it does not hold the whole of its input."""
    if letter.withheld or letter.cut:
        return True
    if letter.input and not letter.transformed:
        return False
    return letter.reason in ("unreadable", "invalid_deletion") or not letter.payload


class DeadLetterService:
    """Sends dead letters in again."""

    def __init__(
        self, settings: Settings, engine: Engine, topology: Topology, open_inputs: Callable[[], "InputReplay"]
    ) -> None:
        self._settings = settings
        self._open_inputs = open_inputs
        self._engine = engine
        self._topology = topology

    def chosen(self, ids: Collection[str], reason: str | None, scope: str | None) -> Iterator[tuple[DeadLetter, int]]:
        """Yield the open letters with these ids and that reason, each with its offset. Either may be left out."""
        for body, offset in open_letters(self._engine, scope):
            letter = DeadLetter.model_validate_json(body)
            if ids and letter.id not in ids:
                continue
            if reason in (None, letter.reason):
                yield letter, offset

    def replay(
        self,
        ids: Collection[str],
        reason: str | None,
        discard: bool,
        scope: str | None,
        all_scopes: bool,
        is_allowed: Callable[[DeadLetter], bool] = lambda letter: True,
    ) -> IngestReport:
        """Send letters in again, or only close them. A letter that is refused again stays open.

        Those that are not allowed to the caller are passed over.
        """
        chosen = self.chosen(ids, reason, scope_or_all(self._settings, scope, all_scopes))
        allowed = (each for each in chosen if is_allowed(checked(each[0], self._settings.intake)))
        with closing(self._open_inputs()) as inputs:
            return self._replay(allowed, discard, inputs)

    def _replay(self, letters: Iterator[tuple[DeadLetter, int]], discard: bool, inputs: "InputReplay") -> IngestReport:
        read = 0
        problems: list[Problem] = []
        batch = _ReplayBatch()
        for letter, offset in letters:
            read += 1
            try:
                remaining = [] if discard else _resend(letter, self._topology, inputs, batch.inputs)
            except InvalidInput as error:
                problems.append(Problem(reason=error.reason, detail=error.detail, origin=letter.origin))
                continue
            for item_letter in remaining:
                batch.inputs.add(DEAD_LETTERS, letter_record(item_letter))
            if remaining:
                problems.append(problem_of(remaining[0]))
            batch.marks.add(REPLAYED, (letter.id.encode(), b"%d" % offset))
            batch.size += len(letter.payload) + _ENVELOPE_BYTES
            if batch.size > _BATCH_BYTES:
                problems += self._send(batch)
                batch = _ReplayBatch()
        problems += self._send(batch)
        rejected = len(problems)
        reasons = Counter(problem.reason for problem in problems)
        return IngestReport(
            read=read,
            accepted=max(0, read - rejected),
            rejected=rejected,
            problems=problems[:MAX_PROBLEMS],
            reasons=dict(reasons.most_common()),
        )

    def _send(self, batch: _ReplayBatch) -> list[Problem]:
        """Letters are closed only once their input is durable. Returns what the stages refused again."""
        refused = self._engine.send(batch.inputs)
        self._engine.send(batch.marks)
        return [problem_of(DeadLetter.model_validate_json(letter)) for letter in refused]


def _resend(letter: DeadLetter, topology: Topology, inputs: "InputReplay", delivery: Delivery) -> list[DeadLetter]:
    """Add a letter's input to the delivery. Raises InvalidInput if it cannot be sent, or is still wrong.

    If only some of its items are still wrong, the others are sent, and letters for those items are returned.
    """
    if letter.withheld:
        advice = "it may hold restricted text and was not kept, so ingest the original again"
        raise InvalidInput(letter.reason, f"{letter.detail}; {advice}")
    if letter.cut:
        raise InvalidInput(letter.reason, f"{letter.detail}; only its start was kept, so ingest the original again")
    if letter.input and not letter.transformed:
        inputs.resend(letter, delivery)
        return []
    if needs_original(letter):
        raise InvalidInput(letter.reason, letter.detail)
    stages = {stage.name: stage for stage in topology.stages}
    stage = stages.get(letter.stage or "")
    if stage and ARTIFACTS not in stage.inputs:
        _resend_to_stage(letter, stage, topology.rules.limits, delivery)
        return []
    return _resend_as_artifact(letter, topology, delivery)


def _resend_to_stage(letter: DeadLetter, stage: Stage, limits: Limits, delivery: Delivery) -> None:
    topic = next(topic for topic in stage.inputs if (letter.origin.topic or "").endswith(topic.name))
    key = (letter.key or "").encode()
    if topic is DEPENDENCIES:
        # This raises for a registration that is still wrong, so that its letter stays open.
        read_dependency(letter.original, limits)
    if topic in stage.redo:
        delivery.add(*stage.redo[topic](key, letter.original))
    else:
        delivery.add(topic, (key, letter.original))


def _resend_as_artifact(letter: DeadLetter, topology: Topology, delivery: Delivery) -> list[DeadLetter]:
    origin = letter.origin
    rules = topology.rules
    normalize = Normalize(rules, is_transformed=True) if letter.transformed else normalize_for(rules)
    admitted, refusals = normalize.admit_items(letter.original, letter.scope, key=(letter.key or "").encode())
    if refusals and refusals[0].payload == letter.original:
        raise refusals[0].error
    for key, version in admitted:
        arrival = Arrival(version, time.time_ns() // 1_000_000, arrival_origin(origin), normalize.is_transformed)
        delivery.arrivals.append((key, arrival))
    for refusal in refusals:
        if normalize.is_transformed and not refusal.is_transformed:
            # A new letter would have no payload, so this one stays open.
            raise refusal.error
    return [normalize.letter(refusal, origin, letter.scope) for refusal in refusals]
