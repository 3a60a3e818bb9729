"""A worker's checks on itself and its topics, and what its probes report.

The Kafka clients retry in silence, and some of their faults never clear. So the watchdog does not look for errors:
it looks for input that waits and does not move. Its one cure is to replace every client and join the group again.
"""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Protocol

from aiokafka import TopicPartition

from factmill.models.reports import Fault
from factmill.processors.topics import USER_INPUTS
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.connection import BROKER_FAILURES, INCURABLE
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.group_offsets import GroupOffsets
from factmill.streams.kafka.open_transactions import OpenTransactionLog
from factmill.streams.kafka.stage_progress import StageProgress
from factmill.streams.kafka.survey import missing_inputs, survey
from factmill.streams.kafka.transaction_group import TransactionGroup
from factmill.streams.kafka.turns import Turns
from factmill.telemetry import metrics

log = logging.getLogger(__name__)

# Checks are counted, not seconds, so that a pause of the whole process is not taken for a stall.
CHECKS_TO_STALL = 6
_REJOIN_GAP_SECONDS = 1
# This is in units of `kafka.timeout`.
_FROZEN_AFTER = 12


class WatchedWorker(Protocol):
    """What the watchdog needs of its worker."""

    deployment: KafkaDeployment
    admin: Admin
    progress: GroupOffsets
    turns: Turns
    is_member: bool

    @property
    def groups(self) -> Collection[TransactionGroup]: ...

    def recreated_input(self) -> str | None: ...

    async def rejoin(self) -> None: ...

    async def raise_if_refused(self) -> None: ...

    def restart_for_new_stages(self) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class Watchdog:
    """`run` belongs to the worker's event loop. Any thread may ask `why_not_live` and `why_not_ready`."""

    def __init__(self, worker: WatchedWorker) -> None:
        self._worker = worker
        self._deployment = worker.deployment
        self._stages = StageProgress(worker.deployment, worker.admin)
        self._open_transactions = OpenTransactionLog(worker.admin, worker.deployment.connection.timeout)
        self._woken = asyncio.Event()
        self._reason_to_rejoin: str | None = None
        self._trouble: str | None = None
        """Why the last check failed or found a stall."""
        self._loop_ran_at = time.monotonic()
        self._standing_still: dict[TopicPartition, tuple[object, int]] = {}
        """For each partition with input waiting: how far it has got, and for how many checks it has been there."""
        self._checks_outside_group = 0
        self._missing: list[Fault] = []

    def why_not_live(self) -> str | None:
        """Only a restart cures what this reports. An outage of the brokers is not among it."""
        if time.monotonic() - self._loop_ran_at > _FROZEN_AFTER * self._deployment.connection.timeout:
            return "the event loop has stopped"
        return None

    def why_not_ready(self) -> str | None:
        if self._trouble:
            return self._trouble
        if not self._worker.is_member:
            return "joining the group"
        if not all(group.is_open for group in self._worker.groups if not group.is_slow):
            return "restoring tables"
        return self.why_not_live()

    def ask_to_rejoin(self, reason: str) -> None:
        self._reason_to_rejoin = self._reason_to_rejoin or reason
        self._woken.set()

    async def run(self) -> None:
        """Check twice in every `kafka.timeout`, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_noting_life())
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), self._deployment.connection.timeout / 2)
                self._woken.clear()
                await self._check_or_report()

    async def _keep_noting_life(self) -> None:
        while True:
            self._loop_ran_at = time.monotonic()
            await asyncio.sleep(1)

    async def _check_or_report(self) -> None:
        try:
            await self._check()
        except INCURABLE as error:
            self._worker.fail(error)
        except BROKER_FAILURES as error:
            trouble = "the brokers do not answer"
            if self._trouble != trouble:
                log.warning("%s (%r); waiting for them", trouble, error)
            self._trouble = trouble
            self._forget_stalls()
        except Exception as error:
            self._worker.fail(error)

    async def _check(self) -> None:
        await self._check_topics()
        reason = self._reason_to_rejoin or self._worker.recreated_input()
        if not reason:
            reason = await self._find_stall()
            if reason:
                metrics.STALLS.inc()
        if not reason:
            self._trouble = None
            await self._open_transactions.check(self._user_partitions())
            return
        log.warning("%s; connecting again", reason)
        self._trouble = reason
        await self._worker.rejoin()
        self._reason_to_rejoin = None
        self._forget_stalls()
        await asyncio.sleep(_REJOIN_GAP_SECONDS)

    def _user_partitions(self) -> list[TopicPartition]:
        """Return those of this worker's partitions that other programs write to."""
        names = set(map(self._deployment.name, USER_INPUTS))
        return [tp for group in self._worker.groups for tp in group.tasks if tp.topic in names]

    async def _check_topics(self) -> None:
        await survey(self._deployment, self._worker.admin)
        await self._stages.require_state()
        self._worker.restart_for_new_stages()
        missing = missing_inputs(self._deployment)
        for fault in missing:
            if fault not in self._missing:
                log.error("%s", fault.detail)
        self._missing = missing

    async def _find_stall(self) -> str | None:
        if not self._worker.is_member:
            await self._worker.raise_if_refused()
            self._standing_still = {}
            self._checks_outside_group += 1
            return "the group has not let this worker in" if self._checks_outside_group >= CHECKS_TO_STALL else None
        self._checks_outside_group = 0
        groups = self._worker.groups
        ends = await self._stages.ends_to_reach([tp for group in groups for tp in group.tasks])
        if groups is not self._worker.groups:
            return None
        before = self._standing_still
        self._standing_still = {}
        for group in groups:
            for tp, task in group.tasks.items():
                is_caught_up = task.position(tp) >= ends[tp]
                # With many partitions and a backlog, a stage may wait longer for its turns than a stall lasts.
                is_queued = self._worker.turns.is_queued(task.stage.name)
                if group.is_open and (is_caught_up or is_queued):
                    self._worker.progress.note_healthy(tp)
                elif not group.is_slow:
                    # A slow stage may wait for its model for ever, and says so itself.
                    self._count_check(tp, task.position(tp) if group.is_open else group.restored_offsets(), before)
        for tp, (_, checks) in self._standing_still.items():
            if checks >= CHECKS_TO_STALL:
                return f"{tp.topic}/{tp.partition} has input waiting, and has stopped moving"
        return None

    def _count_check(
        self, tp: TopicPartition, reached: object, before: dict[TopicPartition, tuple[object, int]]
    ) -> None:
        earlier, checks = before.get(tp, (None, 0))
        self._standing_still[tp] = (reached, checks + 1 if reached == earlier else 0)

    def _forget_stalls(self) -> None:
        self._standing_still = {}
        self._checks_outside_group = 0
