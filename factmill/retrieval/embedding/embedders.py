"""The embedding models that the settings name.

Every command imports this module, so it must not import numpy, ONNX Runtime or httpx until a model is used.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from factmill.cores import usable_cores
from factmill.errors import Unavailable, UsageError
from factmill.retrieval.embedding.lazy_model import LazyModel
from factmill.settings import Settings
from factmill.settings.search import EmbeddingOptions
from factmill.text.passages import Cutting

if TYPE_CHECKING:
    from factmill.retrieval.embedding.encoders import Encoder, Matrix

_API_PREFIX = "api:"
_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 60.0


class EmbeddingModel:
    """Turns passages and queries into unit vectors. It loads on first use, and raises Unavailable while it fails.

    `max_parallel` is how many runs of the model it takes to keep every core busy.
    """

    def __init__(
        self, name: str, cutting: Cutting, load: Callable[[], "Encoder"], prefixes: tuple[str, str], max_parallel: int
    ) -> None:
        self._query_prefix, self._passage_prefix = prefixes
        # Vectors made with another prefix are another model's.
        self.name = f"{name}+{self._passage_prefix.strip()}" if self._passage_prefix else name
        self.cutting = cutting
        self._encoder = LazyModel(load, self._describe_failure, _FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS)
        self._max_parallel = max_parallel
        self._is_in_foreground = False

    @contextmanager
    def in_foreground(self) -> Iterator[None]:
        """Let `embed` use every core meanwhile. Otherwise it leaves the others to queries and to the stages."""
        self._is_in_foreground = True
        try:
            yield
        finally:
            self._is_in_foreground = False

    def embed(self, texts: Sequence[str]) -> bytes:
        """Embed passages. Returns their vectors one after another, as little-endian float32."""
        parallel = self._max_parallel if self._is_in_foreground else 1
        return b"".join(self._embed_passages(texts, parallel, patient=True))

    def embed_now(self, texts: Sequence[str]) -> list[bytes]:
        """Return each passage's vector, for a caller who is waiting."""
        return self._embed_passages(texts, self._max_parallel, patient=False)

    def embed_query(self, text: str) -> "Matrix":
        """Return the vector of a query."""
        vector: Matrix = self._encode([self._query_prefix + text], patient=False)[0]
        return vector

    def cosines(self, query: str, texts: Sequence[str]) -> list[float]:
        """Return the cosine of a query with each text, for a caller who is waiting."""
        prefixed = [self._query_prefix + query, *(self._passage_prefix + text for text in texts)]
        vectors = self._encode_in_parallel(prefixed, self._max_parallel, patient=False)
        return [float(vector @ vectors[0]) for vector in vectors[1:]]

    def _embed_passages(self, texts: Sequence[str], parallel: int, patient: bool) -> list[bytes]:
        prefixed = [self._passage_prefix + text for text in texts]
        return [vector.astype("<f4").tobytes() for vector in self._encode_in_parallel(prefixed, parallel, patient)]

    def _encode_in_parallel(self, texts: Sequence[str], parallel: int, patient: bool) -> list["Matrix"]:
        """Return each text's vector, running the model in up to `parallel` threads."""
        if parallel == 1:
            return list(self._encode(texts, patient))
        with ThreadPoolExecutor(parallel, "factmill-embed") as pool:
            return list(pool.map(lambda text: self._encode([text], patient)[0], texts))

    def _encode(self, texts: Sequence[str], patient: bool) -> "Matrix":
        return self._encoder.run(lambda encoder: encoder(texts, patient))

    def _describe_failure(self, error: Unavailable) -> str:
        return f"the embedding model {self.name} is unavailable: {error}"


def cutting_of(settings: Settings) -> Cutting:
    """Return how the settings say to cut a fact into passages."""
    return Cutting(settings.passages.size, settings.passages.overlap, settings.passages.embedded)


def load_embedders(settings: Settings) -> list[EmbeddingModel]:
    """Return the models that the settings name. This is cheap, since each is fetched and loaded on first use."""
    names = dict.fromkeys(name.strip() for name in settings.embedder.split(","))
    return [_model(name, settings) for name in names if name and name.lower() != "none"]


def _model(name: str, settings: Settings) -> EmbeddingModel:
    embedding = settings.embedding
    if name.startswith(_API_PREFIX) and not embedding.url:
        raise UsageError(f"bad setting embedder: {name} needs embedding.url, the address of the API")
    load = partial(_load_encoder, name, embedding)
    prefixes = embedding.query_prefix, embedding.passage_prefix
    max_parallel = 1 if name.startswith(_API_PREFIX) else max(1, usable_cores() // embedding.threads)
    return EmbeddingModel(name, cutting_of(settings), load, prefixes, max_parallel)


def _load_encoder(name: str, options: EmbeddingOptions) -> "Encoder":
    # These imports are late because a command that embeds nothing needs neither numpy nor httpx.
    if name.startswith(_API_PREFIX):
        from factmill.retrieval.embedding.api import ApiEncoder

        return ApiEncoder(name.removeprefix(_API_PREFIX), options)
    from factmill.retrieval.embedding.encoders import OnnxEncoder

    return OnnxEncoder(name, options.threads)
