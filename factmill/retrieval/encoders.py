"""Texts to unit vectors: through ONNX Runtime, or an OpenAI-compatible API."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from factmill.errors import Unavailable
from factmill.settings.search import Embedding

log = logging.getLogger(__name__)

Matrix = NDArray[np.float32]
Encoder = Callable[[Sequence[str]], Matrix]

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_ANNOUNCED = "the embedding model %s from Hugging Face, once. FACTMILL_EMBEDDER=none does without."
_MAX_TOKENS = 256
_REFUSED_INPUT = (400, 413, 422)


def unit(vectors: Matrix) -> Matrix:
    scaled: Matrix = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
    return scaled


class OnnxEncoder:
    """Mean-pooled, one text at a time: nothing is padded, and a quantized model's result depends on its batch."""

    def __init__(self, name: str, threads: int) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
        try:
            tokenizer, weights = model_files(name, _ANNOUNCED)
            self._tokenizer = Tokenizer.from_file(tokenizer)
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # These libraries raise bare Exception, among much else.
            raise Unavailable(str(error).strip().partition("\n")[0] or type(error).__name__) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._inputs = [given.name for given in self._session.get_inputs()]

    def __call__(self, texts: Sequence[str]) -> Matrix:
        return unit(np.stack([self._one(text) for text in texts]))

    def _one(self, text: str) -> Matrix:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        try:
            states = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        except Exception as error:
            raise Unavailable(f"it does not run as a text encoder: {error}") from error
        return np.asarray(states.mean(axis=0) if states.ndim == 2 else states, dtype=np.float32)


def model_files(name: str, announced: str) -> tuple[str, str]:
    """The tokenizer and the weights. `announced` is what is logged before a download, with `%s` for the name."""
    folder = Path(name).expanduser()
    if folder.is_dir() or name.startswith((".", "/", "~")):
        weights = [folder / file for file in _WEIGHTS if (folder / file).is_file()]
        if not weights or not (folder / _TOKENIZER).is_file():
            raise FileNotFoundError(f"{folder} must hold {_TOKENIZER} and one of {', '.join(_WEIGHTS)}")
        return str(folder / _TOKENIZER), str(weights[0])
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    cached = [found for file in _WEIGHTS if isinstance(found := try_to_load_from_cache(name, file), str)]
    if cached and isinstance(tokenizer := try_to_load_from_cache(name, _TOKENIZER), str):
        return tokenizer, cached[0]
    log.info("Downloading %s", announced % name)
    tokenizer = hf_hub_download(name, _TOKENIZER)
    for file in _WEIGHTS:
        try:
            return tokenizer, hf_hub_download(name, file)
        except errors.EntryNotFoundError:
            continue
    raise FileNotFoundError(f"it has none of {', '.join(_WEIGHTS)}")


class ApiEncoder:
    def __init__(self, model: str, settings: Embedding) -> None:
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
