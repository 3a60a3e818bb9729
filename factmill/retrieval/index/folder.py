"""Where an index lives. It is only ever a copy of the topics, so one that is damaged or long unused is removed."""

import logging
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from factmill.errors import StorageError
from factmill.retrieval.index.catalog import FORMAT, Catalog
from factmill.retrieval.index.keywords import Keywords, file_name
from factmill.settings import Settings
from factmill.streams.embedded.database import storage_errors

log = logging.getLogger(__name__)

WRITE_LOCK = "write.lock"
_UNUSED_DAYS = 30
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def open_folder(settings: Settings, instance: str) -> Path:
    """It is named for all that its contents depend on, so that a change in any of that starts a new index."""
    passages, scopes = settings.passages, sorted(settings.index.scopes)
    name = file_name(instance, str(passages.size), str(passages.overlap), *scopes)
    folder = settings.data / "index" / f"v{FORMAT}-{name[:16]}"
    with storage_errors(folder):
        for part in (settings.data, folder):
            part.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(folder / "open.lock"):
            with suppress(Timeout), FileLock(folder / WRITE_LOCK, blocking=False):
                _clear_if_damaged(folder)
            Catalog(folder).create()
        (folder / "used").touch()
        _remove_unused(folder.parent)
    return folder


def _clear_if_damaged(folder: Path) -> None:
    try:
        with closing(Catalog(folder)) as catalog:
            catalog.create()
            progress, sample = catalog.progress(), catalog.rows("SELECT scope FROM facts LIMIT 1")
        for scope in (folder / "keywords").glob("*"):
            Keywords(scope).reload()
        for (name,) in sample if progress.read == progress.searchable else []:
            if not (folder / "keywords" / file_name(name) / "meta.json").exists():
                raise ValueError("its keyword files are missing")
    except (StorageError, ValueError) as error:
        if isinstance(error, StorageError) and getattr(error.__cause__, "sqlite_errorcode", 0) not in _DAMAGE:
            raise
        log.warning("The index is damaged, so it is being built again: %s", str(error)[:200])
        for file in folder.glob("catalog.db*"):
            file.unlink()
        for name in ("keywords", "graphs"):
            shutil.rmtree(folder / name, ignore_errors=True)


def _remove_unused(indexes: Path) -> None:
    for used in indexes.glob("v*-*/used"):
        with suppress(OSError, Timeout):
            if time.time() - used.stat().st_mtime > _UNUSED_DAYS * 86_400:
                with FileLock(used.parent / WRITE_LOCK, blocking=False):
                    shutil.rmtree(used.parent)
