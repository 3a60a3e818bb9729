from tokenizers import Tokenizer, models, pre_tokenizers

from factmill.testing import Harness, issue
from tests.serving import client_of

ISSUES = [issue("A-1", "Disk full"), issue("A-2", "Disk full again today, and here is the workaround for it")]


def field(number, value):
    """Protocol buffers, as far as a model of one node needs them."""

    def varint(n):
        if n < 128:
            return bytes([n])
        return bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def write_model(folder):
    """A cross-encoder in ONNX whose score is the highest token id, so that it likes the word `workaround`."""
    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "workaround": 1}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    int64 = field(2, field(1, field(1, 7)))
    node = field(1, "input_ids") + field(2, "logits") + field(4, "ReduceMax")
    graph = (
        field(1, node)
        + field(2, "g")
        + field(11, field(1, "input_ids") + int64)
        + field(12, field(1, "logits") + int64)
    )
    (folder / "model.onnx").write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 13)))


def found_with(**settings):
    with Harness(**settings) as harness:
        harness.send(*ISSUES)
        found = harness.mill.search("disk full")
    return [hit.provenance.artifact_id for hit in found.results], "reranker" in found.degraded


def test_a_cross_encoder_reorders_the_best_hits(tmp_path):
    write_model(tmp_path)

    assert found_with(reranker={"model": str(tmp_path), "weight": 0.8}) == (["A-2", "A-1"], False)


def test_a_streamed_search_is_reranked_too(tmp_path):
    write_model(tmp_path)

    with Harness(reranker={"model": str(tmp_path), "weight": 0.8}) as harness:
        harness.send(*ISSUES)
        streamed = client_of(harness.mill).post("/v1/search", json={"query": "disk full", "stream": True})

    assert [hit["provenance"]["artifact_id"] for hit in streamed.json()["results"]] == ["A-2", "A-1"]


def test_search_goes_on_without_a_reranker_that_cannot_be_loaded(tmp_path):
    assert found_with(reranker={"model": str(tmp_path / "missing")}) == (["A-1", "A-2"], True)
