"""The row of a task's table that holds its input positions, and the rules that it last ran under."""

from aiokafka import TopicPartition

from factmill.processors.topics import Topic
from factmill.streams.engine import Checkpoint

CHECKPOINT_KEY = b"\x00checkpoint"


class TaskCheckpoint(Checkpoint):
    """A checkpoint on Kafka. An offset is under its topic's name, with `/p` if p is not the task's own partition."""

    topic_ids: dict[str, str] = {}
    """The id of each of the user's inputs that the offsets are in."""
    rules: int = 0
    """The number of the manifest that the last batch ran under."""

    @staticmethod
    def offset_name(topic: Topic, tp: TopicPartition, own_partition: int) -> str:
        return topic.name if tp.partition == own_partition else f"{topic.name}/{tp.partition}"

    def forget(self, topic: Topic) -> None:
        """Drop the offsets in every partition of a topic."""
        self.offsets = {name: offset for name, offset in self.offsets.items() if name.partition("/")[0] != topic.name}
