"""One partition of a stage's table: a local RocksDB copy of its changelog, never ahead of it."""

import errno
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

import msgspec
import rocksdict
from aiokafka import AIOKafkaConsumer, TopicPartition

from factmill.errors import FactmillError, StorageError
from factmill.streams.kafka import open_files
from factmill.streams.kafka.aiokafka_hooks import log_ends, position_of
from factmill.streams.kafka.stage_progress import changelog_cut_short

log = logging.getLogger(__name__)

_MARK = b"\x00mark"
_FLUSH_SECONDS = 30
_WORTH_FLUSHING = 2**20


class CopyAhead(FactmillError):
    """The local copy holds records that its changelog has lost."""


class StoreFiles(Protocol):
    """Where a table's partitions are kept on disk."""

    def open(self, partition: int) -> rocksdict.Rdict: ...

    def close(self, partition: int) -> None: ...

    def wipe(self, partition: int) -> None: ...


class _Mark(msgspec.Struct):
    """How much of the changelog the copy holds. It is written with the rows, and never to the changelog."""

    instance: str
    offset: int
    time: float
    """Every tombstone that the copy still needs was written after this."""


class Table:
    """One partition's rows. `restore` opens it, and any failure of RocksDB is raised as StorageError."""

    def __init__(self, files: StoreFiles, changelog: TopicPartition, instance: str, tombstone_life: float) -> None:
        self.changelog = changelog
        self._files = files
        self._tombstone_life = tombstone_life
        self._mark = _Mark(instance, 0, 0)
        self._db: rocksdict.Rdict
        self._size_checked_at = time.monotonic()
        # The changelog is the write-ahead log. After a crash the copy is older, its mark with it.
        self._unlogged = rocksdict.WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[method-assign,assignment]

    @property
    def instance(self) -> str:
        """The copy belongs to this history of the deployment."""
        return self._mark.instance

    @property
    def offset(self) -> int:
        """The copy holds the changelog up to here."""
        return self._mark.offset

    @property
    def folder(self) -> Path:
        return Path(self._db.path())

    def get(self, key: bytes, /) -> bytes | None:
        try:
            value: bytes | None = self._db.get(key)
        except Exception as error:
            raise self._failure(error) from error
        return value

    def prefetch(self, keys: Iterable[bytes], /) -> None:
        pass

    def between(self, start: bytes, stop: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        try:
            rows = self._db.iter()
            rows.seek(start)
            while rows.valid():
                key = rows.key()
                if key >= stop:
                    break
                yield key, rows.value()
                rows.next()
            rows.status()
        except Exception as error:
            raise self._failure(error) from error

    def write(self, changes: Iterable[tuple[bytes, bytes | None]], offset: int, as_of: float) -> None:
        """Apply changes that the changelog has committed, up to `offset`."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        for key, value in changes:
            if value is None:
                delete(key)
            else:
                put(key, value)
        self._mark = _Mark(self._mark.instance, max(offset, self._mark.offset), as_of)
        put(_MARK, msgspec.json.encode(self._mark))
        try:
            self._db.write(batch, self._unlogged)
            self._flush_if_due()
        except Exception as error:
            raise self._failure(error) from error

    def compact(self) -> None:
        """Write every file anew, without the rows that have been replaced or deleted. It may run in another thread."""
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        try:
            self._db.flush()
            self._db.compact_range(None, None, options)
        except Exception as error:
            raise self._failure(error) from error

    async def restore(
        self, consumer: AIOKafkaConsumer, timeout: float, on_progress: Callable[[int], None] | None = None
    ) -> None:
        """Catch up with the changelog. Its last writer must have been fenced, so that its end stands still.

        `on_progress` is told before each fetch how many offsets are left.
        """
        tp = self.changelog
        began = time.time()
        end = (await log_ends(consumer, [tp]))[tp]
        self._open(end)
        if self._mark.offset > end:
            # This is the only copy of what the brokers have lost, so it is kept.
            raise CopyAhead(changelog_cut_short(tp, end, self._mark.offset).detail)
        start = self._mark.offset
        as_of = self._mark.time
        moved_at = time.monotonic()
        consumer.seek(tp, start)
        # The changelog ends in a commit or abort marker, which only the position shows.
        while self._mark.offset < end:
            if on_progress:
                on_progress(end - self._mark.offset)
            records = (await consumer.getmany(timeout_ms=20)).get(tp, [])
            position = position_of(consumer, tp) or 0
            if position > self._mark.offset:
                self.write([(record.key, record.value) for record in records], position, as_of)
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > timeout:
                raise TimeoutError
        self.write([], end, began)
        if end - start > 1:
            log.info("restored %s/%d from offset %d to %d in %.1f s", *tp, start, end, time.time() - began)

    def close(self) -> None:
        if hasattr(self, "_db"):
            del self._db
            try:
                self._files.close(self.changelog.partition)
            except Exception as error:
                log.warning("%s; the next owner restores it", self._failure(error))

    def _flush_if_due(self) -> None:
        """Flush the write buffer now and then.

        It is sized for a bulk load. A trickle would fill every table's buffer, hour by hour, and keep the memory.
        """
        now = time.monotonic()
        if now - self._size_checked_at < _FLUSH_SECONDS:
            return
        self._size_checked_at = now
        buffered = self._db.property_int_value("rocksdb.cur-size-active-mem-table") or 0
        if buffered > _WORTH_FLUSHING:
            self._db.flush(wait=False)

    def _open(self, end: int) -> None:
        """Open the local copy, or start an empty one if it cannot be brought up to the offset `end`."""
        partition = self.changelog.partition
        instance = self._mark.instance
        try:
            self._db = self._files.open(partition)
            row = self._db.get(_MARK)
            mark = msgspec.json.decode(row, type=_Mark) if row else _Mark(instance, 0, time.time())
            reason = self._why_unusable(mark, end)
        except Exception as error:
            open_files.raise_if_exhausted(error)
            if _is_the_machines_fault(error):
                raise self._failure(error) from error
            reason = f"it cannot be read ({error})"
        if reason:
            log.warning("rebuilding the copy of %s/%d, because %s", *self.changelog, reason)
            try:
                self.close()
                self._files.wipe(partition)
                self._db = self._files.open(partition)
            except Exception as error:
                raise self._failure(error) from error
            mark = _Mark(instance, 0, time.time())
        self._mark = mark

    def _why_unusable(self, mark: _Mark, end: int) -> str | None:
        if mark.instance != self._mark.instance:
            return "it is from another deployment, or from before a repair"
        # Half of the tombstones' life is left for the catching up itself.
        if mark.offset + 1 < end and time.time() - mark.time > self._tombstone_life / 2:
            return "it is so old that compaction may have removed deletions that it has not seen"
        return None

    def _failure(self, error: Exception) -> StorageError:
        return StorageError(f"the local copy of {self.changelog.topic}/{self.changelog.partition} failed: {error}")


def _is_the_machines_fault(error: Exception) -> bool:
    """Tell a full disk, a limit or a permission from damage to the files. RocksDB says which only in its message."""
    message = str(error)
    # RocksDB may wrap an "IO error" in another status. An "os error" is from a file that rocksdict reads itself.
    is_from_the_system = "IO error" in message or "(os error " in message
    return is_from_the_system and os.strerror(errno.ENOENT) not in message
