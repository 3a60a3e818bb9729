"""Compound questions from pairs of SQuAD's, for the tests and the benchmark."""

import random
import re

from tests.answers.measures import bare_words
from tests.support import read_json_lines

_JOINTS = ["{}, and {}?", "{} and {}?", "{}? Also, {}?", "{}? {}?"]


def compounds(data, count, seed=0):
    """Each with the gold answers of both halves, which are about different passages."""
    questions = [question for question in read_json_lines(data / "qa/squad2/questions.jsonl") if question["answerable"]]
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
    text = bare_words(re.sub(r"(?m)^#.*$|\[\d+\]", "", re.split(r"\n\n(?:## Sources|Sources:)", answer.answer)[0]))
    return not answer.refused and all(any(bare_words(gold) in text for gold in half) for half in golds)
