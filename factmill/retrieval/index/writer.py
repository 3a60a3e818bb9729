"""Writes the index, in the one process that holds its lock.

Records and their positions go into the catalog in one transaction, with a journal entry for each change. The keyword
index then catches up with the journal. Doing that twice is harmless, so a crash at any point costs only a repeat.

After an erasure's notice, the position in `flushes` counts as searchable only once the files have been shredded. So
whoever has caught up with the notice, in any process, knows that they have been.
"""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path

import msgspec

from factmill.processors.topics import FLUSHES
from factmill.retrieval.index.catalog import TABLES, Catalog, Change, IndexProgress, file_name, listed, total_of
from factmill.retrieval.index.kept_vectors import shred_kept_vectors
from factmill.retrieval.index.keywords import KeywordWriter
from factmill.retrieval.index.queries import EACH, FACT_OF
from factmill.retrieval.index.records import CatalogWriter
from factmill.retrieval.index.shredding import clear_link_ends, remove_graphs
from factmill.streams.embedded.database import connect, transaction
from factmill.streams.embedded.shredding import shred_database
from factmill.streams.engine import Engine, PartitionRecords, Positions, PositionsLost, has_reached
from factmill.streams.erasures import erasures_in, note_shredded
from factmill.streams.resuming import ResumedReader
from factmill.streams.topology import INDEX_INPUTS
from factmill.telemetry import metrics
from factmill.text.passages import Cutting
from factmill.text.terms import terms_of

log = logging.getLogger(__name__)

AT_WORK = "at-work"
"""The writer touches this file for each scope. Thousands of scopes take minutes, in which no position moves."""

_JOURNAL_KEPT = 200_000
_MAX_OPEN_WRITERS = 8
_PARENTS_REMEMBERED = 1000
_TRANSACTION_SECONDS = 0.5
_HEARTBEAT_SECONDS = 60
_DOCUMENTS = f"""
SELECT number, title, parent, (SELECT json_group_array(json_array(place, terms)) FROM passages WHERE fact = number)
FROM facts WHERE number IN {EACH}"""
_PARENT_TITLE = f"SELECT title FROM supporters s {FACT_OF} WHERE s.scope = ? AND s.ref = ?"
# This finds the comments on some artifacts (?2), and on the supporters of some facts (?3).
_CHILDREN = """
SELECT number FROM facts WHERE scope = ?1 AND parent IN (SELECT value FROM json_each(?2))
UNION SELECT child.number FROM json_each(?3) CROSS JOIN supporters INDEXED BY support CROSS JOIN facts child
WHERE supporters.scope = ?1 AND fact_id = value AND child.scope = ?1 AND child.parent = ref"""


