"""Runs a plan: each node as soon as its dependencies are done, with its retries, until a deadline."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Literal

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from factmill.answers.research.brief import Brief
from factmill.answers.workflows.plan import Plan
from factmill.answers.writing.draft import Draft
from factmill.errors import FactmillError, UsageError
from factmill.models.answers import Event

_MAX_PARALLEL_NODES = 8
_FIRST_WAIT_SECONDS = 0.1


@dataclass(frozen=True)
class Output:
    """What a node has made."""

    briefs: Sequence[Brief] = ()
    """The evidence, which is all that later nodes get: what a node wrote is never their source."""
    draft: Draft | None = None


@dataclass(frozen=True)
class Outcome:
    """How a node has ended."""

    status: Literal["done", "failed", "skipped", "timed_out"]
    output: Output = field(default_factory=Output)
    error: str | None = None
    attempts: int = 0
    started: float = 0
    """Seconds since the run began."""
    duration: float = 0


RunNode = Callable[[str, Sequence[Brief], bool], Output]
"""Runs the named node on its dependencies' briefs. The flag says that this is its last try."""
OnOutcome = Callable[[str, Outcome], None]


def execute(plan: Plan, run_node: RunNode, on_outcome: OnOutcome, deadline: float | None = None) -> dict[str, Outcome]:
    """Run a plan, and return every node's outcome in its order. `on_outcome` is called on the caller's thread.

    At the deadline, which is on the monotonic clock, what still runs is left behind. A UsageError ends the run.
    """
    return _Execution(plan, run_node, on_outcome).run(deadline)


def progress_event(plan: Plan, name: str, outcome: Outcome, settled: int) -> Event:
    """Return the event that says that a node has ended, as the last of `settled` nodes."""
    return Event(type="progress", node=name, data={"status": outcome.status, "done": settled, "of": len(plan.order)})


class _Execution:
    """The state of one run. Only `_run_with_retries` is called on the pool's threads."""

    def __init__(self, plan: Plan, run_node: RunNode, on_outcome: OnOutcome) -> None:
        self._order = plan.order
        self._nodes = plan.workflow.nodes
        self._run_node = run_node
        self._on_outcome = on_outcome
        self._began = time.monotonic()
        self._outcomes: dict[str, Outcome] = {}
        self._running: dict[Future[Outcome], str] = {}
        self._pool = ThreadPoolExecutor(_MAX_PARALLEL_NODES, "factmill-workflow")

    def run(self, deadline: float | None) -> dict[str, Outcome]:
        try:
            self._start_ready_nodes()
            while self._settle_finished_nodes(deadline):
                self._start_ready_nodes()
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)
        for name in self._order:
            if name not in self._outcomes:
                self._settle(name, Outcome("timed_out", error="the deadline passed"))
        return {name: self._outcomes[name] for name in self._order}

    def _start_ready_nodes(self) -> None:
        for name in self._order:
            is_started = name in self._outcomes or name in self._running.values()
            is_ready = all(dependency in self._outcomes for dependency in self._nodes[name].depends_on)
            if is_ready and not is_started:
                self._start(name)

    def _start(self, name: str) -> None:
        """Submit a node, or skip it if a dependency that it needs is not done."""
        briefs: list[Brief] = []
        for dependency in self._nodes[name].depends_on:
            outcome = self._outcomes[dependency]
            if outcome.status != "done" and not self._nodes[dependency].optional:
                self._settle(name, Outcome("skipped", error=f"it depends on {dependency}, which is not done"))
                return
            briefs += outcome.output.briefs
        future = self._pool.submit(copy_context().run, self._run_with_retries, name, briefs)
        self._running[future] = name

    def _settle_finished_nodes(self, deadline: float | None) -> bool:
        """Wait for a node to finish. Returns False if none is running, or none has finished by the deadline."""
        timeout = None
        if deadline is not None:
            timeout = max(deadline - time.monotonic(), 0)
        finished, _ = wait(self._running, timeout, FIRST_COMPLETED)
        for future in finished:
            self._settle(self._running.pop(future), future.result())
        return bool(finished)

    def _settle(self, name: str, outcome: Outcome) -> None:
        self._outcomes[name] = outcome
        self._on_outcome(name, outcome)

    def _run_with_retries(self, name: str, briefs: Sequence[Brief]) -> Outcome:
        started = time.monotonic()
        max_attempts = self._nodes[name].retries + 1
        attempts = 0

        def attempt() -> Output:
            nonlocal attempts
            attempts += 1
            return self._run_node(name, briefs, attempts == max_attempts)

        retrying = Retrying(
            retry=retry_if_exception(_may_pass), stop=stop_after_attempt(max_attempts), wait=_backoff, reraise=True
        )
        try:
            outcome = Outcome("done", retrying(attempt))
        except UsageError:
            raise
        except FactmillError as error:
            outcome = Outcome("failed", error=str(error))
        return replace(outcome, attempts=attempts, started=started - self._began, duration=time.monotonic() - started)


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, FactmillError) and not isinstance(error, UsageError)


def _backoff(state: RetryCallState) -> float:
    """Return 0.1, 0.3, 0.7 seconds and so on."""
    return _FIRST_WAIT_SECONDS * (2.0**state.attempt_number - 1)
