"""The encoder that calls an OpenAI-compatible API."""

from collections.abc import Sequence

import httpx
import numpy as np

from factmill.errors import Unavailable
from factmill.retrieval.embedding.encoders import Matrix, unit
from factmill.settings.search import EmbeddingOptions

_BAD_INPUT_STATUSES = (400, 413, 422)
_BAD_ANSWER = "its API did not answer with one vector for each text"


class ApiEncoder:
    """Encodes texts with one request to the API's `/embeddings`."""

    def __init__(self, model: str, settings: EmbeddingOptions) -> None:
        self._model = model
        self._url = (settings.url or "").rstrip("/").removesuffix("/embeddings") + "/embeddings"
        headers = {"Authorization": f"Bearer {settings.key.get_secret_value()}"} if settings.key else {}
        self._client = httpx.Client(headers=headers, timeout=settings.timeout)

    def __call__(self, texts: Sequence[str]) -> Matrix:
        """Return a unit vector for each text. Raises Unavailable if the API fails.

        Raises ValueError when the API works but refuses these texts, so that they cannot hold up the rest.
        """
        response = self._post([text or " " for text in texts])
        if response.status_code in _BAD_INPUT_STATUSES and self._post(["probe"]).is_success:
            raise ValueError(f"the embedding API refused the text with status {response.status_code}")
        if not response.is_success:
            raise Unavailable(f"its API answered with status {response.status_code}")
        return unit(_read_vectors(response, len(texts)))

    def _post(self, texts: list[str]) -> httpx.Response:
        try:
            return self._client.post(self._url, json={"model": self._model, "input": texts})
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(f"its API did not answer ({type(error).__name__})") from None


def _read_vectors(response: httpx.Response, count: int) -> Matrix:
    try:
        rows = sorted(response.json()["data"], key=lambda row: row.get("index", 0))
        vectors = np.array([row["embedding"] for row in rows], dtype=np.float32)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unavailable(_BAD_ANSWER) from None
    has_a_row_each = vectors.ndim == 2 and len(vectors) == count and vectors.size > 0
    if not has_a_row_each or not np.isfinite(vectors).all():
        raise Unavailable(_BAD_ANSWER)
    return vectors
