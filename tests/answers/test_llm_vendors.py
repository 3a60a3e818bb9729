"""Real services' models work with no setting but their address."""

import pytest

from factmill import Settings, synthesize
from factmill.testing import Harness, issue
from factmill.text.tokens import count_tokens
from tests.fakes import llm_vendors
from tests.fakes.llm_vendors import Ollama

QUESTION = "How many connections does the payment pool have?"
FACT = "The payment pool has 64 connections."
GOOD = "There are 64 connections in the payment pool [1]."
MISLED = "The payment pool is watched by the night shift [1]."
LONG_CONTEXTS = [f"{FACT} {'The payment pool is watched by the night shift. ' * 400}{n}." for n in range(5)]


def ask(llm, reply, contexts=(FACT,), settings=None, **options):
    llm.replies = [reply]
    return synthesize(QUESTION, contexts, settings=Settings.alone(llm={"url": llm.url} | (settings or {})), **options)


def assert_written_by_the_model(answer):
    assert answer.answer.startswith(GOOD) and "llm" not in answer.degraded, answer.metadata.warnings


@pytest.mark.parametrize(
    ("vendor", "sent"),
    [
        (llm_vendors.openai_reasoning_model, {"max_completion_tokens"}),
        (llm_vendors.anthropic_with_one_sampler, {"max_tokens", "temperature"}),
        (llm_vendors.anthropic_with_no_sampler, {"max_tokens"}),
    ],
)
def test_what_a_model_refuses_is_left_out_from_then_on(llm, vendor, sent):
    llm.replies = [vendor(GOOD)]
    with Harness(llm={"url": llm.url, "model": "new", "retries": 0}, cache={"enabled": False}) as harness:
        harness.send(issue("OPS-1", "Pool size", FACT))
        assert_written_by_the_model(harness.mill.ask(QUESTION))
        llm.requests.clear()
        assert_written_by_the_model(harness.mill.ask(QUESTION))

    [request] = llm.requests
    assert request.keys() & {"max_tokens", "max_completion_tokens", "temperature", "top_p"} == sent


def test_of_two_samplers_the_one_that_was_asked_for_stays(llm):
    assert_written_by_the_model(ask(llm, llm_vendors.anthropic_with_one_sampler(GOOD), top_p=0.5))

    assert llm.requests[-1]["top_p"] == 0.5 and "temperature" not in llm.requests[-1]


def test_a_refusal_that_leaving_out_does_not_cure_ends(llm):
    complaint = {"error": {"message": "temperature, top_p and max_completion_tokens are all wrong"}}

    answer = ask(llm, lambda handler: handler.reply(400, complaint))

    assert answer.degraded == ["llm"] and len(llm.requests) <= 5


def test_the_room_for_reasoning_does_not_lengthen_the_answer(llm):
    facts = [f"The payment pool has {number} connections in zone {number}." for number in range(100, 130)]
    written = " ".join(f"{fact[:-1]} [1]." for fact in facts)

    answer = ask(llm, llm_vendors.openai_reasoning_model(written), contexts=[" ".join(facts)], max_tokens=60)

    assert answer.degraded == [] and 0 < count_tokens(answer.answer.partition("\n")[0]) <= 60


def test_a_local_model_that_thinks_is_given_room_to(llm):
    ollama = Ollama(llm, GOOD, MISLED)
    ollama.thinking_tokens = 1500

    assert_written_by_the_model(ask(llm, ollama))

    ollama.thinking_tokens = 5000
    assert "used all its tokens" in ask(llm, ollama).metadata.warnings[0]


def test_a_servers_only_model_needs_no_name(llm):
    assert_written_by_the_model(ask(llm, llm_vendors.vllm(llm, GOOD, "org/small")))
    assert ask(llm, Ollama(llm, GOOD, MISLED)).metadata.model == "llama:latest"


def test_no_model_is_guessed_or_swapped(llm):
    several = ask(llm, llm_vendors.vllm(llm, GOOD, "small", "large"))
    misspelt = ask(llm, llm_vendors.vllm(llm, GOOD, "small"), settings={"model": "smal"})

    assert "set llm.model to one of small, large" in several.metadata.warnings[0]
    assert misspelt.metadata.warnings[0].endswith("HTTP 404 The model `smal` does not exist.")


@pytest.mark.parametrize("halves", [True, False])
@pytest.mark.parametrize(
    "server",
    [{}, {"window": 2048}, {"window": 8192, "tokens_per_word": 2.5}, {"fingerprint": None}],
    ids=["default", "small window", "more tokens than estimated", "behind a proxy"],
)
def test_no_answer_rests_on_a_prompt_that_ollama_has_cut(llm, server, halves):
    answer = ask(llm, Ollama(llm, GOOD, MISLED, halves=halves, **server), LONG_CONTEXTS, {"model": "llama"})

    assert_written_by_the_model(answer)


def test_a_prompt_that_fits_ollamas_window_is_sent_once(llm):
    assert_written_by_the_model(ask(llm, Ollama(llm, GOOD, MISLED, window=32_768), LONG_CONTEXTS, {"model": "llama"}))

    assert len(llm.requests) == 1


def test_nothing_from_a_cut_prompt_is_streamed_and_the_window_is_remembered(llm):
    events = []
    llm.replies = [Ollama(llm, f"{GOOD} Bye.", f"{MISLED} Bye.", window=1024)]
    with Harness(llm={"url": llm.url, "model": "llama"}, cache={"enabled": False}) as harness:
        shift = "The payment pool is watched by the night shift. " * 15
        harness.send(*(issue(f"OPS-{number}", f"Pool {number}", f"{FACT} {shift}") for number in range(10)))
        harness.mill.ask(QUESTION, on_event=events.append)
        assert len(llm.requests) == 2
        harness.mill.ask(QUESTION)

    assert [event.data["text"] for event in events if event.type == "output"][:1] == [GOOD]
    assert len(llm.requests) == 3
