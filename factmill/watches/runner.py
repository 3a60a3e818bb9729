"""Keeps the watches answered, by running a monitor and the watch responder side by side."""

import hashlib
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from factmill.cache.freshness import Freshness
from factmill.models.records import Origin
from factmill.models.watches import WatchUpdate
from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import ANSWERS, Topic
from factmill.retrieval.follower import IndexFollower
from factmill.settings import Settings
from factmill.streams.engine import Engine, PartitionRecords, reader_from_now
from factmill.streams.topology import WATCH_RESPONDER, TopicResponder
from factmill.watches.evaluator import Ask, WatchEvaluator
from factmill.watches.monitor import WatchMonitor, WatchThrottle
from factmill.watches.registry import WatchRegistry

_POLL_SECONDS = 0.2


class WatchRunner:
    """Nodes that index the same scopes share the computing."""

    def __init__(
        self, settings: Settings, engine: Engine, follower: IndexFollower, freshness: Freshness, ask: Ask
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._follower = follower
        self._freshness = freshness
        self._ask = ask
        self._followers = ExitStack()

    def close(self) -> None:
        """Stop the threads that `follow` has started."""
        self._followers.close()

    def run(self, stop: threading.Event) -> None:
        """Keep the watches answered until `stop` is set. If the monitor or the responder fails, this raises."""
        ending = threading.Event()
        with closing(WatchRegistry(self._engine)) as registry, ThreadPoolExecutor(2, "factmill-watch") as pool:
            registry.catch_up()
            monitor = WatchMonitor(self._settings, self._engine, self._follower, self._freshness, registry)
            evaluator = WatchEvaluator(self._settings, self._follower, registry, self._ask)
            throttle = WatchThrottle(self._follower, ending)

            def respond(check: Record, origin: Origin) -> list[tuple[Topic, Outgoing]]:
                throttle.rest()
                if not monitor.serves(check.key or b""):
                    return []
                return evaluator.respond(check)

            loops = [
                pool.submit(monitor.run, ending),
                pool.submit(self._responder().run, self._engine, respond, ending),
            ]
            try:
                while not any(loop.done() for loop in loops):
                    if stop.wait(_POLL_SECONDS):
                        break
            finally:
                ending.set()
            for loop in loops:
                loop.result()

    def follow(self, scope: str) -> Generator[WatchUpdate, None, None]:
        """Yield each update of a scope's watches from now on, and keep them answered until the generator is closed."""
        stop = threading.Event()
        pool = self._followers.enter_context(ThreadPoolExecutor(1, "factmill-watches"))
        self._followers.callback(stop.set)

        def updates() -> Generator[Any, None, None]:
            with closing(reader_from_now(self._engine, [ANSWERS])) as reader:
                running = pool.submit(self.run, stop)
                try:
                    yield None
                    while not running.done():
                        for update in watch_updates(reader.poll(_POLL_SECONDS)):
                            if update.scope == scope:
                                yield update
                    running.result()
                finally:
                    stop.set()
                    pool.shutdown()

        # The generator is started here, so that "now" is the time of the call and closing it always stops the thread.
        started = updates()
        next(started)
        return started

    def _responder(self) -> TopicResponder:
        """Each set of scopes has a responder of its own name, so that every set sees every check."""
        scopes = sorted(self._settings.index.scopes)
        if not scopes:
            return WATCH_RESPONDER
        digest = hashlib.sha256("/".join(scopes).encode()).hexdigest()[:12]
        return replace(WATCH_RESPONDER, name=f"{WATCH_RESPONDER.name}-{digest}")


def watch_updates(batches: Iterable[PartitionRecords]) -> Iterator[WatchUpdate]:
    """Yield the watch updates among records of `answers`, which holds the replies to single questions too."""
    for batch in batches:
        for record in batch.records:
            with suppress(ValidationError):
                yield WatchUpdate.model_validate_json(record.value or b"")
