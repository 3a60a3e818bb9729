"""The dead letters that are still open, and sending them in again.

The topic is a log, so a letter is closed by a mark in `replayed`: its id, and the offset up to which it was sent.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import msgspec

from factmill.models.records import DeadLetter
from factmill.models.reports import MAX_PROBLEMS, IngestReport, Problem
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import Arrival
from factmill.processors.normalize.stage import Normalize
from factmill.processors.topics import ARTIFACTS, DEAD_LETTERS, REPLAYED
from factmill.streams.engine import Delivery, Engine, read_to_end
from factmill.streams.topology import Topology

_BATCH_BYTES = 2**20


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


def open_letters(engine: Engine, scope: str | None) -> Iterator[tuple[bytes, int]]:
    """Each letter's JSON and its offset, once, in order of origin. None is every scope."""
    with closing(engine.reader([DEAD_LETTERS])) as reader, closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE letters (id TEXT UNIQUE, name, part, place, offset, body)")
        for run in read_to_end(reader):
            for record in run.records:
                letter = msgspec.json.decode(record.value or b"", type=_Envelope)
                if scope in (None, letter.scope):
                    at = letter.origin
                    row = (letter.id, at.file or at.topic, at.partition, at.line or at.offset, record.offset)
                    db.execute("INSERT OR REPLACE INTO letters VALUES (?, ?, ?, ?, ?, ?)", (*row, record.value))
        marks = ((key.decode(), int(offset)) for key, offset in engine.current(REPLAYED))
        db.executemany("DELETE FROM letters WHERE id = ? AND offset <= ?", marks)
        yield from db.execute("SELECT body, offset FROM letters ORDER BY name, part, place, id")


def replay(
    engine: Engine, topology: Topology, scope: str | None, chosen: Callable[[DeadLetter], bool], discard: bool
) -> IngestReport:
    """A letter that is refused again stays open. The others are closed only once their input is durable."""
    read = 0
    problems: list[Problem] = []
    delivery, marks, size = Delivery(), Delivery(), 0

    def flush() -> None:
        problems.extend(_problem(DeadLetter.model_validate_json(again)) for again in engine.send(delivery))
        engine.send(marks)

    for body, offset in open_letters(engine, scope):
        letter = DeadLetter.model_validate_json(body)
        if not chosen(letter):
            continue
        read += 1
        try:
            if not discard:
                _resend(letter, topology, delivery)
        except InvalidInput as refusal:
            problems.append(Problem(reason=refusal.reason, detail=refusal.detail, origin=letter.origin))
            continue
        marks.add(REPLAYED, (letter.id.encode(), b"%d" % offset))
        if (size := size + len(body)) > _BATCH_BYTES:
            flush()
            delivery, marks, size = Delivery(), Delivery(), 0
    flush()
    rejected = len(problems)
    return IngestReport(
        read=read, accepted=max(0, read - rejected), rejected=rejected, problems=problems[:MAX_PROBLEMS]
    )


def _resend(letter: DeadLetter, topology: Topology, delivery: Delivery) -> None:
    origin = letter.origin
    if letter.cut:
        raise InvalidInput(letter.reason, f"{letter.detail}; only its start was kept, so ingest the original again")
    if letter.reason in ("unreadable", "invalid_deletion") or not letter.payload:
        raise InvalidInput(letter.reason, letter.detail)
    stage = next((stage for stage in topology.stages if stage.name == letter.stage), None)
    if stage and ARTIFACTS not in stage.inputs:
        topic = next(topic for topic in stage.inputs if (origin.topic or "").endswith(topic.name))
        record = ((letter.key or "").encode(), letter.original)
        delivery.add(*(stage.redo[topic](*record) if topic in stage.redo else (topic, record)))
        return
    place = (origin.topic, origin.partition, origin.offset) if origin.topic else (origin.file or "", None, origin.line)
    for key, version in Normalize(topology.rules).admit(letter.original, letter.scope):
        delivery.arrivals.append((key, Arrival(version, time.time_ns() // 1_000_000, place)))


def _problem(letter: DeadLetter) -> Problem:
    return Problem(reason=letter.reason, detail=letter.detail, origin=letter.origin)
