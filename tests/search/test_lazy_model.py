"""Loading a model on first use, and backing off while it fails."""

import sys
from types import SimpleNamespace

import pytest

from factmill.errors import Unavailable
from factmill.retrieval.embedding.lazy_model import LazyModel
from factmill.testing import Harness
from tests.search.reading import ids, note


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("factmill.retrieval.embedding.lazy_model.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def attempts_while_down(model, clock, seconds):
    """Call the model once a second while it fails. Returns the times at which it was really tried."""
    attempts = []

    def fail(loaded):
        attempts.append(clock.now)
        raise Unavailable("it is down")

    for _ in range(seconds):
        with pytest.raises(Unavailable, match="it is down"):
            model.run(fail)
        clock.now += 1
    return attempts


def test_a_model_is_loaded_on_first_use_and_only_once():
    loads = []

    def load():
        loads.append("model")
        return "model"

    model = LazyModel(load, str, first_backoff=1, max_backoff=4)
    assert loads == []

    assert [model.run(str.upper), model.run(str.title)] == ["MODEL", "Model"]
    assert loads == ["model"]


def test_the_backoff_doubles_up_to_its_limit_and_a_success_resets_it(clock):
    model = LazyModel(lambda: "model", str, first_backoff=1, max_backoff=4)

    assert attempts_while_down(model, clock, seconds=15) == [0, 1, 3, 7, 11]
    assert model.run(str.upper) == "MODEL"
    assert attempts_while_down(model, clock, seconds=4) == [15, 16, 18]


def test_without_onnx_runtime_search_goes_on_by_keyword(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with Harness(embedder="./model") as harness:
        harness.send(note("a", "disk full"))

        assert (harness.mill.embed(), ids(harness, "disk")) == (0, ["a"])
    assert "ONNX Runtime cannot be loaded" in caplog.text
