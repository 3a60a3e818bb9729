"""Where an index lives. It is only ever a copy of the topics, so one that is damaged or long unused is removed."""

import heapq
import logging
import os
import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from factmill.errors import StorageError
from factmill.retrieval.index.catalog import FORMAT, Catalog, file_name, index_folder
from factmill.retrieval.index.keywords import SUSPECT, Keywords
from factmill.settings import Settings
from factmill.streams.embedded.database import DAMAGE_CODES, storage_errors

log = logging.getLogger(__name__)

WRITE_LOCK = "write.lock"
_MAX_UNUSED_SECONDS = 30 * 86_400
_KEYWORD_INDEXES_CHECKED = 32


def open_folder(settings: Settings, instance: str) -> Path:
    """Return the index's folder, with a catalog in it."""
    folder = index_folder(settings, instance)
    with storage_errors(folder):
        for part in (settings.data, folder):
            part.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(folder / "open.lock"):
            with suppress(Timeout), FileLock(folder / WRITE_LOCK, blocking=False):
                _clear_if_damaged(folder)
            Catalog(folder).create()
        (folder / "used").touch()
        _remove_unused(beside=folder)
    return folder


def _clear_if_damaged(folder: Path) -> None:
    try:
        _check(folder)
    except StorageError as error:
        if getattr(error.__cause__, "sqlite_errorcode", 0) not in DAMAGE_CODES:
            raise
        _clear(folder, error)
    except ValueError as error:
        _clear(folder, error)


def _check(folder: Path) -> None:
    """Open the catalog and some keyword indexes. Raises StorageError or ValueError if one cannot be read."""
    with closing(Catalog(folder)) as catalog:
        catalog.create()
        progress = catalog.progress()
        sample = catalog.rows("SELECT scope FROM facts LIMIT 1")
    for keyword_folder in _likeliest_damaged(folder):
        Keywords(keyword_folder).reload()
    if sample and progress.read == progress.searchable:
        [(scope,)] = sample
        if not (folder / "keywords" / file_name(scope) / "meta.json").exists():
            raise ValueError("its keyword files are missing")


def _likeliest_damaged(folder: Path) -> list[Path]:
    """There may be thousands of keyword indexes, and a crash can have damaged only those that were written last."""
    keywords = folder / "keywords"
    chosen = heapq.nlargest(_KEYWORD_INDEXES_CHECKED, keywords.glob("*"), key=os.path.getmtime)
    with suppress(FileNotFoundError):
        chosen.append(keywords / (folder / SUSPECT).read_text())
    return chosen


def _clear(folder: Path, damage: Exception) -> None:
    log.warning("The index is damaged, so it is being built again: %s", str(damage)[:200])
    for file in folder.glob("catalog.db*"):
        file.unlink()
    for name in ("keywords", "graphs"):
        shutil.rmtree(folder / name, ignore_errors=True)


def _remove_unused(beside: Path) -> None:
    """Remove the other indexes that are long unused or of an older format, unless a process is writing to them.

    Nothing erases withdrawn text from an older format's index or its cache, so it must not stay.
    """
    for used in beside.parent.glob("v*-*/used"):
        folder = used.parent
        if folder == beside:
            continue
        with suppress(OSError, Timeout):
            is_older_format = any(folder.name.startswith(f"v{number}-") for number in range(FORMAT))
            is_long_unused = time.time() - used.stat().st_mtime > _MAX_UNUSED_SECONDS
            if is_older_format or is_long_unused:
                with FileLock(folder / WRITE_LOCK, blocking=False):
                    shutil.rmtree(folder)
