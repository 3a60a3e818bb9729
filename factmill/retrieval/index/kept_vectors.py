"""The vectors that this node's queries have computed. They only spare later queries the work, and change no result.

They are in a file of their own, since any process may add to it while another is writing the catalog.
"""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from factmill.streams.embedded.bulk import select_for_each
from factmill.streams.embedded.database import DAMAGE_CODES, connect, storage_errors, transaction
from factmill.streams.embedded.shredding import shred_database

log = logging.getLogger(__name__)

FILE_NAME = "query-vectors.db"
_MAX_KEPT = 50_000
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (digest BLOB UNIQUE, data BLOB NOT NULL)"


class KeptVectors:
    """Keeps one model's vectors of one scope's texts. The oldest make room. If the file fails, nothing is kept."""

    def __init__(self, folder: Path, scope: str, model: str) -> None:
        self._path = folder / FILE_NAME
        self._prefix = f"{scope}\0{model}\0"

    def get(self, texts: Collection[str]) -> dict[str, bytes]:
        """Return the vectors of those of the texts that have one."""
        by_digest = {self._digest(text): text for text in texts}
        query = "SELECT digest, data FROM {keys} CROSS JOIN vectors ON digest = column1"
        with self._ignoring_failure(), closing(self._connect()) as db:
            return {by_digest[digest]: data for digest, data in select_for_each(db, query, list(by_digest))}
        return {}

    def put(self, vectors: Mapping[str, bytes], are_current: Callable[[], bool]) -> None:
        """Keep vectors by their texts, unless one of those has been withdrawn.

        `are_current` is asked under the file's write lock, so that nothing is added behind an erasure's back.
        """
        rows = [(self._digest(text), data) for text, data in vectors.items()]
        with self._ignoring_failure(), closing(self._connect()) as db, transaction(db):
            if are_current():
                db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
                db.execute(f"DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - {_MAX_KEPT}")

    def _digest(self, text: str) -> bytes:
        return hashlib.sha256((self._prefix + text).encode()).digest()

    def _connect(self) -> sqlite3.Connection:
        db = connect(self._path)
        db.execute(_TABLE)
        return db

    @contextmanager
    def _ignoring_failure(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            log.warning("The vectors of queries are not kept in %s, which may be deleted: %s", self._path, error)


def shred_kept_vectors(folder: Path) -> None:
    """Remove the vectors of every scope, leaving no trace in the file. Raises StorageError."""
    path = folder / FILE_NAME
    with storage_errors(path):
        try:
            with closing(connect(path)) as db, transaction(db):
                db.execute(_TABLE)
                db.execute("DELETE FROM vectors")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in DAMAGE_CODES:
                raise
            path.unlink()
    shred_database(path)
