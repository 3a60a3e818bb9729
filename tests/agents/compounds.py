"""Compound questions from pairs of SQuAD's, for the tests and the benchmark."""

import json
import random
import re

_JOINTS = ["{}, and {}?", "{} and {}?", "{}? Also, {}?", "{}? {}?"]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def compounds(data, count, seed=0):
    """Each with the gold answers of both halves, which are about different passages."""
    questions = [question for question in lines(data / "qa/squad2/questions.jsonl") if question["answerable"]]
    random.Random(seed).shuffle(questions)
    pairs = [
        (a, b) for a, b in zip(questions[::2], questions[1::2], strict=False) if a["artifact_id"] != b["artifact_id"]
    ]
    for number, pair in enumerate(pairs[:count]):
        first, second = (question["text"].strip(" ?.") for question in pair)
        joint = _JOINTS[number % len(_JOINTS)]
        second = second if joint == _JOINTS[-1] else second[0].lower() + second[1:]
        yield joint.format(first, second), [question["answers"] for question in pair]


def has_both(answer, golds):
    """Only what is quoted counts, and not the headings that repeat the questions."""
    text = _bare(re.sub(r"(?m)^#.*$|\[\d+\]", "", re.split(r"\n\n(?:## Sources|Sources:)", answer.answer)[0]))
    return not answer.refused and all(any(_bare(gold) in text for gold in half) for half in golds)


def _bare(text):
    return " " + " ".join(re.findall(r"[^\W_]+", text.lower())) + " "
