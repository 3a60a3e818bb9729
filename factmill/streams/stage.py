"""A stage, and the one way in which any engine runs a batch through it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from factmill.errors import StorageError, Unavailable
from factmill.models.fields import DEFAULT_SCOPE, check_name
from factmill.models.intake_rules import Limits
from factmill.processors.dead_letters import InvalidInput, letter_record, stage_letter, without_payload
from factmill.processors.step import Outgoing, Processor, Record, Step
from factmill.processors.topics import DEAD_LETTERS, USER_INPUTS, Topic
from factmill.streams.sweeps import AnySweep, InputSweep
from factmill.streams.ticks import Ticks

log = logging.getLogger(__name__)

Redo = Callable[[bytes, bytes], tuple[Topic, Outgoing]]


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of the topology: the topics that it reads, a processor for each, and the topics that it writes."""

    name: str
    inputs: Mapping[Topic, Processor]
    """The inputs share the stage's state. Records with one key meet in one partition, whatever their topic."""
    outputs: tuple[Topic, ...]
    redo: Mapping[Topic, Redo] = field(default_factory=dict)
    """What `replay` sends for a failed record of an input, where sending the record itself would be wrong."""
    batch_size: int = 5000
    slow: bool = False
    """A slow stage runs in a thread, outside any transaction, and `wait` leaves it out. Its inputs must be kept."""
    can_wait: Callable[[Record], bool] | None = None
    """A slow stage with a backlog gets such records of its one, compacted input after the others. On Kafka it may get
    a record twice."""
    transaction_group: str = ""
    """On Kafka, the stages of one group share their transactions. Workers that have different parts of a group fence
    each other, which lasts only while they restart for a postponed stage.
    The name is part of the stored format, since it is what fences the last owner."""
    edition: str = ""
    """When this changes, the stage reads its inputs again from the start, and keeps its state. They must be kept."""
    is_restricted: Callable[[bytes], bool] | None = None
    """A stage that reads users' own input tells by this which failed records a dead letter must not hold."""
    sweep: AnySweep | None = None
    """A stage whose results depend on the rules derives them again by this when the rules change."""
    ticks: Ticks | None = None
    """A stage whose results depend on the time is told by this when some has passed."""
    blank_row: Callable[[bytes], tuple[bytes, bytes]] | None = None
    """A repair does not run a slow stage. This gives it the row that has the stage do a key of its output again."""

    @property
    def group(self) -> str:
        """A stage that names no transaction group has one of its own."""
        return self.transaction_group or self.name

    @property
    def basis(self) -> str:
        return self.sweep.basis if self.sweep else ""

    def run(self, topic: Topic, records: Sequence[Record], step: Step, limits: Limits) -> None:
        """Process records into `step`. A record that makes the processor raise becomes a dead letter.

        A failing batch is halved until the record stands alone, and what a failed attempt wrote is dropped.
        Raises only when the machine is at fault.
        """
        self._run(self.inputs[topic], topic, records, step, limits)

    def run_sweep(self, records: Sequence[Record], step: Step, limits: Limits) -> None:
        """Process the records of one step of the sweep, as `run` does. Rows that it leaves equal are not written."""
        sweep = self.sweep
        assert sweep is not None
        processor = sweep.processor if isinstance(sweep, InputSweep) else self.inputs[sweep.topic]
        self._run(processor, sweep.topic, records, step, limits)
        step.state.forget_unchanged()

    def _run(self, processor: Processor, topic: Topic, records: Sequence[Record], step: Step, limits: Limits) -> None:
        rows = step.state if step.state.changes else step.state.stored
        attempt = Step(rows, step.topic, step.partition)
        try:
            processor(records, attempt)
            self._check(attempt, limits)
        except (StorageError, Unavailable, MemoryError, OSError):
            raise
        except Exception as error:
            if len(records) == 1:
                self._emit_dead_letter(topic, records[0], error, step, limits)
                return
        else:
            step.absorb(attempt)
            return
        half = len(records) // 2
        self._run(processor, topic, records[:half], step, limits)
        self._run(processor, topic, records[half:], step, limits)

    def _check(self, step: Step, limits: Limits) -> None:
        """Raise for a record that the broker would refuse. Its batch would otherwise be retried for ever."""
        for topic, records in step.outputs.items():
            if topic not in self.outputs and topic is not DEAD_LETTERS:
                raise ValueError(f"{topic.name} is not one of the stage's outputs")
            sizes = [len(value) for _, value in records if value]
            if max(sizes, default=0) > limits.record_size:
                raise ValueError(f"a record for {topic.name} is over {limits.record_size:,} bytes")
        sizes = [len(row) for row in step.state.changes.values() if row]
        if max(sizes, default=0) > limits.record_size:
            raise ValueError(f"a row of state is over {limits.record_size:,} bytes")

    def _emit_dead_letter(self, topic: Topic, record: Record, error: Exception, step: Step, limits: Limits) -> None:
        origin = step.origin(record)
        log.error("%s failed on the record at %s, which is now a dead letter", self.name, origin, exc_info=error)
        scope, scope_known = _scope_of(topic, record.key or b"")
        failure = InvalidInput("processor_failed", f"{self.name} raised {type(error).__name__}: {error}")
        letter = stage_letter(self.name, failure, origin, record, scope, limits, scope_known)
        if self.is_restricted and self.is_restricted(record.value or b""):
            letter = without_payload(letter)
        step.emit(DEAD_LETTERS, *letter_record(letter))
        step.counts["failed"] += 1


def _scope_of(topic: Topic, key: bytes) -> tuple[str, bool | None]:
    """Return a failed record's scope, and whether that is known. None leaves it to the record's own text."""
    if topic in USER_INPUTS:
        return DEFAULT_SCOPE, None
    try:
        return check_name(key.decode(errors="replace").partition("/")[0]), True
    except ValueError:
        return DEFAULT_SCOPE, False
