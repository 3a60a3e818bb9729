"""A tokenizer with its ONNX model, from a folder or from Hugging Face."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from factmill.errors import Unavailable

log = logging.getLogger(__name__)

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"


class OnnxModel:
    """One input at a time: nothing is padded, and a quantized model's result depends on its batch.

    `announced` is logged before a download, with `%s` for the name. Raises Unavailable.
    """

    def __init__(self, name: str, threads: int, max_tokens: int, announced: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
        try:
            tokenizer, weights = _files(name, announced)
            self._tokenizer = Tokenizer.from_file(tokenizer)
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # These libraries raise bare Exception, among much else.
            raise Unavailable(_first_line(error)) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)
        self._inputs = [given.name for given in self._session.get_inputs()]

    def run(self, text: str, second: str | None = None) -> NDArray[Any]:
        """The first output, for a text or a pair of them."""
        try:
            tokens = self._tokenizer.encode(text, second)
            given = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            inputs = {name: np.array([given[name]], dtype=np.int64) for name in self._inputs}
            return np.asarray(self._session.run(None, inputs)[0][0])
        except Exception as error:
            raise Unavailable(f"it does not run on text: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _files(name: str, announced: str) -> tuple[str, str]:
    """The tokenizer and the weights."""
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
