"""The embedding models that the settings name."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from factmill.errors import Unavailable, UsageError
from factmill.settings import Settings
from factmill.text.passages import Cutting

if TYPE_CHECKING:
    from factmill.retrieval.embedding.encoders import Encoder, Matrix

_API = "api:"
_FIRST_REST = 0.5
_LONGEST_REST = 60.0


class EmbeddingModel:
    """Loads on first use. After a failure it refuses at once for a while, so that searches do not queue on it."""

    def __init__(self, name: str, cutting: Cutting, load: Callable[[], "Encoder"], prefixes: tuple[str, str]) -> None:
        self._query_prefix, self._passage_prefix = prefixes
        # Vectors made with another prefix are another model's.
        self.name = f"{name}+{self._passage_prefix.strip()}" if self._passage_prefix else name
        self.cutting = cutting
        self._load = load
        self._loading = threading.Lock()
        self._encoder: Encoder | None = None
        self._failure = ""
        self._rest = self._rests_until = 0.0

    def embed(self, texts: Sequence[str]) -> bytes:
        return self._encode([self._passage_prefix + text for text in texts]).astype("<f4").tobytes()

    def embed_query(self, text: str) -> "Matrix":
        vector: Matrix = self._encode([self._query_prefix + text])[0]
        return vector

    def _encode(self, texts: Sequence[str]) -> "Matrix":
        if time.monotonic() < self._rests_until:
            raise Unavailable(self._failure)
        try:
            with self._loading:
                encoder = self._encoder = self._encoder or self._load()
            vectors = encoder(texts)
        except Unavailable as error:
            self._failure = f"the embedding model {self.name} is unavailable: {error}"
            self._rest = min(_LONGEST_REST, self._rest * 2 or _FIRST_REST)
            self._rests_until = time.monotonic() + self._rest
            raise Unavailable(self._failure) from error
        self._rest = 0.0
        return vectors


def cutting_of(settings: Settings) -> Cutting:
    return Cutting(settings.passages.size, settings.passages.overlap, settings.passages.embedded)


def load_embedders(settings: Settings) -> list[EmbeddingModel]:
    """Cheap: a model is fetched and loaded on first use."""
    names = dict.fromkeys(name.strip() for name in settings.embedder.split(","))
    return [_model(name, settings) for name in names if name and name.lower() != "none"]


def _model(name: str, settings: Settings) -> EmbeddingModel:
    embedding = settings.embedding
    if name.startswith(_API) and not embedding.url:
        raise UsageError(f"bad setting embedder: {name} needs embedding.url, the address of the API")

    def load() -> "Encoder":
        from factmill.retrieval.embedding.encoders import ApiEncoder, OnnxEncoder

        if name.startswith(_API):
            return ApiEncoder(name.removeprefix(_API), embedding)
        return OnnxEncoder(name, embedding.threads)

    return EmbeddingModel(name, cutting_of(settings), load, (embedding.query_prefix, embedding.passage_prefix))
