"""Backs up an embedded folder as one zip file, and restores that to a folder or onto Kafka.

backup.json   the format version, and when and by which release it was made
factmill.db   the store as of one commit
the rest      the side files that cannot be rebuilt. Indexes, caches and sync cursors can.
"""

import json
import os
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import msgspec

from factmill import __version__
from factmill.application.dead_letters import open_letters
from factmill.application.dependencies import invalidate_every_key
from factmill.application.mill import Mill, services_of
from factmill.errors import FactmillError, UsageError
from factmill.models.fields import Frozen
from factmill.models.records import DeadLetter
from factmill.models.reports import IngestReport
from factmill.models.rules import Shape
from factmill.processors.dead_letters import letter_record
from factmill.processors.step import Outgoing
from factmill.processors.topics import DEAD_LETTERS, FACTS, FEEDBACK, PROVENANCE, VERSIONS, WATCHES, Topic
from factmill.settings import Settings
from factmill.sources.objects import read_objects
from factmill.streams.embedded.copies import copy_database
from factmill.streams.embedded.database import (
    FILE_NAME,
    MIGRATIONS,
    connect,
    read_manifest,
    storage_errors,
    topic_table,
    write_manifest,
)
from factmill.streams.embedded.engine import EmbeddedEngine
from factmill.streams.embedded.shredding import shred_store
from factmill.streams.engine import Delivery, Engine, read_to_end
from factmill.streams.manifest import Manifest, migrations_from

FORMAT = 1
_LABEL = "backup.json"
_SIDE_FILES = ("sessions.db", "folders.json")
_BATCH = 200


class Backup(Frozen):
    """What a backup holds, over all scopes."""

    format: int
    release: str
    created: datetime
    artifacts: int
    facts: int


def back_up(settings: Settings, file: Path, overwrite: bool = False) -> Backup:
    """Save the data folder, even while other processes write.

    The file appears whole or not at all, and only its owner may read it.
    """
    if settings.broker:
        raise UsageError("this backs up an embedded folder. On Kafka, use `factmill export artifacts --all-scopes`")
    if not (settings.data / FILE_NAME).is_file():
        raise UsageError(f"there is nothing to back up: {settings.data} has no {FILE_NAME}")
    if not file.parent.is_dir() or file.is_dir():
        raise UsageError(f"cannot write {file}: name a file in a folder that exists")
    if file.exists() and not (overwrite and zipfile.is_zipfile(file)):
        raise UsageError(f"{file} exists; --overwrite replaces an earlier backup")
    with storage_errors(file), _scratch(file.parent) as scratch:
        names = [name for name in (FILE_NAME, *_SIDE_FILES) if (settings.data / name).is_file()]
        for name in names:
            _snapshot(settings.data / name, scratch / name)
        shred_store(scratch / FILE_NAME)
        backup = _describe(scratch / FILE_NAME)
        packed = scratch / "backup.zip"
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_LABEL, backup.model_dump_json())
            for name in names:
                archive.write(scratch / name, name)
        _put_in_place(packed, file)
    return backup


def restore(mill: Mill, file: Path) -> tuple[Backup, IngestReport | None]:
    """Restore into a folder that holds no store yet, or onto Kafka, where the report says what was sent."""
    folder = mill.settings.data
    is_embedded = not mill.settings.broker
    in_use = next(folder.glob(f"{FILE_NAME}*"), None)
    if is_embedded and in_use:
        raise UsageError(
            f"{in_use} exists, and a restore replaces nothing: move {folder} aside, or name another --data"
        )
    with storage_errors(folder):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with _scratch(folder) as scratch:
            backup = _unpack(file, scratch)
            _renew_instance(scratch / FILE_NAME, services_of(mill).topology.shape, str(file))
            report = None if is_embedded else _send(scratch, mill)
            _invalidate_caches(scratch, mill)
            for name in _SIDE_FILES:
                if (scratch / name).exists() and not (folder / name).exists():
                    _put_in_place(scratch / name, folder / name)
            if is_embedded:
                _put_in_place(scratch / FILE_NAME, folder / FILE_NAME)
    return backup, report


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    """Make a temporary folder on the destination's disk, so that a finished file is renamed into place."""
    with tempfile.TemporaryDirectory(prefix=".factmill-partial-", dir=beside) as scratch:
        yield Path(scratch)


