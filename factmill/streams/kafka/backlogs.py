"""Reading the offsets of every partition that the stages and the inputs read."""

from collections.abc import Mapping, Sequence

from aiokafka import TopicPartition

from factmill.streams.backlog import PartitionBacklog
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.inputs.progress import InputProgress
from factmill.streams.kafka.stage_progress import StageProgress


async def read_backlogs(
    deployment: KafkaDeployment, admin: Admin, inputs: Sequence[InputProgress]
) -> list[PartitionBacklog]:
    """Return the stages' partitions, and then the inputs'."""
    stages = deployment.topology.stages
    reports = await StageProgress(deployment, admin).reports([topic for stage in stages for topic in stage.inputs])
    stage_of = {deployment.name(topic): stage.name for stage in stages for topic in stage.inputs}
    positions = {(stage_of[tp.topic], tp): report.position for tp, report in reports.items()}
    for each in inputs:
        positions |= {(each.stage, tp): position for tp, position in (await each.positions()).items()}
    return await _with_ends(admin, positions)


async def _with_ends(admin: Admin, positions: Mapping[tuple[str, TopicPartition], int]) -> list[PartitionBacklog]:
    partitions = list({tp for _, tp in positions})
    # The stable ends are read first, so that the ends are at least as new.
    stable_ends = await admin.readable_ends(partitions)
    ends = await admin.ends(partitions)
    return [
        PartitionBacklog(stage, tp.topic, tp.partition, position, stable_ends[tp], ends[tp])
        for (stage, tp), position in positions.items()
    ]
