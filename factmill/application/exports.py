"""Reads results out: what is current, in sorted order, and then each change."""

from collections.abc import Iterator
from contextlib import closing

import msgspec

from factmill.application.arguments import scope_or_all
from factmill.application.dead_letters import open_letters
from factmill.application.graphml import graphml
from factmill.application.unchecked_letters import checked
from factmill.errors import UsageError
from factmill.models.records import DeadLetter
from factmill.processors import topics
from factmill.processors.messages import Version, split_key, to_json
from factmill.processors.step import Record
from factmill.settings import Settings
from factmill.streams.engine import Engine, reader_from_now

KINDS = {
    "artifacts": topics.VERSIONS,
    "facts": topics.FACTS,
    "provenance": topics.PROVENANCE,
    "knowledge": topics.KNOWLEDGE,
    "relationships": topics.RELATIONSHIPS,
    "dead-letters": topics.DEAD_LETTERS,
}

_POLL_SECONDS = 0.5


class ExportService:
    """Reads the topics themselves, so it needs no index."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings = settings
        self._engine = engine

    def topic_of(self, kind: str) -> topics.Topic:
        """Return the topic that holds a kind of record. Raises UsageError for an unknown kind."""
        if kind not in KINDS:
            raise UsageError(f"cannot export {kind!r}; choose from {', '.join(KINDS)}")
        return KINDS[kind]

    def records(self, kind: str, scope: str | None, all_scopes: bool, follow: bool) -> Iterator[bytes]:
        """Yield a JSON object for each current record of a kind, and with `follow` for each later change."""
        topic = self.topic_of(kind)
        scope = scope_or_all(self._settings, scope, all_scopes)
        if follow:
            return self._follow(topic, scope)
        return self._current(topic, scope)

    def graphml(self, all_scopes: bool) -> Iterator[bytes]:
        """Yield the relationships as lines of GraphML."""
        return graphml(self._engine, scope_or_all(self._settings, None, all_scopes))

    def _current(self, topic: topics.Topic, scope: str | None) -> Iterator[bytes]:
        if topic is topics.DEAD_LETTERS:
            return (self._checked(letter) for letter, _ in open_letters(self._engine, scope))
        prefix = f"{scope}/".encode() if scope else b""
        return (value for _, value in self._engine.current(topic, prefix))

    def _follow(self, topic: topics.Topic, scope: str | None) -> Iterator[bytes]:
        # Opening the reader first may repeat a change, but cannot miss one.
        with closing(reader_from_now(self._engine, [topic])) as reader:
            yield from self._current(topic, scope)
            while True:
                for batch in reader.poll(_POLL_SECONDS):
                    for record in batch.records:
                        if scope in (None, _scope_of(topic, record)):
                            yield self._change(topic, record)

    def _change(self, topic: topics.Topic, record: Record) -> bytes:
        if not record.value:
            return _withdrawal(topic, record)
        return self._checked(record.value) if topic is topics.DEAD_LETTERS else record.value

    def _checked(self, stored: bytes) -> bytes:
        letter = checked(DeadLetter.model_validate_json(stored), self._settings.intake)
        return letter.model_dump_json(exclude_none=True).encode()


def _scope_of(topic: topics.Topic, record: Record) -> str:
    if topic is topics.DEAD_LETTERS:
        return str(msgspec.json.decode(record.value or b"")["scope"])
    return (record.key or b"").decode().partition("/")[0]


def _withdrawal(topic: topics.Topic, record: Record) -> bytes:
    if topic is topics.VERSIONS:
        # The artifact has expired. It is given as a deletion, so that every line can be ingested.
        scope, source, artifact_id = split_key(record.key or b"")
        return to_json(Version(artifact_id, source, scope, deleted=True))
    scope, _, name = (record.key or b"").decode().partition("/")
    key_field = "ref" if topic is topics.PROVENANCE else "id"
    return msgspec.json.encode({key_field: name, "scope": scope, "withdrawn": True})
