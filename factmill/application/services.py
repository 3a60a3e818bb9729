"""Builds each service on first use, from the services that it needs, and closes them in the reverse order.

This is the one place where the application imports late. A command thus loads only the libraries that it uses:
`ingest` needs no index, and an embedded store needs no Kafka client.

Where only some of a service's calls need another service, it gets a function that returns that one. Its other calls
then work without it, even if the broker is down or the other's settings are wrong.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from factmill.application.arguments import checked_scope
from factmill.application.pipeline import PipelineService
from factmill.processors.topics import ENRICHED, KNOWLEDGE, Topic
from factmill.retrieval.embedding.embedders import EmbeddingModel, load_embedders
from factmill.settings import Settings
from factmill.streams.engine import Engine
from factmill.streams.topology import Topology, build_topology
from factmill.telemetry import tracing

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from factmill.answers.answerer import Answerer
    from factmill.answers.sessions import Sessions
    from factmill.application.aggregates import AggregateService
    from factmill.application.answers import AnswerService
    from factmill.application.applying import ApplyService
    from factmill.application.cached import ResultCache
    from factmill.application.dead_letters import DeadLetterService
    from factmill.application.dependencies import DependencyService
    from factmill.application.entities import EntityService
    from factmill.application.erasure import ErasureService
    from factmill.application.exports import ExportService
    from factmill.application.feedback import FeedbackService
    from factmill.application.ingestion import IngestService
    from factmill.application.input_replay import InputReplay
    from factmill.application.key_lookup import KeyLookup
    from factmill.application.requests import SearchRequests
    from factmill.application.search import SearchService
    from factmill.application.sync import SyncService
    from factmill.cache.freshness import Freshness
    from factmill.cache.tiers import Tiers
    from factmill.retrieval.context.profiles import Profiles
    from factmill.retrieval.follower import IndexFollower
    from factmill.retrieval.learning.rankers import Rankers
    from factmill.retrieval.learning.trainer import Trainer
    from factmill.retrieval.searcher import Searcher
    from factmill.watches.runner import WatchRunner
    from factmill.watches.service import WatchService

log = logging.getLogger(__name__)

_QUIET_SECONDS = 2
"""A caller is told why it waits once the index has taken this long to catch up."""


class _Closable(Protocol):
    def close(self) -> None: ...


ServiceT = TypeVar("ServiceT")
ClosableT = TypeVar("ClosableT", bound=_Closable)


class _service(Generic[ServiceT]):
    """Like `functools.cached_property`, but only one thread builds the value, and `Services.close` forgets it."""

    def __init__(self, build: Callable[[Services], ServiceT]) -> None:
        self._build = build

    def __get__(self, services: Services, owner: Any = None) -> ServiceT:
        name = self._build.__name__
        built: dict[str, ServiceT] = vars(services)
        with services._lock:
            if name not in built:
                built[name] = self._build(services)
            return built[name]


class _index_service(_service[ServiceT]):
    """A service that reads the index. It is built only once the index has caught up with the topics."""

    def __get__(self, services: Services, owner: Any = None) -> ServiceT:
        # The wait may be long, so it must not hold the lock that other services are built under.
        services.wait_for_index()
        return super().__get__(services, owner)


class Services:
    """The parts of one Mill. It is safe to share between threads, and opens them again if it is used after `close`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lock = threading.RLock()
        self._opened = ExitStack()
        self._opened.enter_context(tracing.exporting(settings.traces))

    def close(self) -> None:
        """Forget all the services at once, so that no thread builds a new one on one that is about to close."""
        with self._lock:
            opened = self._opened.pop_all()
            for name, member in vars(Services).items():
                if isinstance(member, _service):
                    vars(self).pop(name, None)
        opened.close()

    def scope(self, named: str | None) -> str:
        """Return the scope that a caller named, or else the one in the settings. Raises UsageError."""
        return checked_scope(self.settings, named)

    def _own(self, resource: ClosableT) -> ClosableT:
        return self._opened.enter_context(closing(resource))

    @_service
    def models(self) -> list[EmbeddingModel]:
        """The stages and the queries share the models, so that each is loaded once."""
        return load_embedders(self.settings)

    @_service
    def topology(self) -> Topology:
        return build_topology(self.settings, self.models)

    @_service
    def engine(self) -> Engine:
        """The first use after an upgrade, or after an `apply` that was cut short, derives what is missing."""
        self.engine_as_found.resume_sweeps()
        return self.engine_as_found

    @_service
    def engine_as_found(self) -> Engine:
        return self._own(self._open_engine(any_rules=False))

    def _open_engine(self, any_rules: bool) -> Engine:
        if self.settings.broker:
            from factmill.streams.kafka.engine import KafkaEngine

            return KafkaEngine(self.settings, self.topology, any_rules)

        from factmill.streams.embedded.engine import EmbeddedEngine

        return EmbeddedEngine(self.settings.data, self.topology, any_rules)

    @_service
    def applying(self) -> ApplyService:
        from factmill.application.applying import ApplyService

        return ApplyService(self.settings, self.topology, lambda: self._open_engine(any_rules=True))

    @_service
    def pipeline(self) -> PipelineService:
        return PipelineService(
            self.settings, self.engine_as_found, self.topology, self.models, lambda: vars(self).get("follower")
        )

    @_service
    def ingestion(self) -> IngestService:
        from factmill.application.ingestion import IngestService

        return IngestService(self.settings, lambda: self.engine, lambda: self.pipeline.wait_for_input())  # noqa: PLW0108

    @_service
    def sync(self) -> SyncService:
        from factmill.application.sync import SyncService

        return SyncService(self.settings, self.engine, self.ingestion)

    @_service
    def dead_letters(self) -> DeadLetterService:
        from factmill.application.dead_letters import DeadLetterService

        def open_inputs() -> InputReplay:
            from factmill.application.input_replay import InputReplay

            return InputReplay(self.settings)

        return DeadLetterService(self.settings, self.engine, self.topology, open_inputs)

    @_service
    def erasure(self) -> ErasureService:
        from factmill.application.erasure import ErasureService

        def catch_up_node() -> None:
            self.follower.catch_up()
            self.tiers.sweeper.settle()

        return ErasureService(self.settings, lambda: self.engine, self.sessions, catch_up_node)

    @_service
    def exports(self) -> ExportService:
        from factmill.application.exports import ExportService

        return ExportService(self.settings, self.engine, self.topology)

    @_service
    def dependencies(self) -> DependencyService:
        from factmill.application.dependencies import DependencyService

        return DependencyService(self.settings, lambda: self.engine, lambda: self.exports)

    @_service
    def enriched_lookup(self) -> KeyLookup:
        return self._lookup_of(ENRICHED)

    def _lookup_of(self, topic: Topic) -> KeyLookup:
        from factmill.application.key_lookup import KeyLookup

        return self._own(KeyLookup(self.settings, self.engine, self.follower, topic))

    @_service
    def follower(self) -> IndexFollower:
        """The index follows the topics from its first use until `close`. It may not have caught up yet."""
        from factmill.application.node_copies import shred_beside_index
        from factmill.retrieval.follower import IndexFollower

        return self._own(IndexFollower(self.settings, self.engine, partial(shred_beside_index, self.settings)))

    def wait_for_index(self) -> None:
        """Open the index, and wait until it has caught up for the first time."""
        follower = self.follower
        if follower.has_caught_up:
            return
        try:
            follower.catch_up(_QUIET_SECONDS)
        except TimeoutError:
            log.info("Bringing the search index up to date. It is saved, so this is not done twice.")
            follower.catch_up()

    @_service
    def searcher(self) -> Searcher:
        from factmill.retrieval.searcher import Searcher
        from factmill.retrieval.synonyms import Synonyms

        synonyms = Synonyms(self.settings.search.synonyms)
        return self._own(Searcher(self.follower, self.models, synonyms))

    def open_index(self) -> None:
        """Start to follow the topics, without waiting. Raises now if the folder, the broker or the synonyms are bad."""
        _ = self.searcher

    @_service
    def profiles(self) -> Profiles:
        from factmill.retrieval.context.profiles import Profiles

        return Profiles(self.settings.profiles)

    @_service
    def requests(self) -> SearchRequests:
        from factmill.application.requests import SearchRequests

        return SearchRequests(self.settings)

    @_index_service
    def search(self) -> SearchService:
        from factmill.application.search import SearchService
        from factmill.retrieval.embedding.reranker import CrossEncoder

        reranker = None
        if self.settings.reranker.model:
            reranker = CrossEncoder(self.settings.reranker, self.settings.embedding.threads)
        return SearchService(
            self.settings, self.searcher, lambda: self.profiles, self._rankers_in_use(), reranker, self.cache
        )

    @_index_service
    def aggregates(self) -> AggregateService:
        from factmill.application.aggregates import AggregateService

        return AggregateService(self.follower)

    @_index_service
    def entities(self) -> EntityService:
        from factmill.application.entities import EntityService

        return EntityService(self.settings, self.follower, self._lookup_of(KNOWLEDGE), self.models)

    @_service
    def answerer(self) -> Answerer:
        from factmill.answers.answerer import Answerer

        return self._own(Answerer(self.settings, self.profiles, self.sessions))

    @_index_service
    def answers(self) -> AnswerService:
        from factmill.application.answers import AnswerService

        return AnswerService(self.settings, self.answerer, self.follower, self.requests, self.search, self.cache)

    def sessions(self, scope: str | None) -> Sessions:
        """Return a scope's sessions. They open the index only when they have turns to check against it."""
        from factmill.answers.sessions import Sessions

        checked = self.scope(scope)

        def supported_facts(refs: Sequence[str]) -> dict[str, str]:
            return self.entities.supported_facts(refs, checked)

        return Sessions(self.settings.data, checked, supported_facts)

    @_index_service
    def freshness(self) -> Freshness:
        from factmill.answers.recorded import EntryCheck
        from factmill.cache.freshness import Freshness

        return Freshness(self.follower, EntryCheck(self.settings))

    @_index_service
    def tiers(self) -> Tiers:
        from factmill.cache.tiers import Tiers

        return self._own(Tiers(self.settings, self.engine, self.follower, self.freshness))

    @_service
    def cache(self) -> ResultCache:
        from factmill.application.cached import ResultCache

        return ResultCache(self.settings, self.engine, self.follower, self._rankers_in_use(), lambda: self.tiers)

    @_service
    def watches(self) -> WatchService:
        from factmill.watches.service import WatchService

        return WatchService(self.settings, self.engine, lambda: self.answerer)

    @_index_service
    def watch_runner(self) -> WatchRunner:
        from factmill.watches.runner import WatchRunner

        ask = self.answers.ask_recorded
        return self._own(WatchRunner(self.settings, self.engine, self.follower, self.freshness, ask))

    @_service
    def rankers(self) -> Rankers:
        from factmill.retrieval.learning.rankers import Rankers

        return self._own(Rankers(self.engine))

    def _rankers_in_use(self) -> Rankers | None:
        return self.rankers if self.settings.learning.enabled else None

    @_service
    def trainer(self) -> Trainer:
        from factmill.retrieval.learning.trainer import Trainer

        return self._own(Trainer(self.engine, self.rankers, self.settings.learning))

    @_service
    def feedback(self) -> FeedbackService:
        from factmill.application.feedback import FeedbackService

        return FeedbackService(self.settings, self.engine, self.trainer, self.requests, lambda: self.search)

    @_service
    def metrics(self) -> CollectorRegistry:
        """The registry holds the process's metrics and the store's."""
        from factmill.application.metrics import StoreCollector, registry_with

        store = StoreCollector(self.engine, self.pipeline, self.follower, self.settings.data, lambda: self.trainer)
        return registry_with(self._own(store))
