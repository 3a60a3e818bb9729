"""What an encoder is, and the one that runs a local model through ONNX Runtime."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from factmill.retrieval.embedding.onnx import OnnxModel

Matrix = NDArray[np.float32]
Encoder = Callable[[Sequence[str], bool], Matrix]
"""Turns texts into unit vectors, a row for each. The flag says whether it may wait for a service that is busy."""

_DOWNLOAD_NOTICE = "the embedding model %s from Hugging Face, once. FACTMILL_EMBEDDER=none does without."
_MAX_TOKENS = 256


def unit(vectors: Matrix) -> Matrix:
    """Scale a vector, or each row of a matrix, to length 1. A zero vector stays as it is."""
    scaled: Matrix = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
    return scaled


class OnnxEncoder:
    """Encodes a text as the mean of its tokens' vectors, unless the model pools them itself."""

    def __init__(self, name: str, threads: int) -> None:
        self._model = OnnxModel(name, threads, _MAX_TOKENS, _DOWNLOAD_NOTICE)

    def __call__(self, texts: Sequence[str], patient: bool) -> Matrix:
        return unit(np.stack([self._encode(text) for text in texts]))

    def _encode(self, text: str) -> Matrix:
        states = self._model.run(text)
        if states.ndim == 2:
            states = states.mean(axis=0)
        return np.asarray(states, dtype=np.float32)
