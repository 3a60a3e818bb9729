"""What every part of the application object shares: its settings and its engine."""

import threading
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self

from factmill.errors import UsageError
from factmill.models.fields import check_name
from factmill.retrieval.embedding.embedders import EmbeddingModel, load_embedders
from factmill.settings import Settings
from factmill.streams.engine import Engine
from factmill.streams.topology import Topology, build_topology


class Store:
    """What a part opens, it pushes on `_owned`, which is closed before the engine."""

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        if settings is not None and overrides:
            raise UsageError("give either a Settings object or keyword settings, not both")
        self.settings = settings or Settings(**overrides)
        self._opening = threading.Lock()
        self._opened: Engine | None = None
        self._owned = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop its threads, and release its files and connections. A `with` block does this too."""
        self._owned.close()
        with self._opening:
            engine, self._opened = self._opened, None
        if engine:
            engine.close()

    def wait(self, timeout: float | None = None) -> None:
        """Return once everything sent before the call, by any producer, has been processed."""
        self._engine.wait(timeout)

    @cached_property
    def _models(self) -> list[EmbeddingModel]:
        return load_embedders(self.settings)

    @cached_property
    def _topology(self) -> Topology:
        """Shares its models with the queries, so that each is loaded once."""
        return build_topology(self.settings, self._models)

    @property
    def _engine(self) -> Engine:
        """Opened on first use. The engines are imported late, so that neither pays for the other."""
        with self._opening:
            if self._opened is None:
                if self.settings.broker:
                    from factmill.streams.kafka.engine import KafkaEngine

                    self._opened = KafkaEngine(self.settings, self._topology)
                else:
                    from factmill.streams.embedded.engine import EmbeddedEngine

                    self._opened = EmbeddedEngine(self.settings.data, self._topology)
            return self._opened

    def _scope(self, scope: str | None) -> str:
        try:
            return self.settings.scope if scope is None else check_name(scope)
        except ValueError as error:
            raise UsageError(f"scope: {error}") from None
