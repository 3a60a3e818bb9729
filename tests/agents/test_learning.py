import json
import random
from datetime import UTC, datetime
from functools import partial

import pytest

from factmill import Mill, UsageError
from factmill.application.jobs import take_feedback
from factmill.application.mill import services_of
from factmill.processors.topics import FEEDBACK, JUDGMENTS
from factmill.retrieval.learning.judgments import Choice, FeatureRow
from factmill.retrieval.learning.training import try_model
from factmill.streams.engine import Delivery
from factmill.testing import issue
from tests.agents import users
from tests.serving import client_of
from tests.support import factmill, published, running, until

SUBJECTS = [f"topic{first}{second}" for first in "bcdfgh" for second in "klmnpqr"]
CLICKED, UNSEEN = SUBJECTS[:-6], SUBJECTS[-6:]
_PADDING = "alpha beta gamma delta epsilon zeta eta theta iota kappa".split()  # noqa: SIM905


def model_in_force(mill, scope):
    _, name = services_of(mill).rankers.in_force(scope, None)
    return name


def corpus():
    """Six equally relevant notes on each subject, of different lengths, so that the ranking has an order."""
    chance = random.Random(3)
    return users.spread(
        [
            {
                "id": f"{subject}-{n}",
                "content": " ".join([subject, f"n{n}", *chance.sample(_PADDING, chance.randint(4, 9))]),
            }
            for subject in SUBJECTS
            for n in range(6)
        ]
    )


def gains(taste):
    grades = {subject: {f"{subject}-{n}": 1 for n in range(6)} for subject in SUBJECTS}
    return users.gains_by_taste(corpus(), grades, taste)


def send_clicks(mill, taste, visitors=6, **where):
    liked = gains(taste)
    users.visit(
        mill, CLICKED, lambda q, found, chance, user: users.clicks(found, liked[q], chance, user), 1, visitors, **where
    )


def score(mill, taste, **where):
    return users.ndcg(mill, {query: liked for query, liked in gains(taste).items() if query in UNSEEN}, **where)


def order(mill, **where):
    return [[hit.fact_id for hit in mill.search(query, **where).results] for query in UNSEEN]


@pytest.mark.slow
def test_a_taste_is_learned_reaches_every_node_and_can_be_rolled_back(mill, tmp_path):
    mill.send(*corpus())
    here, where = mill.mill, {"scope": mill.scope}
    settings = here.settings.model_copy(update={"data": tmp_path / "other"}) if here.settings.broker else here.settings
    with Mill(settings) as there:
        plain, before = order(there, **where), score(here, "a source", **where)

        assert there.search(UNSEEN[0], **where).cache != "miss"

        send_clicks(here, "a source", **where)

        status = here.learning(**where)
        assert status.version == 1 and max(status.weights, key=status.weights.get) == "source:forum"
        assert score(here, "a source", **where) > 1.05 * before
        until(lambda: model_in_force(there, mill.scope) == model_in_force(here, mill.scope) != "")
        assert order(there, **where) == order(here, **where) != plain
        assert here.learning(scope="elsewhere").version == 0

        assert there.roll_back_ranking(**where).version == 0
        until(lambda: order(here, **where) == plain)
        found = there.search(CLICKED[0], **where)
        here.feedback({"query_id": found.query_id, "kind": "click", "fact_id": found.results[0].fact_id}, **where)
        assert here.learning(**where).version == 0


@pytest.mark.slow
def test_recency_is_learned_and_a_change_of_taste_shows_as_drift(embedded):
    embedded.send(*corpus())
    mill, before = embedded.mill, score(embedded.mill, "recent facts")

    send_clicks(mill, "recent facts", visitors=10)
    assert score(mill, "recent facts") > 1.05 * before
    assert mill.learning().drift < 0.3

    send_clicks(mill, "a source", seed=1)
    assert mill.learning().drift > 0.4
    assert "Model: version" in factmill("learning", "--data", mill.settings.data).stdout


@pytest.mark.slow
def test_a_user_with_a_taste_of_their_own_gets_their_own_ranking(embedded):
    embedded.send(*corpus())
    mill = embedded.mill
    send_clicks(mill, "a source", visitors=12)
    for query in CLICKED:
        for found in (mill.search(query), mill.search(query, limit=5)):
            liked = [hit for hit in found.results if hit.provenance.source == "archive"]
            mill.feedback(
                *(
                    {"query_id": found.query_id, "kind": "rating", "rating": 5, "fact_id": h.fact_id, "user": "ada"}
                    for h in liked
                )
            )

    own = mill.learning(user="ada").weights
    assert own["source:archive"] > own.get("source:forum", 0)
    assert order(mill, user="ada") != order(mill, user="grace") == order(mill)


