"""Keeps a worker's inputs running: through outages, and as their topics come and go.

The inputs have a thread and a consumer group each of their own, so one that waits holds up neither the stages nor
another input.
"""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

import uvloop

from factmill.errors import StorageError, Unavailable
from factmill.models.inputs import Input
from factmill.processors.inputs.processor import InputProcessor
from factmill.processors.normalize.transforming import normalize_for
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.connection import BROKER_FAILURES, FORBIDDEN
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.inputs.positions import PositionStore
from factmill.streams.kafka.inputs.reader import BATCH_RECORDS, InputReader
from factmill.streams.kafka.inputs.topics import (
    InputTopics,
    find_topics,
    group_of,
    missing_topics,
    require_foreign,
    topic_inputs,
)
from factmill.streams.schema_registry import SchemaRegistry

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
# A steady trickle would otherwise keep a core busy with transactions.
_BATCH_GAP_SECONDS = 0.05


class InputRunner:
    """Runs one input. Raises UsageError when it is made, if the input's settings cannot work."""

    def __init__(self, deployment: KafkaDeployment, source: Input, stop: threading.Event) -> None:
        require_foreign(deployment, source)
        self.name = source.name
        self._deployment = deployment
        self._source = source
        self._stop = stop
        self._rules = deployment.topology.rules
        self._processor = InputProcessor(source, self._rules, normalize_for(self._rules))
        self._registry = SchemaRegistry(source)
        self._check_seconds = deployment.connection.timeout / 2
        self._has_started = False
        self._trouble: str | None = None
        self._warned: set[str] = set()

    async def run(self) -> None:
        """Read until `stop` is set. Raises only what no waiting can cure."""
        with closing(self._registry):
            while not self._stop.is_set():
                try:
                    await self._connect_and_read()
                except FORBIDDEN as error:
                    self._report(f"Kafka denied access: {error}. See docs/kafka-security.md")
                    await self._pause(self._check_seconds)
                except StorageError as error:
                    self._report(str(error))
                    await self._pause(_RETRY_SECONDS)
                except BROKER_FAILURES as error:
                    self._report(f"Kafka failed ({error!r})")
                    await self._pause(_RETRY_SECONDS)

    async def _connect_and_read(self) -> None:
        admin = await Admin.open(self._deployment.connection)
        try:
            store = PositionStore(self._deployment, admin, self._source)
            while not self._stop.is_set():
                topics = await self._find_topics(admin)
                if not self._has_started:
                    await store.record_start(topics)
                    self._has_started = True
                if topics:
                    await self._read_until_topics_change(admin, store, topics)
                else:
                    await self._pause(self._check_seconds)
        finally:
            await admin.close()

    async def _read_until_topics_change(self, admin: Admin, store: PositionStore, topics: InputTopics) -> None:
        """The group itself notices new partitions."""
        log.info("the input %s reads %s", self.name, ", ".join(sorted(topics)))
        reader = InputReader(self._deployment, admin, store, topics, group_of(self._deployment, self._source))
        try:
            await reader.join()
            next_check = time.monotonic() + self._check_seconds
            while not self._stop.is_set():
                await self._read_batch(reader)
                if time.monotonic() > next_check:
                    if _ids(await self._find_topics(admin)) != _ids(topics):
                        return
                    await reader.check()
                    next_check = time.monotonic() + self._check_seconds
        finally:
            await reader.close()

    async def _read_batch(self, reader: InputReader) -> None:
        if self._deployment.faults:
            # The worker stops at its next check.
            await self._pause(_RETRY_SECONDS)
            return
        began = time.monotonic()
        try:
            count = await reader.read_batch(self._processor_in_force(), self._registry)
        except Unavailable as error:
            self._report(str(error))
            await self._pause(min(error.retry_after or _RETRY_SECONDS, self._check_seconds))
            return
        if count and self._trouble:
            log.info("the input %s goes on", self.name)
            self._trouble = None
        if count < BATCH_RECORDS:
            await asyncio.sleep(began + _BATCH_GAP_SECONDS - time.monotonic())

    def _processor_in_force(self) -> InputProcessor:
        rules = self._deployment.topology.rules
        if rules is not self._rules:
            self._rules = rules
            self._processor = InputProcessor(self._source, rules, normalize_for(rules))
        return self._processor

    async def _find_topics(self, admin: Admin) -> InputTopics:
        topics = await find_topics(self._deployment, admin, self._source)
        warnings = {fault.detail for fault in missing_topics(self._source, topics)}
        for warning in sorted(warnings - self._warned):
            log.warning("%s", warning)
        self._warned = warnings
        return topics

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("the input %s waits, and tries again: %s", self.name, trouble)
        self._trouble = trouble

    async def _pause(self, seconds: float) -> None:
        await asyncio.to_thread(self._stop.wait, seconds)


def _ids(topics: InputTopics) -> dict[str, str]:
    return {name: topic.id for name, topic in topics.items()}


@asynccontextmanager
async def running_inputs(deployment: KafkaDeployment, fail: Callable[[BaseException], None]) -> AsyncIterator[None]:
    """Run the inputs during the block, and let them finish their batches after it. `fail` is called in this loop."""
    loop = asyncio.get_running_loop()
    stop = threading.Event()

    def run(runner: InputRunner) -> None:
        try:
            uvloop.run(runner.run())
        except BaseException as error:
            if not stop.is_set():
                loop.call_soon_threadsafe(fail, error)

    runners = [InputRunner(deployment, source, stop) for source in topic_inputs(deployment)]
    threads = [threading.Thread(target=run, args=[each], name=f"input-{each.name}", daemon=True) for each in runners]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + deployment.connection.timeout
        for thread in threads:
            await asyncio.to_thread(thread.join, deadline - time.monotonic())