def _snapshot(source: Path, copy: Path) -> None:
    if source.suffix != ".db":
        shutil.copyfile(source, copy)
        return
    with storage_errors(source):
        copy_database(source, copy)


def _describe(database: Path) -> Backup:
    with closing(connect(database)) as db:
        artifacts, facts = (
            db.execute(f"SELECT count(value) FROM {topic_table(topic)}").fetchone()[0] for topic in (PROVENANCE, FACTS)
        )
    return Backup(format=FORMAT, release=__version__, created=datetime.now(UTC), artifacts=artifacts, facts=facts)


def _put_in_place(finished: Path, destination: Path) -> None:
    finished.chmod(0o600)
    with finished.open("r+b") as written:
        os.fsync(written.fileno())
    finished.replace(destination)
    if os.name == "posix":
        folder = os.open(destination.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _unpack(file: Path, scratch: Path) -> Backup:
    """Extract only the names that a backup may hold. Reading each checks its CRC."""
    try:
        with zipfile.ZipFile(file) as archive:
            label = json.loads(archive.read(_LABEL))
            if label["format"] > FORMAT:
                raise FactmillError(f"{file} has format {label['format']}, from a newer release. Upgrade factmill")
            for name in (FILE_NAME, *(name for name in _SIDE_FILES if name in archive.namelist())):
                with archive.open(name) as packed, (scratch / name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked, 2**20)
            return Backup.model_validate(label)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        why = str(message).partition("\n")[0]
        raise FactmillError(f"{file} is damaged, or is not a factmill backup: {why}") from None


def _renew_instance(database: Path, shape: Shape, file: str) -> None:
    """Give the restored store an identity of its own, so that no index, cache or cursor of the original fits it."""
    try:
        with closing(connect(database)) as db:
            migrations_from(db.execute("PRAGMA user_version").fetchone()[0] or 1, MIGRATIONS, file)
            old = read_manifest(db)
            old.check_edition(shape, file)
            for change in old.changes(shape):
                raise UsageError(
                    f"{change.as_refusal(file)}. "
                    "Restore it with the old settings, and then run `factmill apply` with the new ones"
                )
            write_manifest(db, msgspec.structs.replace(old, instance=Manifest.new(old.shape).instance))
    except sqlite3.Error as error:
        raise FactmillError(f"the store in {file} cannot be restored: {error}") from None


def _send(scratch: Path, mill: Mill) -> IngestReport:
    """Only inputs go over, and the workers derive the rest. Sending them twice changes nothing."""
    services = services_of(mill)
    kafka = services.engine
    with closing(EmbeddedEngine(scratch, services.topology)) as saved:
        versions = read_objects(version for _, version in saved.current(VERSIONS))
        report = services.ingestion.take(versions, None, transform=False)
        letters = (letter_record(DeadLetter.model_validate_json(body)) for body, _ in open_letters(saved, None))
        _copy(letters, DEAD_LETTERS, kafka)
        _copy(saved.current(WATCHES), WATCHES, kafka)
        _copy(_log_of(saved, FEEDBACK), FEEDBACK, kafka)
    return report


def _invalidate_caches(scratch: Path, mill: Mill) -> None:
    """A backup lacks the registrations that were made after it, and none of them goes over to Kafka."""
    services = services_of(mill)
    with closing(EmbeddedEngine(scratch, services.topology)) as saved:
        scopes = {key.partition(b"/")[0].decode() for key, _ in saved.current(VERSIONS)}
        invalidate_every_key(services.engine if mill.settings.broker else saved, sorted(scopes))


def _copy(records: Iterable[Outgoing], topic: Topic, engine: Engine) -> None:
    """Send the records that the topic does not have yet."""
    there = set(map(hash, _log_of(engine, topic)))
    missing = (record for record in records if hash(tuple(record)) not in there)
    while batch := list(islice(missing, _BATCH)):
        engine.send(Delivery(records={topic: batch}))


def _log_of(engine: Engine, topic: Topic) -> Iterator[Outgoing]:
    with closing(engine.reader([topic])) as reader:
        yield from ((record.key or b"", record.value) for run in read_to_end(reader) for record in run.records)