class IndexWriter:
    """Reads the topics into the catalog and the keyword indexes.

    `pause` is called between small pieces of work, and may block. `on_erasure` gets the scope and the time of an
    erasure whose text has left the catalog, before that erasure counts as done.
    """

    def __init__(
        self,
        catalog: Catalog,
        engine: Engine,
        cutting: Cutting,
        scopes: Collection[str],
        pause: Callable[[], None],
        on_erasure: Callable[[str, int], None],
    ) -> None:
        self._catalog = catalog
        self._keywords_folder = catalog.path.parent / "keywords"
        self._engine = engine
        self._pause = pause
        self._scopes = scopes
        self._on_erasure = on_erasure
        self._shred_at: Positions | None = None
        """The withdrawals of the erasures that are waiting all come before these positions."""
        self._keyword_writers: dict[Path, KeywordWriter] = {}
        """The open writers by folder. The one that was used longest ago comes first."""
        self._db = connect(catalog.path)
        # A power cut must not leave the keyword index ahead of the catalog.
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA cache_size = -131072")
        self._db.execute("PRAGMA wal_autocheckpoint = 20000")
        self._db.execute("PRAGMA secure_delete = FAST")
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._catalog_writer = CatalogWriter(self._db, cutting, scopes, pause)
        self._progress = catalog.progress()
        self._progress.current_at = self._progress.current_at or time.time()
        self._save_mark()
        self.reader = self._open_reader()
        self._is_checked = False
        """Whether the saved index has been checked against the store yet."""

    def ends(self) -> Positions:
        """Return where the topics end now. An index that no longer fits them is emptied first."""
        while True:
            try:
                return self.reader.ends()
            except PositionsLost as reason:
                self._start_again(reason)

    def step(self) -> bool:
        """Take in what is waiting, or a good part of it. Returns whether there was anything."""
        try:
            return self._step()
        except PositionsLost as reason:
            self._start_again(reason)
            return True

    def close(self) -> None:
        try:
            while self._keyword_writers:
                _, writer = self._keyword_writers.popitem()
                writer.close()
        finally:
            self.reader.close()
            self._db.close()

    def _step(self) -> bool:
        if not self._is_checked:
            self.reader.ends()
            self._is_checked = True
        deadline = time.monotonic() + _TRANSACTION_SECONDS
        runs = self.reader.poll(0)
        if runs or self.reader.positions != self._progress.read:
            self._write_catalog(runs, deadline)
        if self._progress.erasures and self._has_read_withdrawals():
            self._shred()
        if self._progress.searchable != self._next_searchable():
            self._index_journal()
            return True
        self._save_heartbeat()
        return False

    def _next_searchable(self) -> Positions:
        progress = self._progress
        if not progress.erasures:
            return progress.read
        return progress.read | {FLUSHES.name: progress.searchable.get(FLUSHES.name, {})}

    def _open_reader(self) -> ResumedReader:
        progress = self._progress
        return ResumedReader(self._engine, INDEX_INPUTS, progress.read, progress.bookmark, progress.current_at)

    def _start_again(self, reason: PositionsLost) -> None:
        log.warning("The search index is being built again, because %s.", reason)
        metrics.INDEX_REBUILDS.inc()
        self._empty()
        self.reader.close()
        self.reader = self._open_reader()

    def _write_catalog(self, runs: Sequence[PartitionRecords], deadline: float) -> None:
        """Write these records, and those that follow until the deadline, in one transaction with their positions."""
        oldest_ms = min((run.records[0].timestamp for run in runs if run.records), default=0)
        self._progress.written_at = oldest_ms / 1000
        with transaction(self._db):
            while runs:
                for run in runs:
                    self._catalog_writer.write(run)
                    if run.topic is FLUSHES:
                        self._note_erasures(run)
                if time.monotonic() >= deadline:
                    break
                runs = self.reader.poll(0)
            self._progress.read = self.reader.positions
            self._progress.bookmark = self.reader.bookmark
            self._save_progress()
        if time.monotonic() < deadline:
            # The large page cache pays only in a bulk load. A trickle would fill it too, and keep it for good.
            self._db.execute("PRAGMA shrink_memory")

    def _note_erasures(self, flushes: PartitionRecords) -> None:
        erasures = erasures_in((record.key, record.value) for record in flushes.records)
        if erasures:
            self._progress.erasures |= erasures
            self._shred_at = None

    def _has_read_withdrawals(self) -> bool:
        """The topics come in no order, so a notice may be read before the withdrawals that were written before it."""
        if self._shred_at is None:
            self._shred_at = self.reader.ends()
        return has_reached(self._progress.read, self._shred_at)

    def _shred(self) -> None:
        """Write anew every file that may hold erased text. After a crash, all of this is done again."""
        folder = self._catalog.path.parent
        erasures = self._progress.erasures
        served = [scope for scope in erasures if not self._scopes or scope in self._scopes]
        for scope in served:
            self._index_scope_anew(scope)
            remove_graphs(self._db, folder, scope)
            clear_link_ends(self._db, scope)
            self._on_erasure(scope, erasures[scope])
        if served:
            shred_kept_vectors(folder)
            shred_database(self._catalog.path)
        note_shredded(folder, max(erasures.values()))
        self._progress.erasures = {}
        with transaction(self._db):
            rows = [Change(scope, "erasure", "").row() for scope in served]
            self._db.executemany("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", rows)
            self._save_progress()

    def _index_scope_anew(self, scope: str) -> None:
        """Replace a scope's keyword index in one commit. Its segments keep the terms of what was removed from them."""
        folder = self._keywords_folder / file_name(scope)
        if not folder.exists():
            return
        if folder in self._keyword_writers:
            # A merge that is under way would keep the old segments.
            self._keyword_writers.pop(folder).close()
        writer = self._keyword_writer(folder)
        writer.clear()
        numbers = [number for (number,) in self._db.execute("SELECT number FROM facts WHERE scope = ?", (scope,))]
        self._add_documents(writer, scope, numbers)
        writer.commit()
        writer.remove_unused_files()

    def _save_heartbeat(self) -> None:
        """Note now and then that everything has been read. An index that was last current too long ago is rebuilt."""
        now = time.time()
        is_due = now - self._progress.current_at > _HEARTBEAT_SECONDS
        if is_due and has_reached(self._progress.read, self.reader.ends()):
            self._progress.current_at = now
            self._progress.bookmark = self.reader.bookmark
            self._save_progress()

    def _index_journal(self) -> None:
        """Bring the keyword indexes up to the end of the journal, and drop the journal's oldest entries."""
        progress = self._progress
        [newest] = self._db.execute("SELECT coalesce(max(seq), 0) FROM journal").fetchone()
        last = max(progress.indexed, newest)
        by_scope: dict[str, list[Change]] = {}
        for _, *row in self._catalog.journal(progress.indexed, last, "kind IN ('fact', 'provenance')"):
            change = Change.from_row(*row)
            by_scope.setdefault(change.scope, []).append(change)
        for scope, changes in by_scope.items():
            self._index_scope(scope, changes)
        progress.indexed = last
        progress.searchable = self._next_searchable()
        with transaction(self._db):
            self._save_mark()
            oldest_kept = max(last - _JOURNAL_KEPT, self._last_expired_mark())
            for table in ("journal", "marks"):
                self._db.execute(f"DELETE FROM {table} WHERE seq < ?", (oldest_kept,))
            self._save_progress()

    def _last_expired_mark(self) -> int:
        """No result that is older than the topics' tombstones is checked, so the journal need not reach further."""
        cutoff = time.time() - self._tombstone_life()
        first_recent = "SELECT seq FROM marks WHERE time >= ? ORDER BY seq LIMIT 1"
        query = f"SELECT coalesce(max(seq), 0) FROM marks WHERE seq < ({first_recent})"
        return int(self._db.execute(query, (cutoff,)).fetchone()[0])

    def _tombstone_life(self) -> float:
        return min(map(self._engine.tombstone_life, INDEX_INPUTS))

    def _index_scope(self, scope: str, changes: list[Change]) -> None:
        """Index the changed facts, and the comments on them, since a comment is indexed with its parent's title."""
        refs = [change.key for change in changes if change.kind == "provenance"]
        facts = {change.fact: change.key for change in changes if change.fact}
        children = self._db.execute(_CHILDREN, (scope, listed(refs), listed(list(facts.values()))))
        numbers = sorted({*facts, *(number for (number,) in children)})
        if not numbers:
            return
        writer = self._keyword_writer(self._keywords_folder / file_name(scope))
        writer.remove(numbers)
        self._add_documents(writer, scope, numbers)
        writer.commit()

    def _add_documents(self, writer: KeywordWriter, scope: str, numbers: list[int]) -> None:
        @lru_cache(_PARENTS_REMEMBERED)
        def parent_terms(ref: str) -> str:
            [title] = self._db.execute(_PARENT_TITLE, (scope, ref)).fetchone() or [""]
            return " ".join(terms_of(f"{ref.partition(':')[2]} {title}"))

        for number, title, parent, passages in self._db.execute(_DOCUMENTS, (listed(numbers),)):
            self._pause()
            passage_terms = [terms for _, terms in sorted(msgspec.json.decode(passages))]
            if parent:
                writer.add(number, passage_terms, title="", parent=parent_terms(parent))
            else:
                writer.add(number, passage_terms, title=" ".join(terms_of(title)), parent="")

    def _keyword_writer(self, folder: Path) -> KeywordWriter:
        writer = self._keyword_writers.pop(folder, None) or KeywordWriter(folder)
        (self._catalog.path.parent / AT_WORK).touch()
        self._keyword_writers[folder] = writer
        if len(self._keyword_writers) > _MAX_OPEN_WRITERS:
            least_recent = next(iter(self._keyword_writers))
            self._keyword_writers.pop(least_recent).close()
        return writer

    def _empty(self) -> None:
        """Remove everything, so that the topics are read again from their start."""
        for folder in self._keywords_folder.glob("*"):
            writer = self._keyword_writer(folder)
            writer.clear()
            writer.commit()
        generation = self._progress.generation + 1
        with transaction(self._db):
            for table in TABLES:
                self._db.execute(f"DELETE FROM {table}")
            reset = self._db.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", Change("", "reset", "").row())
            seq = reset.lastrowid or 0
            now = time.time()
            self._progress = IndexProgress(
                indexed=seq, generation=generation, emptied_seq=seq, emptied_at=now, current_at=now
            )
            self._save_mark()
            self._save_progress()

    def _save_mark(self) -> None:
        positions = self._progress.searchable
        row = (self._progress.indexed, total_of(positions), msgspec.json.encode(positions), int(time.time()))
        self._db.execute("INSERT OR IGNORE INTO marks VALUES (?, ?, ?, ?)", row)

    def _save_progress(self) -> None:
        self._db.execute("UPDATE progress SET body = ?", (msgspec.json.encode(self._progress),))
