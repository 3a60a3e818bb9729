"""Answers from a manual, where many sentences share a word with any question."""

from factmill import synthesize
from factmill.application.mill import services_of
from factmill.testing import Harness
from tests.fakes.embeddings import EmbeddingApi


def quotes(question, *texts):
    answer = synthesize(question, [{"text": text} for text in texts], intent="search")
    return [quote for citation in answer.citations for quote in citation.quotes]


def test_a_wrapped_line_may_start_with_code():
    sentence = "Each line that the gateway logs is an object with the fields `time`, `level`,\n`logger` and `message`."

    assert quotes("Which fields does the gateway log?", sentence) == [sentence]


def test_a_sentence_gains_nothing_from_the_point_above_it():
    points = ["- SIGTERM makes the relay finish its batch.", "- The first start downloads a model."]

    assert quotes("What does SIGTERM do to the relay?", "\n".join(points)) == [points[0].removeprefix("- ")]


def test_a_row_comes_without_those_that_only_resemble_it():
    stores = ["memory", "Redis", "the disk", "the proxy", "the browser", "the archive", "the mirror", "the edge"]
    rows = [
        f"| `{n}` | How long {store} keeps a result, in seconds, unless it is flushed |"
        for n, store in enumerate(stores)
    ]
    table = "\n".join(["| Default | Meaning |", "| --- | --- |", *rows])

    assert quotes("How long does Redis keep a result?", table) == [rows[1]]


def test_what_follows_a_quote_comes_with_it_but_not_what_is_further_on():
    wanted = "Access tokens expire after ninety days. They can be renewed before that."
    page = f"{wanted} The office has a garden. Parking is free. Visitors have had access to it since 2019."

    assert quotes("When do access tokens expire?", page) == [wanted]


def test_a_command_answers_how_to():
    pages = ["The cache has three tiers, and a flush of it is seldom needed.", "```sh\nrelay cache flush\n```"]

    assert quotes("How do I flush the cache?", *pages)[0] == "relay cache flush"


def test_a_passage_is_as_near_as_its_own_vector():
    stop = "# Stopping\n\nSIGTERM stops the relay, which first finishes the batch that it has in hand."
    page = f"{stop}\n\n# Trivia\n\nSIGTERM and relay are words that {'poets like ' * 30}"
    with EmbeddingApi() as api, Harness(**api.settings()) as harness:
        harness.send({"id": "manual", "source": "docs", "content": page})
        harness.mill.embed()
        harness.mill.wait()

        stopping, trivia = (
            services_of(harness.mill).answers.evidence(harness.scope).search("SIGTERM relay", {}, 5).passages
        )

    assert (stopping.section, trivia.section) == ("Stopping", "Trivia")
    assert stopping.similarity > 2 * trivia.similarity
