"""Every background loop of a long-running process.

`server_jobs` and `mcp_jobs` list the loops that `serve` and `mcp` start. Other loops belong to a service or a command,
and run for as long as it is open:

retrieval/follower.py           files the topics in the index, and keeps the HNSW graphs up
retrieval/learning/rankers.py   follows the learned ranking models
cache/sweeper.py                writes to Redis and the disk, and erases withdrawn text from every tier
watches/runner.py               runs the `watches` job for a caller of `follow_watches`
api/feeds.py                    follows a topic for the clients of /v1/events
streams/kafka/engine.py         runs the event loop of the Kafka clients, and surveys the topics on it
streams/kafka/tokens.py         renews the token for Kafka, each time that one is due
telemetry/exposition.py         serves the metrics port
application/heap.py             gives freed memory back to the system

During a large import, `ingest` runs the first in a process of its own: application/index_process.py.

A worker runs none of these but the last three. Its own are in streams/kafka/worker.py: the agents, the watchdog, the
sweeps, the ticks and the shredder. streams/kafka/inputs/runner.py gives each input a thread.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from factmill.answers import responder
from factmill.application.following import PathFollower
from factmill.application.services import Services
from factmill.errors import FactmillError
from factmill.streams.topology import ANSWER_RESPONDER, FEEDBACK_RESPONDER

log = logging.getLogger(__name__)

Job = Callable[[threading.Event], None]
"""A job runs until its event is set. If it raises, it is started again; if it returns, it is done."""

_RESTART_SECONDS = 2
_REPEAT_LOG_SECONDS = 60
_POLL_SECONDS = 0.1
_CATCH_UP_SECONDS = 0.5
_SESSION_SWEEP_SECONDS = 60
_WARM_UP_SEARCHES = 2
"""The index builds a graph over a scope's vectors only after the second search of them."""


def server_jobs(services: Services, ready: threading.Event) -> dict[str, Job]:
    """List the jobs of `serve`. The first sets `ready` once the index has caught up, and the others wait for that."""
    jobs: dict[str, Job] = {
        "answers": partial(answer_questions, services),
        "feedback": partial(take_feedback, services),
        "training": lambda stop: services.feedback.keep_training(stop),  # noqa: PLW0108
        "watches": partial(keep_watches, services),
        "sessions": partial(_sweep_sessions, services),
        **_embedded_jobs(services),
    }
    waiting = {name: partial(_when_set, ready, job) for name, job in jobs.items()}
    return {"warm-up": partial(_warm_up, services, ready), **waiting}


def mcp_jobs(services: Services, paths: Sequence[Path], code: bool, is_read: threading.Event) -> dict[str, Job]:
    """List the jobs of `mcp`. `is_read` is set once the paths have been read for the first time."""
    jobs = _embedded_jobs(services)
    if paths:
        follower = PathFollower(services.ingestion, services.settings.data, paths, code)
        jobs["files"] = partial(follower.run, is_read)
    else:
        is_read.set()
    return jobs


def _embedded_jobs(services: Services) -> dict[str, Job]:
    if services.settings.broker:
        return {}
    return {"stages": services.pipeline.run_stages}


def answer_questions(services: Services, stop: threading.Event) -> None:
    """Answer each record of `questions` on `answers`."""
    respond = partial(responder.respond, settings=services.settings, ask=services.answers.ask)
    ANSWER_RESPONDER.run(services.engine, respond, stop)


def take_feedback(services: Services, stop: threading.Event) -> None:
    """Turn each record of `feedback` into a judgment."""
    FEEDBACK_RESPONDER.run(services.engine, services.feedback.respond, stop)


def keep_watches(services: Services, stop: threading.Event) -> None:
    """Answer each watch again when its evidence changes."""
    services.watch_runner.run(stop)


def _sweep_sessions(services: Services, stop: threading.Event) -> None:
    """Erase withdrawn turns from the disk. Reading a scope's turns does that, but nobody may ask for them."""
    while not stop.wait(_SESSION_SWEEP_SECONDS):
        for scope in services.sessions(None).scopes():
            services.sessions(scope).turns()


def _warm_up(services: Services, ready: threading.Event, stop: threading.Event) -> None:
    """Catch up, and have the vectors and the model in memory before the first caller needs them."""
    follower = services.follower
    while not follower.has_caught_up:
        if stop.is_set():
            return
        with suppress(TimeoutError):
            follower.catch_up(_CATCH_UP_SECONDS)
    for scope in services.settings.index.scopes or [services.settings.scope]:
        if stop.is_set():
            return
        for _ in range(_WARM_UP_SEARCHES):
            services.searcher.find(services.requests.build("warm up", scope))
    # Opening the tiers starts their sweeper, so withdrawn text is erased even if nobody asks the server anything.
    services.tiers.sweeper.settle()
    ready.set()


def _when_set(ready: threading.Event, job: Job, stop: threading.Event) -> None:
    while not ready.wait(_POLL_SECONDS):
        if stop.is_set():
            return
    job(stop)


class JobThreads:
    """Runs each job in a thread of its own, until `stop` is set."""

    def __init__(self, jobs: Mapping[str, Job], stop: threading.Event) -> None:
        self._stop = stop
        self._threads = [
            threading.Thread(target=self._keep_running, args=(name, job), name=f"factmill-{name}", daemon=True)
            for name, job in jobs.items()
        ]
        for thread in self._threads:
            thread.start()

    def close(self, timeout: float) -> None:
        """Set `stop`, and wait up to `timeout` seconds for each job to end."""
        self._stop.set()
        for thread in self._threads:
            thread.join(timeout)

    def _keep_running(self, name: str, job: Job) -> None:
        last_error = ""
        logged_at = 0.0
        while not self._stop.is_set():
            try:
                job(self._stop)
                return
            except Exception as error:
                if str(error) != last_error or time.monotonic() - logged_at > _REPEAT_LOG_SECONDS:
                    is_bug = not isinstance(error, FactmillError)
                    log.error("The job `%s` failed, and will be started again: %s", name, error, exc_info=is_bug)
                    last_error = str(error)
                    logged_at = time.monotonic()
                self._stop.wait(_RESTART_SECONDS)
