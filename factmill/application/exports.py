"""Reading results: what is current, in sorted order, and then each change."""

from collections.abc import Iterator
from contextlib import closing

import msgspec

from factmill.application.dead_letters import open_letters
from factmill.errors import UsageError
from factmill.processors import topics
from factmill.processors.step import Record
from factmill.streams.engine import Engine

KINDS = {
    "artifacts": topics.VERSIONS,
    "facts": topics.FACTS,
    "provenance": topics.PROVENANCE,
    "knowledge": topics.KNOWLEDGE,
    "relationships": topics.RELATIONSHIPS,
    "dead-letters": topics.DEAD_LETTERS,
}


def export(engine: Engine, kind: str, scope: str | None, follow: bool) -> Iterator[bytes]:
    """One JSON object for each record. A scope of None is every scope."""
    if kind not in KINDS:
        raise UsageError(f"cannot export {kind!r}; choose from {', '.join(KINDS)}")
    topic = KINDS[kind]
    prefix = f"{scope}/".encode() if scope else b""
    if topic is topics.DEAD_LETTERS:
        current = (letter for letter, _ in open_letters(engine, scope))
    else:
        current = (value for _, value in engine.current(topic, prefix))
    return _followed(engine, topic, scope, current) if follow else current


def _followed(engine: Engine, topic: topics.Topic, scope: str | None, current: Iterator[bytes]) -> Iterator[bytes]:
    # Taking the ends first may repeat a change, but cannot miss one.
    with closing(engine.reader([topic])) as reader:
        ends = reader.ends()
    yield from current
    with closing(engine.reader([topic], ends)) as reader:
        while True:
            for run in reader.poll(0.5):
                for record in run.records:
                    if scope in (None, _scope_of(topic, record)):
                        yield record.value or _withdrawal(topic, record)


def _scope_of(topic: topics.Topic, record: Record) -> str:
    if topic is topics.DEAD_LETTERS:
        return str(msgspec.json.decode(record.value or b"")["scope"])
    return (record.key or b"").decode().partition("/")[0]


def _withdrawal(topic: topics.Topic, record: Record) -> bytes:
    scope, _, name = (record.key or b"").decode().partition("/")
    return msgspec.json.encode({"ref" if topic is topics.PROVENANCE else "id": name, "scope": scope, "withdrawn": True})
