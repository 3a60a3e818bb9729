"""The encoder that calls an OpenAI-compatible API."""

import time
from collections.abc import Sequence

import httpx
import numpy as np

from factmill.errors import Unavailable
from factmill.retries import RETRIED_STATUSES, TransientFailure, parse_retry_after, retrying_until
from factmill.retrieval.embedding.encoders import Matrix, unit
from factmill.settings.search import EmbeddingOptions

_BAD_INPUT_STATUSES = (400, 413, 422)
_BAD_ANSWER = "its API did not answer with one vector for each text"
_MAX_TEXTS = 32
"""OpenAI takes 2,048 texts in a request, but servers that people run themselves often take only this many."""
_RETRIES = 1
_RATE_LIMIT_RETRIES = 8
_RETRY_SECONDS = 90
"""Rate limits are mostly by the minute, so this outlasts one."""


class ApiEncoder:
    """Encodes texts with the API's `/embeddings`, many in each request.

    Only a `patient` call is retried. A search does better without its query's vector than to wait for it.
    """

    def __init__(self, model: str, settings: EmbeddingOptions) -> None:
        self._model = model
        self._url = (settings.url or "").rstrip("/").removesuffix("/embeddings") + "/embeddings"
        headers = {"Authorization": f"Bearer {settings.key.get_secret_value()}"} if settings.key else {}
        self._client = httpx.Client(headers=headers, timeout=settings.timeout)
        self._max_texts = _MAX_TEXTS

    def __call__(self, texts: Sequence[str], patient: bool) -> Matrix:
        """Return a unit vector for each text. Raises Unavailable if the API fails.

        Raises ValueError when the API works but refuses one of these texts, so that it cannot hold up the rest.
        """
        remaining = [text or " " for text in texts]
        parts = []
        while remaining:
            count = self._max_texts
            parts.append(self._encode(remaining[:count], patient))
            del remaining[:count]
        return unit(np.concatenate(parts))

    def _encode(self, texts: list[str], patient: bool) -> Matrix:
        response = self._post(texts, patient)
        if response.is_success:
            return _read_vectors(response, len(texts))
        if response.status_code in _BAD_INPUT_STATUSES:
            if len(texts) > 1:
                return self._encode_halves(texts, patient)
            if self._post(["probe"], patient).is_success:
                raise ValueError(f"the embedding API refused the text with status {response.status_code}")
        raise Unavailable(f"its API answered with status {response.status_code}")

    def _encode_halves(self, texts: list[str], patient: bool) -> Matrix:
        half = (len(texts) + 1) // 2
        vectors = np.concatenate([self._encode(texts[:half], patient), self._encode(texts[half:], patient)])
        # No text was at fault, so there were too many.
        self._max_texts = min(self._max_texts, half)
        return vectors

    def _post(self, texts: list[str], patient: bool) -> httpx.Response:
        if not patient:
            return self._post_once(texts)
        retrying = retrying_until(time.monotonic() + _RETRY_SECONDS, _RETRIES, _RATE_LIMIT_RETRIES)
        return retrying(self._post_once, texts)

    def _post_once(self, texts: list[str]) -> httpx.Response:
        try:
            response = self._client.post(self._url, json={"model": self._model, "input": texts})
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TransientFailure(f"its API did not answer ({type(error).__name__})") from None
        status = response.status_code
        if status not in RETRIED_STATUSES:
            return response
        # OpenAI answers 429 for an account that is out of credit too, and no wait cures that.
        if "insufficient_quota" in response.text:
            raise Unavailable("its API says that the account's quota is used up")
        retry_after = parse_retry_after(response.headers.get("retry-after", ""))
        is_rate_limit = status == httpx.codes.TOO_MANY_REQUESTS
        raise TransientFailure(f"its API answered with status {status}", retry_after, is_rate_limit)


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
