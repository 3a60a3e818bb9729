"""Running the stages in one process, with queues in place of topics."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from factmill.processors.state import NoRows, Rows, State
from factmill.processors.step import Outgoing, Record, Step
from factmill.processors.topics import Topic
from factmill.streams.stage import Stage
from factmill.streams.topology import Topology
from factmill.telemetry import tracing
from factmill.telemetry.batches import observe_batch


class Flow:
    """Pushes records through the stages until none is left. Subclasses say where state and kept topics live."""

    is_measured = True

    def __init__(self, topology: Topology, now: int) -> None:
        self.topology = topology
        self.now = now
        self._queues: dict[tuple[Stage, Topic], list[Record]] = {}

    def rows(self, stage: Stage) -> Rows:
        """Return a stage's stored state."""
        raise NotImplementedError

    def save(self, stage: Stage, step: Step) -> None:
        """Store a step's state changes."""
        raise NotImplementedError

    def append(self, topic: Topic, records: Sequence[Outgoing]) -> tuple[int, Callable[[Stage], bool]]:
        """Add records to a topic. Returns the first one's offset, and a test of which stages take them now."""
        raise NotImplementedError

    def push(self, topic: Topic, records: Sequence[Outgoing]) -> None:
        """Add records to a topic, and queue them for the stages that take them now."""
        if not records:
            return
        first, takes = self.append(topic, records)
        readers = [stage for stage in self.topology.stages if topic in stage.inputs and takes(stage)]
        if readers:
            now = self.now
            batch = [Record(key, value, now, offset) for offset, (key, value) in enumerate(records, first)]
            for stage in readers:
                self._queues.setdefault((stage, topic), []).extend(batch)

    def process(self, stage: Stage, topic: Topic, records: Sequence[Record]) -> Step:
        """Run one batch through a stage. Nothing is stored until the step is passed to `accept`."""
        step = Step(self.rows(stage), topic.name)
        with tracing.span(f"stage {stage.name}") as span:
            tracing.describe(span, {"topic": topic.name, "records": len(records)})
            began = time.perf_counter()
            stage.run(topic, records, step, self.topology.rules.limits)
        if self.is_measured:
            observe_batch(stage.name, len(records), time.perf_counter() - began, step)
        return step

    def accept(self, stage: Stage, step: Step) -> None:
        """Store a step's state changes, and push its outputs."""
        self.save(stage, step)
        for topic, records in step.outputs.items():
            self.push(topic, records)

    def drain(self) -> None:
        """Run the stages until every queue is empty."""
        while self._queues:
            for stage in self.topology.stages:
                for topic in stage.inputs:
                    queue = self._queues.pop((stage, topic), [])
                    for start in range(0, len(queue), stage.batch_size):
                        self.accept(stage, self.process(stage, topic, queue[start : start + stage.batch_size]))


class MemoryFlow(Flow):
    """Keeps everything in memory, for one request."""

    is_measured = False

    def __init__(self, topology: Topology, now: int = 0) -> None:
        super().__init__(topology, now)
        self.written: defaultdict[Topic, list[Outgoing]] = defaultdict(list)
        self._states = {stage: State(NoRows()) for stage in topology.stages}

    def rows(self, stage: Stage) -> Rows:
        return self._states[stage]

    def save(self, stage: Stage, step: Step) -> None:
        self._states[stage].changes.update(step.state.changes)

    def append(self, topic: Topic, records: Sequence[Outgoing]) -> tuple[int, Callable[[Stage], bool]]:
        first = len(self.written[topic])
        self.written[topic] += records
        return first, lambda stage: not stage.slow

    def current(self, topic: Topic) -> list[bytes]:
        """Return the latest value of each key in a topic, leaving out withdrawn keys."""
        return [value for value in dict(self.written[topic]).values() if value is not None]
