"""What the tests and the benchmark both measure."""

import random
import re

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.research.brief import Brief
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.llm_filter import LlmFilter
from factmill.answers.writing.markdown import cited, escape

_NUMBER = re.compile(r"\b\d+\b")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{3,}\b")
_VERB = re.compile(r"\b(is|are|was|were|has|have|had|can|will|would)\b(?! not)")
_ASIDE = re.compile(r" \([^()]*\)")


def has_gold(answer, question):
    """Markers count as words, and punctuation and letter case are ignored."""
    start = re.sub(r"\[\d+\]", "", " ".join(answer.answer.split("\n\nSources:")[0].split()[:80]))
    return not answer.refused and any(bare_words(gold) in bare_words(start) for gold in question["answers"])


def bare_words(text):
    """In lower case, with a space on each side of each, so that `in` finds only whole words."""
    return " " + " ".join(re.findall(r"[^\W_]+", text.lower())) + " "


def passages_of(texts):
    return [SourcePassage(text, (text,), "docs", ref=f"docs:{n}") for n, text in enumerate(texts)]


def is_accepted(sentence, offered):
    return bool(LlmFilter(Draft([Brief()], passages=list(offered)), mark=False, asked="").blocks(sentence))


def corruptions(passages):
    """Each sentence as it is, reworded, and spoilt in each way that it can be.

    The wrong number or name comes from the same passage where it has one, and the wrong marker is the next passage's.
    """
    chance = random.Random(7)
    for passage, neighbour in zip(passages, [*passages[1:], passages[0]], strict=True):
        for text in (unit.text for unit in passage.units if len(unit.terms) > 3):
            variants = {
                "true": text,
                "true, reworded": "According to the source, " + _ASIDE.sub("", text),
                "a number changed": _swapped(_NUMBER, text, passage.text, "4711", chance),
                "a name changed": _swapped(_NAME, text, passage.text, "Quimby", chance),
                "a negation added": _VERB.sub(r"\1 not", text, count=1) if _VERB.search(text) else None,
                "a negation removed": re.sub(r" (not|never)(?! only)\b", "", text, count=1),
            }
            for kind, variant in variants.items():
                if variant and (variant != text or kind == "true"):
                    yield kind, cited(escape(variant), [1]), (passage, neighbour)
            yield "another source's marker", cited(escape(text), [2]), (passage, neighbour)
            yield "a marker without a source", cited(escape(text), [9]), (passage, neighbour)


def _swapped(pattern, text, pool, stranger, chance):
    if not (found := list(pattern.finditer(text))):
        return None
    old = chance.choice(found)
    others = sorted({other for other in pattern.findall(pool) if other[:5] != old[0][:5]})
    return text[: old.start()] + (chance.choice(others) if others else stranger) + text[old.end() :]
