"""Filing the topics' records in the catalog. They may come in any order between topics, and more than once."""

import base64
import hashlib
import logging
import sqlite3
from collections.abc import Callable, Collection

import msgspec

from factmill.models.fields import micros, parse_time
from factmill.processors import topics
from factmill.retrieval.filters import attributes
from factmill.retrieval.index.catalog import Change
from factmill.streams.engine import PartitionRecords
from factmill.streams.topology import INDEX_INPUTS
from factmill.text.passages import Cutting
from factmill.text.terms import terms_of

log = logging.getLogger(__name__)


_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class CatalogWriter:
    """Works inside its caller's transaction, and notes each change in the journal."""

    def __init__(self, db: sqlite3.Connection, cutting: Cutting, scopes: Collection[str]) -> None:
        self._db = db
        self._cutting = cutting
        self._scopes = scopes
        self._changes: list[Change] = []
        self._filers: dict[topics.Topic, Callable[[str, str, bytes | None], None]] = dict(
            zip(INDEX_INPUTS, (self._fact, self._supporter, self._link, self._vectors, self._flush), strict=True)
        )

    def file(self, run: PartitionRecords, between: Callable[[], None]) -> None:
        for key, value in {record.key or b"": record.value for record in run.records}.items():
            scope, _, name = key.decode(errors="replace").partition("/")
            if not self._scopes or scope in self._scopes or not scope:
                between()
                try:
                    self._filers[run.topic](scope, name, value)
                except (ValueError, KeyError, TypeError, AttributeError) as error:
                    log.warning(
                        "the index skipped %s/%s in %s: it is malformed (%r)", scope, name, run.topic.name, error
                    )
        changes, self._changes = self._changes, []
        self._db.executemany("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", map(Change.row, changes))

    def _fact(self, scope: str, fact_id: str, value: bytes | None) -> None:
        execute = self._db.execute
        query = "SELECT number, digest, parent FROM facts WHERE scope = ? AND id = ?"
        number, old_digest, parent = execute(query, (scope, fact_id)).fetchone() or (None, None, None)
        if number or value is None:
            self._changes.append(Change(scope, "withdrawn", fact_id))
        if value is None:
            if number:
                execute("DELETE FROM facts WHERE number = ?", (number,))
                execute("DELETE FROM passages WHERE fact = ?", (number,))
                self._changes.append(Change(scope, "fact", fact_id, number, parent))
            return
        fact = _decode(value)
        content, body, parent = fact.pop("content"), fact.pop("body"), fact["parent"]
        text, head = _encode((content, body)), _encode(fact).decode()
        digest = hashlib.md5(text, usedforsecurity=False).digest()
        if digest == old_digest:
            execute("UPDATE facts SET head = ? WHERE number = ?", (head, number))
        else:
            headline, title, passages = self._cutting.cut(content, body)
            headline = headline if len(headline) <= self._cutting.size else passages[0].text
            if number:
                execute("DELETE FROM passages WHERE fact = ?", (number,))
            row = (number, scope, fact_id, parent, title, headline, len(passages), digest, head, text)
            number = execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
            self._db.executemany(
                "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(number, place, *cut, _terms(cut.text, cut.overlap)) for place, cut in enumerate(passages)],
            )
        self._changes.append(Change(scope, "fact", fact_id, number, parent))

    def _supporter(self, scope: str, ref: str, value: bytes | None) -> None:
        new = _decode(value) if value else None
        query = "SELECT number, fact_id, record FROM supporters WHERE scope = ? AND ref = ?"
        if old := self._db.execute(query, (scope, ref)).fetchone():
            self._db.execute("DELETE FROM supporters WHERE number = ?", old[:1])
            self._db.executemany(
                "DELETE FROM attributes WHERE scope = ? AND name = ? AND value = ? AND supporter = ?",
                [(scope, *attribute, old[0]) for attribute in attributes(_decode(old[2]))],
            )
            if not new or new["fact_id"] != old[1]:
                self._changes.append(Change(scope, "provenance", ref, None, old[1]))
        if old or not new:
            self._changes.append(Change(scope, "withdrawn", ref))
        if new and value:
            found = attributes(new)
            row = (scope, ref, new["fact_id"], micros(parse_time(new["updated"] or new["timestamp"])), value.decode())
            number = self._db.execute("INSERT INTO supporters VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            self._db.executemany(
                "INSERT INTO attributes VALUES (?, ?, ?, ?, ?)",
                [(scope, *attribute, number, spelt) for attribute, spelt in found.items()],
            )
            self._changes.append(Change(scope, "provenance", ref, None, new["fact_id"]))

    def _link(self, scope: str, link_id: str, value: bytes | None) -> None:
        if value:
            link = _decode(value)
            found = link["type"], link["from"], link["to"]
            row = (scope, link_id, *found, value.decode())
            self._db.execute("INSERT OR REPLACE INTO links VALUES (?, ?, ?, ?, ?, ?)", row)
        else:
            self._changes.append(Change(scope, "withdrawn", link_id))
            where = "FROM links WHERE scope = ? AND id = ?"
            if not (found := self._db.execute(f"SELECT type, start, finish {where}", (scope, link_id)).fetchone()):
                return
            self._db.execute(f"DELETE {where}", (scope, link_id))
        self._changes.append(Change(scope, "link", found[1], None, found[2], found[0]))

    def _flush(self, scope: str, name: str, value: bytes | None) -> None:
        self._changes.append(Change(scope, "flush", ""))

    def _vectors(self, scope: str, fact_id: str, value: bytes | None) -> None:
        rows = [
            (scope, fact_id, embedding["model"], int(embedding["dimensions"]), base64.b64decode(embedding["data"]))
            for embedding in (_decode(value)["embeddings"] if value else [])
        ]
        if any(dimensions < 1 or not data or len(data) % (4 * dimensions) for *_, dimensions, data in rows):
            raise ValueError("its data is not whole vectors")
        self._db.execute("DELETE FROM vectors WHERE scope = ? AND fact_id = ?", (scope, fact_id))
        self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?)", rows)
        found = self._db.execute("SELECT number FROM facts WHERE scope = ? AND id = ?", (scope, fact_id)).fetchone()
        self._changes.append(Change(scope, "vector", fact_id, found and found[0]))


def _terms(text: str, overlap: int) -> str:
    """Those of the overlap, a line break, and the passage's own, so that a fact's words are counted once."""
    own = " ".join(terms_of(text[overlap:]))
    return f"{' '.join(terms_of(text[:overlap]))}\n{own}" if overlap else own