@pytest.mark.parametrize("bias", [1.5, 0, -1])
def test_choices_that_follow_only_position_promote_nothing(bias):
    for seed in range(4):
        chance, choices = random.Random(seed), []
        for query in range(120):
            scores = sorted((chance.random() for _ in range(8)), reverse=True)
            features = [{"keyword": s, "age:week": chance.random(), chance.choice(users.SOURCES): 1} for s in scores]
            rows = [FeatureRow(rank, scores[rank], features[rank]) for rank in range(8)]
            for chosen in chance.choices(range(8), [(rank + 1) ** -bias for rank in range(8)], k=3):
                choices.append(Choice(f"{query:x}", None, rows, [float(rank == chosen) for rank in range(8)]))

        _, trial = try_model(choices, {}, datetime.now(UTC))
        assert trial.held_out == 40 and not trial.promoted


@pytest.mark.slow
def test_random_feedback_of_every_kind_promotes_no_model(embedded):
    embedded.send(*corpus())
    users.visit(embedded.mill, CLICKED, lambda q, found, c, user: users.random_signals(found, c, user, 0.5), 4, 4)

    status = embedded.mill.learning()
    assert status.rejections >= 3 and status.promotions == 0


def test_wrong_feedback_is_refused_whole_and_what_is_kept_has_no_text(embedded):
    embedded.send(issue("OPS-1", "Bluefinch is down"), issue("OPS-2", "Bluefinch is slow"), issue("OPS-3", "Printer"))
    mill = embedded.mill
    mill.search("bluefinch")
    found, other = mill.search("bluefinch"), mill.search("printer").results[0]
    assert found.cache == "l1"
    click = {"query_id": found.query_id, "kind": "click", "fact_id": found.results[1].fact_id}
    for change, message in [
        ({"query_id": found.query_id[:-3]}, "feedback 2: query_id: is not one"),
        ({"query_id": "q1é"}, "query_id: is not one"),
        ({"scope": "other"}, "in the scope 'other'"),
        ({"fact_id": other.fact_id}, "was not among those results"),
        ({"kind": "dwell"}, "`seconds` goes with the kind dwell"),
        ({"fact_id": None}, "a click needs a fact_id"),
    ]:
        with pytest.raises(UsageError, match=message):
            mill.feedback(click, click | change)
    assert mill.learning().feedback == 0
    with pytest.raises(UsageError, match="no learned model"):
        mill.roll_back_ranking()

    mill.feedback(click, {"query_id": found.query_id, "kind": "rating", "rating": 4})

    assert (mill.learning().reciprocal_rank, mill.learning().rating) == (0.5, 4)
    assert not any(b"luefinch" in record.value for record in published(mill, JUDGMENTS))


def test_feedback_arrives_on_its_topic_and_a_bad_record_is_a_dead_letter(mill):
    mill.send(issue("OPS-1", "Disk full"), issue("OPS-2", "Disk slow"))
    found = mill.mill.search("disk", scope=mill.scope)
    click = {"query_id": found.query_id, "kind": "click", "fact_id": found.results[0].fact_id, "scope": mill.scope}
    delivery = Delivery()
    for signal in (click | {"query_id": "nonsense"}, click):
        delivery.add(FEEDBACK, (b"key", json.dumps(signal).encode()))
    services_of(mill.mill).engine.send(delivery)

    with running(partial(take_feedback, services_of(mill.mill))):
        until(lambda: mill.mill.learning(scope=mill.scope).feedback == 1)

    assert [letter.reason for letter in mill.dead_letters()] == ["invalid_feedback"]


@pytest.mark.slow
def test_feedback_over_http_trains_in_the_background(embedded):
    embedded.send(*corpus())
    liked, chance = gains("a source"), random.Random(0)
    with client_of(embedded.mill) as http:
        for query in CLICKED:
            found = embedded.mill.search(query)
            signals = [click for n in range(8) for click in users.clicks(found, liked[query], chance, f"u{n}")]
            assert http.post("/v1/feedback", json=signals).json() == {"accepted": len(signals)}
        assert http.post("/v1/feedback", json=signals[0]).json() == {"accepted": 1}
        assert "kind" in http.post("/v1/feedback", json=signals[0] | {"kind": "like"}).json()["detail"]

        until(lambda: http.get("/v1/learning").json()["version"])
        assert "learned" in http.post("/v1/search", json={"query": UNSEEN[0]}).json()["results"][0]["scores"]
        assert http.post("/v1/learning/rollback").json()["rollbacks"] == 1
