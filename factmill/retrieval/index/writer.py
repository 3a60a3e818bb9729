"""Writing the index, in the one process that holds its lock.

Records and their positions go into the catalog in one transaction, with a journal entry for each change. The keyword
index then catches up with the journal. Doing that twice is harmless, so a crash at any point costs only a repeat.
"""

import logging
import time
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from factmill.retrieval.index.catalog import TABLES, Catalog, Change, listed, total_of
from factmill.retrieval.index.keywords import KeywordWriter, file_name
from factmill.retrieval.index.records import CatalogWriter
from factmill.streams.embedded.database import connect, transaction
from factmill.streams.engine import Engine, has_reached
from factmill.streams.topology import INDEX_INPUTS
from factmill.text.passages import Cutting
from factmill.text.terms import terms_of

log = logging.getLogger(__name__)

_JOURNAL_KEPT = 200_000
_OPEN_WRITERS = 8
_FILING_SECONDS = 0.5
_HEARTBEAT_SECONDS = 60
_DOCUMENTS = """
SELECT fact.number, fact.title, fact.parent,
    (SELECT json_group_array(terms) FROM (SELECT terms FROM passages WHERE fact = fact.number ORDER BY place)),
    (SELECT above.title FROM supporters JOIN facts above ON above.scope = supporters.scope AND above.id = fact_id
     WHERE supporters.scope = fact.scope AND ref = fact.parent)
FROM facts fact WHERE number IN (SELECT value FROM json_each(?))"""
_CHILDREN = """
SELECT number FROM facts WHERE scope = ?1 AND parent IN (SELECT value FROM json_each(?2))
UNION SELECT child.number FROM json_each(?3) CROSS JOIN supporters INDEXED BY support CROSS JOIN facts child
WHERE supporters.scope = ?1 AND fact_id = value AND child.scope = ?1 AND child.parent = ref"""


class IndexWriter:
    def __init__(
        self, catalog: Catalog, engine: Engine, cutting: Cutting, scopes: Collection[str], between: Callable[[], None]
    ) -> None:
        """`between` is called between small pieces of work, and may pause the writer."""
        self._catalog = catalog
        self._folder = catalog.path.parent / "keywords"
        self._between = between
        self._writers: dict[Path, KeywordWriter] = {}
        self._db = connect(catalog.path)
        # A power cut must not leave the keyword index ahead of the catalog.
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA cache_size = -131072")
        self._db.execute("PRAGMA wal_autocheckpoint = 20000")
        self._db.execute("PRAGMA secure_delete = FAST")
        self._filing = CatalogWriter(self._db, cutting, scopes)
        self._progress = catalog.progress()
        away = time.time() - self._progress.current_at
        if self._progress.read and away > min(map(engine.tombstone_life, INDEX_INPUTS)):
            log.warning("The index is older than the topics' deletions, so it is being built again.")
            self._empty()
        self._progress.current_at = self._progress.current_at or time.time()
        self._mark()
        self.reader = engine.reader(INDEX_INPUTS, self._progress.read)

    def step(self) -> bool:
        """Take in what is waiting, or a good part of it. Returns whether there was anything."""
        progress, deadline = self._progress, time.monotonic() + _FILING_SECONDS
        runs = self.reader.poll(0)
        if runs or self.reader.positions != progress.read:
            progress.written_at = min((run.records[0].timestamp for run in runs if run.records), default=0) / 1000
            with transaction(self._db):
                while runs:
                    for run in runs:
                        self._filing.file(run, self._between)
                    runs = self.reader.poll(0) if time.monotonic() < deadline else []
                progress.read = self.reader.positions
                self._save()
            if time.monotonic() < deadline:
                # The large page cache pays only in a bulk load. A trickle would fill it too, and keep it for good.
                self._db.execute("PRAGMA shrink_memory")
        if progress.searchable != progress.read:
            self._index_journal()
            return True
        if (now := time.time()) - progress.current_at > _HEARTBEAT_SECONDS and has_reached(
            progress.read, self.reader.ends()
        ):
            progress.current_at = now
            self._save()
        return False

    def close(self) -> None:
        try:
            while self._writers:
                self._writers.popitem()[1].close()
        finally:
            self.reader.close()
            self._db.close()

    def _index_journal(self) -> None:
        progress = self._progress
        last = max(progress.indexed, self._db.execute("SELECT coalesce(max(seq), 0) FROM journal").fetchone()[0])
        by_scope: dict[str, list[Change]] = {}
        for change in self._catalog.changes(progress.indexed, last) or []:
            if change.kind in ("fact", "provenance"):
                by_scope.setdefault(change.scope, []).append(change)
        for scope, changes in by_scope.items():
            self._index(scope, changes)
        progress.indexed, progress.searchable = last, progress.read
        with transaction(self._db):
            for table in ("journal", "marks"):
                self._db.execute(f"DELETE FROM {table} WHERE seq < ?", (last - _JOURNAL_KEPT,))
            self._mark()
            self._save()

    def _index(self, scope: str, changes: list[Change]) -> None:
        """A comment is indexed with its parent's title, so it is done again when that may have changed."""
        refs = [change.key for change in changes if change.kind == "provenance"]
        facts = {change.fact: change.key for change in changes if change.fact}
        children = self._db.execute(_CHILDREN, (scope, listed(refs), listed(list(facts.values()))))
        if not (numbers := sorted({*facts, *(number for (number,) in children)})):
            return
        writer = self._writer(self._folder / file_name(scope))
        writer.remove(numbers)
        for number, title, parent, passages, parent_title in self._db.execute(_DOCUMENTS, (listed(numbers),)):
            self._between()
            about = terms_of(f"{parent.partition(':')[2]} {parent_title or ''}" if parent else title)
            fields = ("", " ".join(about)) if parent else (" ".join(about), "")
            writer.add(number, msgspec.json.decode(passages), *fields)
        writer.commit()

    def _writer(self, folder: Path) -> KeywordWriter:
        writer = self._writers.pop(folder) if folder in self._writers else KeywordWriter(folder)
        self._writers[folder] = writer
        if len(self._writers) > _OPEN_WRITERS:
            self._writers.pop(next(iter(self._writers))).close()
        return writer

    def _empty(self) -> None:
        for folder in self._folder.glob("*"):
            writer = self._writer(folder)
            writer.clear()
            writer.commit()
        progress = self._progress
        with transaction(self._db):
            progress.indexed = self._db.execute(
                "SELECT coalesce(max(seq), ?) FROM journal", (progress.indexed,)
            ).fetchone()[0]
            for table in TABLES:
                self._db.execute(f"DELETE FROM {table}")
            progress.read, progress.searchable, progress.current_at = {}, {}, time.time()
            progress.generation += 1
            self._save()

    def _mark(self) -> None:
        positions = self._progress.searchable
        row = (self._progress.indexed, total_of(positions), msgspec.json.encode(positions))
        self._db.execute("INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", row)

    def _save(self) -> None:
        self._db.execute("UPDATE progress SET body = ?", (msgspec.json.encode(self._progress),))
