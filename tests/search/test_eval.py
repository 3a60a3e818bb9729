import json
import math

import pytest

from factmill import Settings, UsageError
from factmill.application.evaluation import evaluate
from factmill.retrieval.learning.evaluation import measure
from tests.search.reading import note
from tests.support import factmill, json_lines


@pytest.fixture
def collection(tmp_path):
    """Each query's answer has its word in the text, and a decoy has it in the title."""
    folder = tmp_path / "set"
    folder.mkdir()
    answers = [note(f"a{n}", {"title": "plain", "description": f"w{n} w{n}"}) for n in range(6)]
    decoys = [note(f"d{n}", {"title": f"w{n}", "description": "other plain"}) for n in range(6)]
    (folder / "artifacts.jsonl").write_bytes(json_lines(answers + decoys))
    (folder / "queries.jsonl").write_bytes(json_lines({"id": n, "text": f"w{n}"} for n in range(7)))
    (folder / "qrels.tsv").write_text("query-id\tartifact-id\tgrade\n" + "".join(f"{n}\ta{n}\t1\n" for n in range(6)))
    return folder


def test_the_measures():
    found = measure([{"x"}, {"b"}, {"a", "c"}], {"a": 3, "b": 1, "c": 1, "missed": 1})

    ideal = 3 + 1 / math.log2(3) + 1 / 2 + 1 / math.log2(5)
    assert found == pytest.approx(((1 / math.log2(3) + 3 / 2) / ideal, 1 / 2, 3 / 4))


@pytest.mark.slow
def test_eval_scores_compares_and_tunes(collection):
    arguments = ("--set", "search.title_weight=2", "--compare", "search.title_weight=0", "--tune")
    report = json.loads(factmill("eval", collection, *arguments, "--json").stdout)

    assert (report["queries"], report["ndcg_at_10"]) == (6, round(1 / math.log2(3), 4))
    assert (report["compared"]["quality"]["ndcg_at_10"], report["compared"]["better"]) == (1, 6)
    assert (report["tuned"]["settings"], report["tuned"]["quality"]["queries"]) == ({"search.title_weight": 0}, 3)
    assert factmill("export", "facts").stdout == ""


def test_judgments_may_be_in_trecs_form_and_any_usual_encoding(collection):
    (collection / "qrels.tsv").write_text("0 0 notes:a0 2\r\n\r\n1 0 d1 0\r\n", encoding="utf-16")

    report = evaluate(collection, Settings.alone(embedder="none", search={"title_weight": 0}))

    assert (report.queries, report.ndcg_at_10) == (1, 1)


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        ("qrels.tsv", "0\ta0\t1\n1\ta1\n", "qrels.tsv:2"),
        ("qrels.tsv", "0\ta0\tn/a\n1\ta1\t1\n", "qrels.tsv:1"),
        ("qrels.tsv", "other\ta0\t1\n", "judges nothing"),
        ("queries.jsonl", '{"id": 1, "text": "x"}\n[]\n', "queries.jsonl:2"),
    ],
)
def test_a_bad_collection_names_the_file_and_line(collection, file, text, named):
    (collection / file).write_text(text)

    with pytest.raises(UsageError, match=named):
        evaluate(collection, Settings.alone(embedder="none"))
