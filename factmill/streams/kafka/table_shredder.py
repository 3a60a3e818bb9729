"""Shreds a worker's RocksDB files after an erasure. streams/erasures.py says how the worker learns of one."""

import asyncio
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import filelock
from aiokafka import TopicPartition

from factmill.processors.topics import FLUSHES
from factmill.streams.erasures import erasures_in, is_shredded, note_shredded
from factmill.streams.kafka.connection import BROKER_FAILURES
from factmill.streams.kafka.partition_task import Commit, PartitionTask, TaskHost
from factmill.streams.kafka.transaction_group import TransactionGroup

log = logging.getLogger(__name__)

_POLL_SECONDS = 2


class TableOwner(TaskHost, Protocol):
    """What the shredder needs of its worker."""

    is_member: bool

    def tasks_in_groups(self) -> list[tuple[PartitionTask, TransactionGroup]]: ...


class TableShredder:
    """Compacts each table that the worker has open, and removes the copies that no worker has open.

    A table that is restored later is compacted too, since its changelog may still hold the text.
    """

    def __init__(self, worker: TableOwner, folder: Path) -> None:
        self._worker = worker
        self._folder = folder
        self._read: dict[TopicPartition, int] = {}
        self._erased_at = 0
        self._slow_ends: dict[TopicPartition, int] = {}
        """A slow stage has withdrawn the text once it has got here. The others had before the notice was written."""

    async def run(self) -> None:
        """Shred after each erasure, until cancelled."""
        try:
            while True:
                with suppress(*BROKER_FAILURES):
                    await self._read_notices()
                    if self._erased_at:
                        await self._shred()
                await asyncio.sleep(_POLL_SECONDS)
        except Exception as error:
            self._worker.fail(error)

    async def _read_notices(self) -> None:
        deployment = self._worker.deployment
        ends = await self._worker.admin.ends(deployment.topic_partitions(FLUSHES))
        for tp, end in ends.items():
            if self._read.get(tp, 0) > end:
                # The topic has been created again.
                del self._read[tp]
            while self._read.get(tp, 0) < end:
                records, self._read[tp] = await deployment.connection.read_some(tp, self._read.get(tp, 0))
                erasures = erasures_in((record.key, record.value) for record in records)
                latest = max(erasures.values(), default=0)
                if latest > self._erased_at:
                    self._erased_at = latest
                    self._slow_ends = {}

    async def _shred(self) -> None:
        for task, group in self._worker.tasks_in_groups():
            is_due = group.is_open and not is_shredded(task.table.folder, self._erased_at)
            if is_due and await self._has_withdrawn(task):
                await group.between_batches(task, partial(self._compact, task))
        # Nothing is awaited from here on, so no table is opened meanwhile.
        tasks = self._worker.tasks_in_groups()
        if self._worker.is_member and all(group.is_open for _, group in tasks):
            self._remove_copies(self._folder, in_use=[task.table.folder.name for task, _ in tasks])
            self._remove_copies_of_stopped_workers()

    async def _has_withdrawn(self, task: PartitionTask) -> bool:
        if not task.stage.slow:
            return True
        if not task.inputs.keys() <= self._slow_ends.keys():
            self._slow_ends |= await self._worker.admin.ends(list(task.inputs))
        return all(task.position(tp) >= self._slow_ends[tp] for tp in task.inputs)

    async def _compact(self, task: PartitionTask, commit: Commit) -> None:
        await asyncio.to_thread(task.table.compact)
        note_shredded(task.table.folder, self._erased_at)
        log.info("shredded the copy of %s/%d after an erasure", *task.table.changelog)

    def _remove_copies_of_stopped_workers(self) -> None:
        for folder in self._folder.parent.iterdir():
            if folder != self._folder and self._unshredded_copies(folder):
                with suppress(filelock.Timeout), filelock.FileLock(folder / "lock", timeout=0):
                    self._remove_copies(folder, in_use=[])

    def _remove_copies(self, folder: Path, in_use: Sequence[str]) -> None:
        for copy in self._unshredded_copies(folder):
            if copy.name not in in_use:
                shutil.rmtree(copy)

    def _unshredded_copies(self, folder: Path) -> list[Path]:
        return [copy for copy in folder.glob("tables/*.db") if not is_shredded(copy, self._erased_at)]
