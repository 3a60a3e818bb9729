"""The Kafka engine as a client sees it: produce, wait for the workers, and read what they wrote."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, TypeVar

from aiokafka import AIOKafkaProducer

from factmill.errors import FactmillError, StorageError
from factmill.models.changes import RepairReport
from factmill.models.erasure import Remainder
from factmill.models.records import Origin
from factmill.models.reports import Fault, StageStatus
from factmill.processors.messages import TRANSFORMED_HEADER, Arrival
from factmill.processors.step import Outgoing
from factmill.processors.topics import ARTIFACTS, Topic
from factmill.settings import Settings
from factmill.streams.backlog import PartitionBacklog
from factmill.streams.engine import Bookmark, Compute, Delivery, Diagnosis, OnSwept, Positions, RecordTests, TopicReader
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.aiokafka_hooks import abandon
from factmill.streams.kafka.backlogs import read_backlogs
from factmill.streams.kafka.connection import BROKER_FAILURES, Connection
from factmill.streams.kafka.inputs.progress import InputProgress
from factmill.streams.kafka.inputs.topics import topic_inputs
from factmill.streams.kafka.placement import place_all
from factmill.streams.kafka.provisioning import Accepted, apply_rules, create_lost_inputs, prepare
from factmill.streams.kafka.reader import KafkaReader
from factmill.streams.kafka.remainders import limit_compaction_lag, remainders
from factmill.streams.kafka.repair import KafkaRepair
from factmill.streams.kafka.responder import PendingRequest, Responder
from factmill.streams.kafka.sending import send_all
from factmill.streams.kafka.stage_progress import StageProgress
from factmill.streams.kafka.survey import input_warnings, missing_inputs, postponed_stages, survey
from factmill.streams.kafka.traces import parents_of, with_headers
from factmill.streams.kafka.waiting import StageWaiter
from factmill.streams.manifest import Manifest
from factmill.streams.stage import Stage
from factmill.streams.topic_view import TopicView
from factmill.streams.topology import Topology
from factmill.telemetry import tracing

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")
_SWEEP_POLL_SECONDS = 0.2
_REQUEST_WAIT_SECONDS = 0.25
_CLOSE_SECONDS = 2


class KafkaEngine:
    """The `Engine` on Kafka. Its clients live on an event loop in a thread of its own, so callers need none.

    With `any_rules`, it opens a deployment that has other rules in force than the topology's.
    """

    def __init__(self, settings: Settings, topology: Topology, any_rules: bool = False) -> None:
        accepted: Accepted = "any rules" if any_rules else "current rules"
        self._given = topology
        self._connection = Connection(settings)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="factmill-kafka", daemon=True)
        self._thread.start()
        self._closers: list[Callable[[], Awaitable[None]]] = []
        self._producer: AIOKafkaProducer | None = None
        self._sending = asyncio.Lock()
        self._is_repairing = False
        try:
            self.run(self._connection.probe())
            self._admin = self.run(Admin.open(self._connection))
            self._closers.append(self._admin.close)
            self.deployment = self.run(prepare(self._connection, self._admin, topology, accepted))
            self._progress = StageProgress(self.deployment, self._admin)
            self._waiter = StageWaiter(self.deployment, self._admin)
            self._inputs = [InputProgress(self.deployment, self._admin, each) for each in topic_inputs(self.deployment)]
            self.run(self._start_surveys())
        except BaseException:
            self.close()
            raise

    @property
    def instance(self) -> str:
        return self.deployment.instance

    @property
    def manifest(self) -> Manifest:
        manifest = self.deployment.log.manifest
        if manifest is None:
            self.deployment.require_sound()
        assert manifest is not None
        return manifest

    def apply(self) -> None:
        self.run(apply_rules(self.deployment, self._admin, self._given))

    def repair(self, dry_run: bool) -> RepairReport:
        def wait() -> None:
            self.finish_sweeps()
            self.wait()

        self._is_repairing = True
        try:
            # The repair has a deployment of its own, which the surveys in the background do not change under it.
            report = KafkaRepair(self.run, replace(self.deployment), self._admin, wait).repair(dry_run)
            self.run(survey(self.deployment, self._admin))
        finally:
            self._is_repairing = False
        return report

    def sweeps(self) -> dict[str, int]:
        return self.run(self._progress.sweeps())

    def finish_sweeps(self, timeout: float | None = None, on_progress: OnSwept | None = None) -> None:
        began = time.monotonic()
        next_check = began + self._connection.timeout
        while due := self.sweeps():
            self.deployment.require_sound()
            if timeout is not None and time.monotonic() - began > timeout:
                raise FactmillError(f"the results were not derived again within {timeout:g} s")
            if on_progress:
                on_progress(due)
            if time.monotonic() > next_check:
                next_check += 60
                if not self.workers():
                    log.warning("the new rules are in force, and wait for a worker: start `factmill worker`")
            time.sleep(_SWEEP_POLL_SECONDS)

    def resume_sweeps(self) -> None:
        """The workers do that."""

    def run(self, work: Coroutine[Any, Any, ResultT]) -> ResultT:
        """Run a coroutine on the engine's loop, and block until it returns. Raises StorageError."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            with self._connection.plain_errors():
                return future.result()
        finally:
            future.cancel()

    def send(self, delivery: Delivery) -> list[bytes]:
        artifacts = [_artifact_record(key, arrival) for key, arrival in delivery.arrivals]
        by_topic = delivery.records | {ARTIFACTS: delivery.records.get(ARTIFACTS, []) + artifacts}
        by_topic = {topic: records for topic, records in by_topic.items() if records}
        with tracing.span("send", kind="PRODUCER") as span:
            tracing.describe(span, {"records": sum(map(len, by_topic.values()))})
            self.run(self._send(by_topic, tracing.carrier()))
        return []

    def wait(self, timeout: float | None = None) -> None:
        self._run_within(self._waiter.wait(), timeout)

    def wait_for_inputs(self, timeout: float | None = None) -> None:
        self._run_within(self._wait_for_inputs(), timeout)

    def _run_within(self, waiting: Coroutine[Any, Any, None], timeout: float | None) -> None:
        try:
            self.run(asyncio.wait_for(waiting, timeout))
        except FactmillError as error:
            if isinstance(error.__cause__, TimeoutError) and timeout is not None:
                raise FactmillError(f"the input is stored, but was not processed within {timeout:g} s") from None
            raise

    def advance(self, stage: Stage) -> int:
        return 0

    def respond(self, name: str, source: Topic, compute: Compute, stop: threading.Event) -> None:
        while not stop.is_set():
            responder = Responder(self.deployment, self._admin, name, source)
            try:
                while not stop.is_set():
                    request = self.run(responder.next(_REQUEST_WAIT_SECONDS))
                    if request:
                        self._answer(name, responder, request, compute)
            except StorageError as error:
                log.warning("%s: %s; recovering", name, error)
                stop.wait(1)
            finally:
                self.run(responder.close())

    def _answer(self, name: str, responder: Responder, request: PendingRequest, compute: Compute) -> None:
        origin = Origin(topic=request.tp.topic, partition=request.tp.partition, offset=request.record.offset)
        parent = next(iter(parents_of([request.record])), None)
        with tracing.span(f"agent {name}", parent, "CONSUMER"):
            outputs = compute(request.record, origin)
            self.run(responder.commit(request, outputs, tracing.carrier()))

    def current(self, topic: Topic, prefix: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        with closing(TopicView(self.reader([topic]), prefix)) as latest:
            yield from latest.items()

    def reader(
        self, topics: Sequence[Topic], positions: Positions | None = None, bookmark: Bookmark | None = None
    ) -> TopicReader:
        if self.deployment.faults or self.deployment.is_postponed(topics):
            # A repair may have ended since the last survey, or the topics may have been created.
            self.run(survey(self.deployment, self._admin))
        self.deployment.require_taken_up(topics)
        return KafkaReader(self.run, self.deployment, topics, positions or {}, bookmark, self._admin)

    def finish_withdrawals(self) -> None:
        self.wait()
        slow_inputs = [topic for stage in self.deployment.topology.stages if stage.slow for topic in stage.inputs]
        if slow_inputs and not self.run(self._waiter.is_processed_soon(slow_inputs)):
            log.warning("Embedding is behind, so the erased text still has vectors. Erase again once it has caught up.")

    def remove(self, unwanted: RecordTests) -> None:
        """A broker removes a record only with all the earlier ones of its partition, so these wait for retention."""

    def shred(self) -> list[Remainder]:
        self.run(limit_compaction_lag(self.deployment, self._admin))
        return self.run(remainders(self.deployment, self._admin))

    def tombstone_life(self, topic: Topic) -> float:
        return self.deployment.tombstone_life(topic)

    def stages(self) -> list[StageStatus]:
        return self.run(self._stages())

    def backlogs(self) -> list[PartitionBacklog]:
        return self.run(read_backlogs(self.deployment, self._admin, self._inputs))

    def diagnose(self) -> Diagnosis:
        return self.run(self._diagnose())

    def workers(self) -> int | None:
        return self.run(self._admin.members(self.deployment.group))

    def close(self) -> None:
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _close(self) -> None:
        if self._producer:
            await abandon(self._producer)
        with suppress(TimeoutError):
            closing_all = asyncio.gather(*(close() for close in self._closers), return_exceptions=True)
            await asyncio.wait_for(closing_all, _CLOSE_SECONDS)

    async def _start_surveys(self) -> None:
        surveys = asyncio.create_task(self._keep_surveying())

        async def stop() -> None:
            surveys.cancel()
            await asyncio.wait([surveys])

        self._closers.append(stop)

    async def _keep_surveying(self) -> None:
        """Keep what is known of the topics current, so that a process which runs for long sees what is done to them."""
        logged: list[Fault] = []
        while True:
            await asyncio.sleep(self._connection.timeout / 2)
            with suppress(FactmillError, *BROKER_FAILURES):
                await survey(self.deployment, self._admin)
            faults = self.deployment.faults + missing_inputs(self.deployment)
            for fault in faults:
                if fault not in logged and not self._is_repairing:
                    log.error("%s", fault.detail)
            logged = faults

    async def _send(self, by_topic: dict[Topic, list[Outgoing]], trace: tracing.Carrier) -> None:
        async with self._sending:
            await self._check_before_sending(by_topic)
            outgoing = place_all(self.deployment, by_topic, [trace] if trace else [])
            if self._producer is None:
                self._producer = await self._connection.producer()
            producer = self._producer
            try:
                async with asyncio.timeout(3 * self._connection.timeout):
                    await send_all(producer, outgoing)
            except BaseException:
                self._producer = None
                await abandon(producer)
                raise

    async def _check_before_sending(self, topics: Collection[Topic]) -> None:
        """Refuse to write to a damaged deployment, and notice what has been done to these topics just now."""
        deployment = self.deployment
        names = [deployment.name(topic) for topic in topics]
        found = await self._admin.topics(names)
        has_changed = any(found.get(name) != deployment.topics.get(name) for name in names)
        if deployment.faults or has_changed or deployment.is_postponed(topics):
            await survey(deployment, self._admin)
        deployment.require_sound()
        deployment.require_taken_up(topics)
        await create_lost_inputs(deployment, self._admin, topics)

    async def _wait_for_inputs(self) -> None:
        for each in self._inputs:
            await each.wait()

    async def _stages(self) -> list[StageStatus]:
        await survey(self.deployment, self._admin)
        inputs = [await each.status() for each in self._inputs]
        return inputs + [await self._progress.status(stage) for stage in self.deployment.topology.stages]

    async def _diagnose(self) -> Diagnosis:
        deployment = self.deployment
        await survey(deployment, self._admin)
        faults = deployment.faults or await self._progress.lost_state()
        diagnosis = Diagnosis(
            faults + missing_inputs(deployment), [*input_warnings(deployment), *postponed_stages(deployment)]
        )
        if faults:
            return diagnosis
        has_workers = await self._admin.members(deployment.group) > 0
        for each in self._inputs:
            of_input = await each.diagnose(has_workers)
            diagnosis.faults.extend(of_input.faults)
            diagnosis.warnings.extend(of_input.warnings)
        if not has_workers:
            return diagnosis
        for stage in deployment.topology.stages:
            stall = await self._progress.stall(stage)
            if stall and stage.slow:
                diagnosis.warnings.append(stall)
            elif stall:
                diagnosis.faults.append(stall)
        return diagnosis


def _artifact_record(key: bytes, arrival: Arrival) -> Outgoing:
    record = (key, arrival.version)
    if arrival.is_transformed:
        return with_headers(record, [(TRANSFORMED_HEADER, b"1")])
    return record
