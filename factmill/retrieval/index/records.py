"""Writes the topics' records into the catalog. They may come in any order between topics, and more than once."""

import base64
import hashlib
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from factmill.models.fields import micros, parse_time
from factmill.processors import topics
from factmill.retrieval.filters import KEY, attributes
from factmill.retrieval.index import texts
from factmill.retrieval.index.catalog import Change, listed
from factmill.retrieval.index.links import TYPE_CODES, link_row, stored_id, type_name
from factmill.retrieval.index.queries import EACH
from factmill.retrieval.index.readings import METRIC_PREFIX
from factmill.streams.embedded.bulk import insert_rows
from factmill.streams.engine import PartitionRecords
from factmill.text.markup import markup_of
from factmill.text.passages import Cutting, Passage
from factmill.text.terms import terms_of

log = logging.getLogger(__name__)

_BYTES_PER_FLOAT = 4
_MENTION = TYPE_CODES["entity_mentions"]

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode

_Records = Mapping[str, bytes | None]
"""The latest record of each name in one scope and topic."""


class CatalogWriter:
    """Writes records inside its caller's transaction, and notes each change in the journal.

    `pause` is called before each record.
    """

    def __init__(
        self, db: sqlite3.Connection, cutting: Cutting, scopes: Collection[str], pause: Callable[[], None]
    ) -> None:
        self._db = db
        self._cutting = cutting
        self._scopes = scopes
        self._pause = pause
        self._changes: list[Change] = []
        self._new_rows = defaultdict[str, list[tuple[object, ...]]](list)
        """The rows to insert, by table. They go in together, after what they replace has been deleted."""
        self._last_number = 0
        """The highest number that a fact, or else a supporter, has been given."""

    def write(self, run: PartitionRecords) -> None:
        """Write the last record of each key, skipping any that is malformed."""
        by_scope = defaultdict[str, dict[str, bytes | None]](dict)
        for record in run.records:
            scope, _, name = (record.key or b"").decode(errors="replace").partition("/")
            by_scope[scope][name] = record.value
        for scope, records in by_scope.items():
            # A record with no scope, such as a flush of every cache, concerns every node.
            if not (scope and self._scopes and scope not in self._scopes):
                self._write_scope(run.topic, scope, records)

    def _write_scope(self, topic: topics.Topic, scope: str, records: _Records) -> None:
        write_record, old_rows = self._prepare(topic, scope, records)
        for name, value in records.items():
            self._pause()
            try:
                write_record(scope, name, value, old_rows.get(name))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                log.warning("the index skipped %s/%s in %s: it is malformed (%r)", scope, name, topic.name, error)
        self._new_rows["journal (scope, kind, key, fact, other)"] = [change.row() for change in self._changes]
        for table, rows in self._new_rows.items():
            # A link's row is not looked for beforehand, since nothing else depends on what it was.
            on_conflict = "REPLACE" if table == "links" else "FAIL"
            insert_rows(self._db, f"INSERT OR {on_conflict} INTO {table} VALUES {{rows}}", rows)
        self._new_rows.clear()
        self._changes.clear()

    def _prepare(
        self, topic: topics.Topic, scope: str, records: _Records
    ) -> tuple[Callable[[str, str, bytes | None, Any], None], dict[str, Any]]:
        """Return the method that writes a topic's records, and what it needs of the rows that they concern."""
        if topic is topics.FACTS:
            self._last_number = self._one("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'facts'")
            return self._write_fact, self._rows_by("id", "number, digest, parent FROM facts", scope, records)
        if topic is topics.PROVENANCE:
            self._last_number = self._one("SELECT coalesce(max(number), 0) FROM supporters")
            columns = "number, fact_id, record FROM supporters"
            return self._write_supporter, self._rows_by("ref", columns, scope, records)
        if topic is topics.VECTORS:
            return self._write_vectors, self._rows_by("id", "number FROM facts", scope, records)
        if topic is topics.RELATIONSHIPS:
            return self._write_link, {}
        return self._write_flush, {}

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]

    def _rows_by(self, key: str, columns: str, scope: str, records: _Records) -> dict[str, Any]:
        query = f"SELECT {key}, {columns} WHERE scope = ? AND {key} IN {EACH}"
        return {row[0]: row[1:] for row in self._db.execute(query, (scope, listed(list(records))))}

    def _next_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def _write_fact(self, scope: str, fact_id: str, value: bytes | None, old: Any) -> None:
        number, old_digest, old_parent = old or (None, None, None)
        if number or value is None:
            self._changes.append(Change(scope, "withdrawn", fact_id))
        if value is None:
            if number:
                self._delete_fact(number)
                self._changes.append(Change(scope, "fact", fact_id, number, old_parent))
            return

        fact = _decode(value)
        content = fact.pop("content")
        body = fact.pop("body")
        parent = fact["parent"]
        leader = fact["provenance"]["ref"]
        text = texts.packed_text(content, body)
        head = _encode(fact)
        markup = markup_of(fact["source"], fact["provenance"]["artifact_type"], fact["metadata"])
        digest = hashlib.md5(text + markup.encode(), usedforsecurity=False).digest()
        if number and digest == old_digest:
            # The text is the same, so its passages and their terms stand.
            self._replace_head(number, leader, head)
        else:
            headline, title, passages = self._cutting.cut(content, body, markup)
            if len(headline) > self._cutting.size:
                headline = passages[0].text
            if number:
                self._delete_fact(number)
            number = number or self._next_number()
            rows = self._new_rows
            rows["facts"].append((number, scope, fact_id, parent, title, len(passages), bytearray(digest), leader))
            for place, part in enumerate(texts.parts_of(text, passages, headline, head)):
                rows["texts"].append((number, place, bytearray(part)))
            for place, passage in enumerate(passages):
                rows["passages"].append((number, place, _terms(passage, is_first=place == 0)))
        self._changes.append(Change(scope, "fact", fact_id, number, parent))

    def _replace_head(self, number: int, leader: str, head: bytes) -> None:
        execute = self._db.execute
        [first_part] = execute("SELECT data FROM texts WHERE fact = ? AND part = 0", (number,)).fetchone()
        execute("UPDATE texts SET data = ? WHERE fact = ? AND part = 0", (texts.with_head(first_part, head), number))
        execute("UPDATE facts SET leader = ? WHERE number = ?", (leader, number))

    def _delete_fact(self, number: int) -> None:
        self._db.execute("DELETE FROM facts WHERE number = ?", (number,))
        self._db.execute("DELETE FROM texts WHERE fact = ?", (number,))
        self._db.execute("DELETE FROM passages WHERE fact = ?", (number,))

    def _write_supporter(self, scope: str, ref: str, value: bytes | None, old: Any) -> None:
        new = _decode(value) if value else None
        if old:
            old_number, old_fact_id, old_record = old
            self._delete_supporter(scope, old_number, old_record)
            if not new or new["fact_id"] != old_fact_id:
                self._changes.append(Change(scope, "provenance", ref, other=old_fact_id))
        if old or not new:
            self._changes.append(Change(scope, "withdrawn", ref))
        if new and value:
            self._insert_supporter(scope, ref, new, value)
            self._changes.append(Change(scope, "provenance", ref, other=new["fact_id"]))

    def _delete_supporter(self, scope: str, number: int, record: str) -> None:
        self._db.execute("DELETE FROM supporters WHERE number = ?", (number,))
        self._db.executemany(
            "DELETE FROM attributes WHERE scope = ? AND name = ? AND value = ? AND supporter = ?",
            [(scope, name, value, number) for name, value in attributes(_decode(record))],
        )

    def _insert_supporter(self, scope: str, ref: str, provenance: dict[str, Any], record: bytes) -> None:
        spellings = attributes(provenance)
        time = micros(parse_time(provenance["updated"] or provenance["timestamp"]))
        number = self._next_number()
        self._new_rows["supporters"].append((number, scope, ref, provenance["fact_id"], time, record.decode()))
        # Nothing shows how a key was spelt.
        self._new_rows["attributes"] += [
            (scope, name, value, number, "" if name == KEY else spelt) for (name, value), spelt in spellings.items()
        ]

    def _write_link(self, scope: str, link_id: str, value: bytes | None, old: None) -> None:
        if value:
            row = link_row(scope, link_id, value)
            self._new_rows["links"].append(row)
            _, _, code, start, finish, _ = row
        else:
            self._changes.append(Change(scope, "withdrawn", link_id))
            key = (stored_id(link_id),)
            stored = self._db.execute("SELECT type, start, finish FROM links WHERE id = ?", key).fetchone()
            if not stored:
                return
            code, start, finish = stored
            self._db.execute("DELETE FROM links WHERE id = ?", key)
        # Most links are mentions, and no cached result depends on any but those of a metric.
        if code != _MENTION or finish.startswith(METRIC_PREFIX):
            self._changes.append(Change(scope, "link", start, other=finish, link_type=type_name(code)))

    def _write_flush(self, scope: str, name: str, value: bytes | None, old: None) -> None:
        self._changes.append(Change(scope, "flush", ""))

    def _write_vectors(self, scope: str, fact_id: str, value: bytes | None, fact: Any) -> None:
        embeddings = _decode(value)["embeddings"] if value else []
        rows = {}
        for embedding in embeddings:
            dimensions = int(embedding["dimensions"])
            data = bytearray(base64.b64decode(embedding["data"]))
            if dimensions < 1 or not data or len(data) % (_BYTES_PER_FLOAT * dimensions):
                raise ValueError("its data is not whole vectors")
            rows[embedding["model"]] = (scope, fact_id, embedding["model"], dimensions, data)
        self._db.execute("DELETE FROM vectors WHERE scope = ? AND fact_id = ?", (scope, fact_id))
        self._new_rows["vectors"] += rows.values()
        self._changes.append(Change(scope, "vector", fact_id, fact[0] if fact else None))


def _terms(passage: Passage, is_first: bool) -> str:
    """Return the terms that come earlier too, a line break and the passage's own, so that a fact's words count once.

    The earlier ones are those of its overlap and of the headings that it stands under.
    """
    own = " ".join(terms_of(passage.text[passage.overlap :]))
    earlier = f"{passage.section or ''} {passage.text[: passage.overlap]}"
    if is_first or earlier.isspace():
        return own
    return " ".join(terms_of(earlier)) + "\n" + own
