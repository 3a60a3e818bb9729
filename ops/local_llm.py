"""A real, very small language model behind llama.cpp's server on loopback, for tests and for trying things out.

python -m ops.local_llm [--port 8081]

Uses `llama-server` from the PATH, or fetches it from conda-forge with micromamba. The model is SmolLM2-135M-Instruct.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx
import numpy as np
from huggingface_hub import hf_hub_download

from ops.local_kafka import TOOLS, free_port

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 2048
# GGUF's setter for each entry of the model's config.json.
_SHAPE = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "layer_norm_rms_eps": "rms_norm_eps",
    "rope_freq_base": "rope_theta",
    "bos_token_id": "bos_token_id",
    "eos_token_id": "eos_token_id",
}
_ROTATED = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}


def server_program() -> str:
    fetched = TOOLS / "llama" / "bin" / "llama-server"
    if found := shutil.which("llama-server") or shutil.which(fetched):
        return str(found)
    if not shutil.which("micromamba"):
        raise SystemExit("A local model needs llama.cpp's llama-server, or micromamba to fetch it; install either.")
    print("Fetching llama.cpp from conda-forge ...", file=sys.stderr)
    create = ["micromamba", "create", "-y", "-q", "-p", str(TOOLS / "llama"), "-c", "conda-forge", "llama.cpp=*=cpu*"]
    subprocess.run(create, check=True, stdout=sys.stderr)
    return str(fetched)


def model_file() -> Path:
    """The publisher's weights as GGUF, converted on first use. llama.cpp's own converter would need PyTorch."""
    path = TOOLS / "smollm2-135m-instruct.gguf"
    if not path.exists():
        print(f"Fetching {MODEL} (270 MB) ...", file=sys.stderr)
        TOOLS.mkdir(exist_ok=True)
        _convert(partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


def _fetch_json(name: str) -> dict:
    return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())


def _convert(path: Path) -> None:
    config, writer = _fetch_json("config.json"), gguf.GGUFWriter(path, "llama")
    for setter, entry in _SHAPE.items():
        getattr(writer, f"add_{setter}")(config[entry])
    _add_vocabulary(writer)
    renamed = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _tensors(Path(hf_hub_download(MODEL, "model.safetensors"))):
        if heads := _ROTATED.get(name.split(".")[-2]):
            # Transformers keeps the two halves of each head's rotary pairs apart, and llama.cpp interleaves them.
            order = np.arange(len(weights)).reshape(config[heads], 2, -1).transpose(0, 2, 1).ravel()
            weights = weights[order]
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(renamed.get_name(name, [".weight"]), gguf.quants.quantize(weights, kind), raw_dtype=kind)
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()


def _add_vocabulary(writer: gguf.GGUFWriter) -> None:
    tokenizer = _fetch_json("tokenizer.json")
    tokens = [token for token, _ in sorted(tokenizer["model"]["vocab"].items(), key=lambda entry: entry[1])]
    control = {added["content"] for added in tokenizer["added_tokens"] if added["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [" ".join(pair) if isinstance(pair, list) else pair for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)
    writer.add_chat_template(_fetch_json("tokenizer_config.json")["chat_template"])


def _tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """A safetensors file is the length of a JSON index, the index, and the data: here in bfloat16."""
    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
        for name, entry in index.items():
            if name != "__metadata__":
                start, end = entry["data_offsets"]
                file.seek(data_start + start)
                raw = np.frombuffer(file.read(end - start), np.uint8)
                yield name, gguf.quants.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(entry["shape"])


@contextmanager
def serving(port: int | None = None) -> Iterator[str]:
    """The endpoint's address, once the model is loaded."""
    port, log_path = port or free_port(), TOOLS / "llama.log"
    options = {
        "--host": "127.0.0.1",
        "--port": port,
        "--ctx-size": WINDOW,
        "--parallel": 1,
        "--threads": 1,
        "--seed": 1,
    }
    command = [
        server_program(),
        "--model",
        str(model_file()),
        *(str(part) for pair in options.items() for part in pair),
    ]
    with log_path.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while not _is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"llama-server did not start; see {log_path}.")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8081)
    with suppress(KeyboardInterrupt), serving(parser.parse_args().port) as url:
        print(f"Ctrl-C stops it.\nexport FACTMILL_LLM_URL={url} FACTMILL_LLM_WINDOW={WINDOW}", flush=True)
        while True:
            time.sleep(60)


if __name__ == "__main__":
    main()
