"""Texts to unit vectors: through ONNX Runtime, or an OpenAI-compatible API."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from factmill.errors import Unavailable
from factmill.retrieval.embedding.onnx import OnnxModel
from factmill.settings.search import EmbeddingOptions

Matrix = NDArray[np.float32]
Encoder = Callable[[Sequence[str]], Matrix]

_ANNOUNCED = "the embedding model %s from Hugging Face, once. FACTMILL_EMBEDDER=none does without."
_MAX_TOKENS = 256
_REFUSED_INPUT = (400, 413, 422)


def unit(vectors: Matrix) -> Matrix:
    scaled: Matrix = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
    return scaled


class OnnxEncoder:
    """The mean of the tokens' vectors, unless the model pools them itself."""

    def __init__(self, name: str, threads: int) -> None:
        self._model = OnnxModel(name, threads, _MAX_TOKENS, _ANNOUNCED)

    def __call__(self, texts: Sequence[str]) -> Matrix:
        return unit(np.stack([self._one(text) for text in texts]))

    def _one(self, text: str) -> Matrix:
        states = self._model.run(text)
        return np.asarray(states.mean(axis=0) if states.ndim == 2 else states, dtype=np.float32)


class ApiEncoder:
    def __init__(self, model: str, settings: EmbeddingOptions) -> None:
        import httpx

        self._model = model
        self._url = (settings.url or "").rstrip("/").removesuffix("/embeddings") + "/embeddings"
        headers = {"Authorization": f"Bearer {settings.key.get_secret_value()}"} if settings.key else {}
        self._client = httpx.Client(headers=headers, timeout=settings.timeout)

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """Raises ValueError when the API works but refuses these texts, so that they cannot hold up the rest."""
        import httpx

        try:
            response = self._client.post(self._url, json={"model": self._model, "input": [t or " " for t in texts]})
            if response.status_code in _REFUSED_INPUT:
                probe = self._client.post(self._url, json={"model": self._model, "input": ["probe"]})
                if probe.is_success:
                    raise ValueError(f"the embedding API refused the text with status {response.status_code}")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(f"its API did not answer ({type(error).__name__})") from None
        if not response.is_success:
            raise Unavailable(f"its API answered with status {response.status_code}")
        try:
            rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
            vectors = np.array([row["embedding"] for row in rows], dtype=np.float32)
        except (ValueError, KeyError, TypeError, AttributeError):
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise Unavailable("its API did not answer with one vector for each text")
        return unit(vectors)
