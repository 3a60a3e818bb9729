"""embed: each fact's vectors, computed once."""

from collections.abc import Sequence
from typing import Protocol

from factmill.processors.step import Record, Step


class Embedder(Protocol):
    @property
    def name(self) -> str: ...


class Embed:
    batch_size = 32

    def __init__(self, embedders: Sequence[Embedder]) -> None:
        self.edition = ",".join(embedder.name for embedder in embedders)

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        raise NotImplementedError
