"""Finds the conflicts among a caller's own contexts. Stored facts get theirs from the link and match stages.

Two sources conflict where they have one sentence, but for one value or a negation. Whether that difference is a
disagreement is judged by the stages' own rules.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from factmill.answers.evidence.protocol import SourcePassage
from factmill.models.fields import EPOCH
from factmill.models.records import Evidence as LinkEvidence
from factmill.models.records import Relationship
from factmill.processors.match.guards import denies
from factmill.processors.match.words import words_of
from factmill.text.amounts import UNITS, Amount, amount_at, amount_of, amounts_disagree
from factmill.text.words import Word, words

_MAX_COMPARED = 4
"""How many of the passages that have one sentence are compared, the most trusted first."""
_CONFIDENCE = 0.8


class _ComparedSentence(NamedTuple):
    """A sentence, taken apart into its values and what it says of them."""

    text: str
    frame: tuple[str, ...]
    """The stems of its content words, without its values and their units."""
    values: list[Amount | str]
    """Its amounts, and the stems of its versions, keys and hashes."""
    is_negated: bool


def conflicts_among(passages: Sequence[SourcePassage]) -> list[Relationship]:
    """Return a link for each conflict, from the passage that is to be preferred."""
    links = []
    for statements in _by_frame(passages):
        ordered = sorted(statements, key=lambda passage: (passage.confidence, passage.created or EPOCH), reverse=True)
        for first, second in combinations(ordered[:_MAX_COMPARED], 2):
            label = _conflict_label(statements[first], statements[second])
            if label and first.source != second.source:
                links.append(_link(first, second, label, statements[first].text))
    return links


def _by_frame(passages: Sequence[SourcePassage]) -> list[dict[SourcePassage, _ComparedSentence]]:
    """Group the sentences that are alike. A group has one sentence of each passage at most."""
    groups: dict[tuple[str, ...], dict[SourcePassage, _ComparedSentence]] = {}
    for passage in passages:
        statements = (_read(unit.text) for unit in passage.units if unit.kind == "sentence")
        for statement in statements:
            if len(statement.frame) > 1:
                groups.setdefault(statement.frame, {}).setdefault(passage, statement)
    return list(groups.values())


def _read(text: str) -> _ComparedSentence:
    all_words = words(text)
    frame = []
    values = []
    follows_digits = False
    for word in all_words:
        is_unit = follows_digits and word.text.lower() in UNITS
        if word.is_exact:
            values.append(_value(word, text))
        elif word.is_content and not is_unit:
            frame.append(word.stem)
        follows_digits = word.text[-1].isdigit()
    return _ComparedSentence(text, tuple(frame), values, any(word.is_negation for word in all_words))


def _value(word: Word, text: str) -> Amount | str:
    if word.text.isalpha() and word.stem.isdecimal():
        return amount_of(word.stem, "")
    return amount_at(text, word.start) or word.stem


def _conflict_label(first: _ComparedSentence, second: _ComparedSentence) -> str | None:
    if len(first.values) != len(second.values):
        return None
    if first.is_negated != second.is_negated:
        negative, positive = (first, second) if first.is_negated else (second, first)
        return "negation" if denies(words_of(negative.text), words_of(positive.text)) else None
    differing = [pair for pair in zip(first.values, second.values, strict=True) if not _are_same(*pair)]
    if len(differing) == 1 and _disagree(*differing[0]):
        return "value"
    return None


def _are_same(one: Amount | str, other: Amount | str) -> bool:
    if isinstance(one, Amount) and isinstance(other, Amount):
        return one.unit == other.unit and not amounts_disagree(one, other)
    return one == other


def _disagree(one: Amount | str, other: Amount | str) -> bool:
    """Two versions disagree as two amounts do. Sentences with two keys are about two things."""
    if isinstance(one, Amount) and isinstance(other, Amount):
        return amounts_disagree(one, other)
    return all(isinstance(value, Amount) or value[0].isdigit() for value in (one, other))


def _link(preferred: SourcePassage, other: SourcePassage, label: str, sentence: str) -> Relationship:
    ends = {"from": preferred.ref, "to": other.ref}
    return Relationship.model_validate(
        {
            "id": str(ends),
            "scope": "",
            "type": "conflicting_facts",
            "label": label,
            "confidence": _CONFIDENCE,
            "evidence": LinkEvidence(fact_ids=[], rule=label, words=sentence),
            **ends,
        }
    )
