"""Running a plan: each node as soon as its dependencies are done, with its retries, until a deadline."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Literal

from factmill.answers.research.brief import Brief
from factmill.answers.workflows.plan import Plan
from factmill.answers.writing.draft import Draft
from factmill.errors import FactmillError, UsageError

_MOST_AT_ONCE = 8
_FIRST_PAUSE = 0.1


@dataclass(frozen=True)
class Output:
    briefs: Sequence[Brief] = ()
    """The evidence, which is all that later nodes get: what a node wrote is never their source."""
    draft: Draft | None = None


@dataclass(frozen=True)
class Outcome:
    status: Literal["done", "failed", "skipped", "timed_out"]
    output: Output = field(default_factory=Output)
    error: str | None = None
    attempts: int = 0
    started: float = 0
    """Seconds since the run began."""
    duration: float = 0


RunNode = Callable[[str, Sequence[Brief], bool], Output]
"""Runs the named node on its dependencies' briefs. The flag says that this is its last try."""


def execute(
    plan: Plan, step: RunNode, on_outcome: Callable[[str, Outcome], None], deadline: float | None = None
) -> dict[str, Outcome]:
    """Every node's outcome, in the plan's order. `on_outcome` is called on the caller's thread.

    At the deadline, which is on the monotonic clock, what still runs is left behind. A UsageError ends the run.
    """
    nodes, began = plan.workflow.nodes, time.monotonic()
    outcomes: dict[str, Outcome] = {}
    running: dict[Future[Outcome], str] = {}

    def settle(name: str, outcome: Outcome) -> None:
        outcomes[name] = outcome
        on_outcome(name, outcome)

    pool = ThreadPoolExecutor(_MOST_AT_ONCE, "factmill-workflow")
    try:
        while True:
            for name in plan.order:
                needs = nodes[name].depends_on
                if name in outcomes or name in running.values() or not outcomes.keys() >= set(needs):
                    continue
                if lacking := [need for need in needs if outcomes[need].status != "done" and not nodes[need].optional]:
                    settle(name, Outcome("skipped", error=f"it depends on {lacking[0]}, which is not done"))
                else:
                    briefs = [brief for need in needs for brief in outcomes[need].output.briefs]
                    running[
                        pool.submit(copy_context().run, _attempts, step, name, briefs, nodes[name].retries, began)
                    ] = name
            done, _ = wait(running, None if deadline is None else max(deadline - time.monotonic(), 0), FIRST_COMPLETED)
            if not done:
                break
            for future in done:
                settle(running.pop(future), future.result())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    for name in [name for name in plan.order if name not in outcomes]:
        settle(name, Outcome("timed_out", error="the deadline passed"))
    return {name: outcomes[name] for name in plan.order}


def _attempts(step: RunNode, name: str, briefs: Sequence[Brief], retries: int, began: float) -> Outcome:
    started = time.monotonic()
    for attempt in range(retries + 1):
        time.sleep(_FIRST_PAUSE * (2**attempt - 1))
        try:
            outcome = Outcome("done", step(name, briefs, attempt == retries))
            break
        except UsageError:
            raise
        except FactmillError as error:
            outcome = Outcome("failed", error=str(error))
    return replace(outcome, attempts=attempt + 1, started=started - began, duration=time.monotonic() - started)
