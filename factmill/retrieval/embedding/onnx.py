"""A tokenizer with its ONNX model, from a folder or from Hugging Face.

Every search imports this module, but only one with a local model needs ONNX Runtime, the tokenizers or the hub's
client. So those are imported when a model is loaded.
"""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from factmill.errors import Unavailable

log = logging.getLogger(__name__)

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_LOG_ERRORS_ONLY = 3


class OnnxModel:
    """Runs a model on one input at a time: nothing is padded, and a quantized model's result depends on its batch.

    `download_notice` is logged before a download, with `%s` for the name. Loading and running raise Unavailable.
    """

    def __init__(self, name: str, threads: int, max_tokens: int, download_notice: str) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            # It has no release for an Intel Mac with Python 3.14 or later.
            raise Unavailable(f"ONNX Runtime cannot be loaded: {error}") from error
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_ERRORS_ONLY
        try:
            tokenizer, weights = _files(name, download_notice)
            self._tokenizer = Tokenizer.from_file(tokenizer)
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # These libraries raise bare Exception, among much else.
            raise Unavailable(_first_line(error)) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)
        self._inputs = [given.name for given in self._session.get_inputs()]

    def run(self, text: str, second: str | None = None) -> NDArray[Any]:
        """Return the model's first output for a text, or for a pair of texts."""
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


def _files(name: str, download_notice: str) -> tuple[str, str]:
    """Return the paths of the tokenizer and the weights."""
    folder = Path(name).expanduser()
    if folder.is_dir() or name.startswith((".", "/", "~")):
        return _files_in_folder(folder)
    with suppress(OSError):
        return _files_in_folder(_downloaded_folder(name))
    return _download(name, download_notice)


def _files_in_folder(folder: Path) -> tuple[str, str]:
    weights = [folder / file for file in _WEIGHTS if (folder / file).is_file()]
    if not weights or not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(f"{folder} must hold {_TOKENIZER} and one of {', '.join(_WEIGHTS)}")
    return str(folder / _TOKENIZER), str(weights[0])


def _downloaded_folder(name: str) -> Path:
    """Find a model in the hub's cache by its documented layout. Importing the hub's client is a tenth of an `ask`."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    return repository / "snapshots" / (repository / "refs" / "main").read_text()


def _download(name: str, download_notice: str) -> tuple[str, str]:
    from huggingface_hub import errors, hf_hub_download

    log.info("Downloading %s", download_notice % name)
    tokenizer = hf_hub_download(name, _TOKENIZER)
    for file in _WEIGHTS:
        try:
            return tokenizer, hf_hub_download(name, file)
        except errors.EntryNotFoundError:
            continue
    raise FileNotFoundError(f"it has none of {', '.join(_WEIGHTS)}")
