"""How a client waits until the workers have processed what has been sent."""

import asyncio
import logging
import time
from collections.abc import Sequence
from itertools import count

from aiokafka import TopicPartition

from factmill.errors import FactmillError
from factmill.processors.topics import ARTIFACTS, DEPENDENCIES, Topic
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.stage_progress import StageProgress
from factmill.streams.kafka.survey import survey

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.025
_ROUNDS_AMID_INPUT = 16
_STAGES_INPUTS = (ARTIFACTS, DEPENDENCIES)


class StageWaiter:
    """Polls the workers' reports. Every wait raises FactmillError if the deployment is damaged meanwhile."""

    def __init__(self, deployment: KafkaDeployment, admin: Admin) -> None:
        self._deployment = deployment
        self._admin = admin
        self._progress = StageProgress(deployment, admin)

    async def wait(self) -> None:
        """Wait for each stage in turn.

        A stage's output is in the log before its offset is committed, so one pass downstream is enough.
        """
        await survey(self._deployment, self._admin)
        input_ends = await self._progress.ends(_STAGES_INPUTS)
        for stage in self._deployment.topology.stages:
            if stage.slow:
                continue
            inputs = list(stage.inputs)
            await self._until_processed(inputs)
            loops = [topic for topic in inputs if topic in stage.outputs]
            if loops:
                await self._until_quiet(loops, input_ends)

    async def is_processed_soon(self, topics: Sequence[Topic]) -> bool:
        """Wait for a slow stage's inputs, and then for every stage. Returns False after `kafka.timeout`."""
        try:
            await asyncio.wait_for(self._until_processed(topics), self._deployment.connection.timeout)
        except TimeoutError:
            return False
        await self.wait()
        return True

    async def _until_quiet(self, topics: Sequence[Topic], input_ends: dict[TopicPartition, int]) -> None:
        """Wait until a stage has read the topics that it writes to itself, and has written no more to them.

        They may never be quiet while new input keeps coming. Then only so many of the stage's steps are waited for.
        """
        for rounds in count(1):
            reached = await self._until_processed(topics)
            if await self._progress.ends(topics) == reached:
                return
            if rounds >= _ROUNDS_AMID_INPUT and await self._progress.ends(_STAGES_INPUTS) != input_ends:
                return

    async def _until_processed(self, topics: Sequence[Topic]) -> dict[TopicPartition, int]:
        """Wait until the topics have been processed up to where they end now, and return those ends."""
        deployment = self._deployment
        deployment.require_sound()
        ids = {topic: deployment.topic_id(topic) for topic in topics}
        ends = await self._progress.ends(topics)
        next_check = time.monotonic() + self._deployment.connection.timeout
        while True:
            reports = await self._progress.reports(topics)
            deployment.require_sound()
            for topic, topic_id in ids.items():
                if deployment.topic_id(topic) != topic_id:
                    raise FactmillError(f"the topic {deployment.name(topic)} was deleted before it had all been read")
            if all(tp in reports and reports[tp].position >= end for tp, end in ends.items()):
                return ends
            if time.monotonic() > next_check:
                next_check += 60
                if not await self._admin.members(deployment.group):
                    log.warning("the input is stored, and waits for a worker: start `factmill worker`")
            await asyncio.sleep(_POLL_SECONDS)
