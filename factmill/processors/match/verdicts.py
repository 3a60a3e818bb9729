"""Judges what, if anything, links two facts that met in a bucket."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from factmill.models.rules import Rules
from factmill.processors.findings import conflict
from factmill.processors.match.buckets import ROOM_TO_DIFFER, cosine
from factmill.processors.match.guards import Difference, denies, difference, exact_part
from factmill.processors.match.words import MatchWord, is_content, words_of
from factmill.processors.notes import Finding, QuantizedVector, Wording

_MAX_SEMANTIC_CHANGES = 2
_LONG_TITLE = 12
_LONG_BODY = 30
_WORDS_PER_CHANGE = 20
_UNSURE_TAIL = 5
"""The last words of a body that was cut may be in one text and not in the other."""
_DENIAL_CONFIDENCE = 0.8
_BODY_OVERLAP = {"lexical": 0.8, "semantic": 0.5}


class ComparedText(NamedTuple):
    """A fact as it is compared."""

    wording: Wording
    words: list[MatchWord]
    """The words of its headline."""
    vector: QuantizedVector | None


def judge(one: ComparedText, other: ComparedText, rules: Rules) -> Finding | None:
    """Return the link between two facts if they are near-duplicates or one denies the other."""
    if found := difference(one.words, other.words):
        return _near_duplicate(one, other, found, rules)
    if (denies(one.words, other.words) or denies(other.words, one.words)) and _at_odds(one.wording, other.wording):
        sides = [(text.wording.party, text.wording.party.title) for text in (one, other)]
        return conflict("negation", sides, "one denies what the other says", _DENIAL_CONFIDENCE, rules)
    return None


def _near_duplicate(one: ComparedText, other: ComparedText, found: Difference, rules: Rules) -> Finding | None:
    # Work is often filed from a template, and then the word that was replaced is the whole point.
    is_suspect = found.replaces and {one.wording.role, other.wording.role} != {"statement"}
    may_be_lexical = _is_slight(found) and not (is_suspect and found.shared < _LONG_TITLE)
    if may_be_lexical and _bodies_agree(one.wording, other.wording, "lexical"):
        confidence = found.shared / (found.shared + found.changed)
        rule = f"{found.shared} words in common and {found.changed} changed"
        return _duplicate_link(one, other, "lexical", confidence, rule)
    if found.changed > _MAX_SEMANTIC_CHANGES:
        return None
    score = cosine(one.vector, other.vector)
    min_cosine = (1 + rules.links.cosine) / 2 if is_suspect else rules.links.cosine
    if score >= min_cosine and _bodies_agree(one.wording, other.wording, "semantic"):
        return _duplicate_link(one, other, "semantic", score, f"cosine {score:.2f}")
    return None


def _duplicate_link(one: ComparedText, other: ComparedText, label: str, confidence: float, rule: str) -> Finding:
    """The link runs from the later artifact to the earlier."""
    earlier, later = sorted((one.wording.party, other.wording.party), key=lambda end: (end.made, end.ref))
    return Finding(
        kind="near_duplicate",
        label=label,
        start=later,
        end=earlier,
        confidence=round(min(confidence, 1.0), 2),
        fact_ids=[later.fact_id, earlier.fact_id],
        rule=f"{rule}, with the same numbers, negation, names and word order",
        words=f"{later.title} ≈ {earlier.title}",
    )


def _is_slight(found: Difference) -> bool:
    allowed = found.shared // _WORDS_PER_CHANGE
    if found.shared >= ROOM_TO_DIFFER:
        allowed += 1
    return found.changed <= allowed


def _bodies_agree(one: Wording, other: Wording, label: str) -> bool:
    if one.sketch[:1] != other.sketch[:1] or _overlap(one.sketch, other.sketch) < _BODY_OVERLAP[label]:
        return False
    if one.body == other.body:
        return True
    first, second = words_of(one.body), words_of(other.body)
    if first == second:
        return True
    if min(len(first), len(second)) < _LONG_BODY:
        return _short_bodies_agree(first, second, label)
    # A body that was cut ends anywhere, and its sketch has checked the numbers.
    if not one.sketch and exact_part(first) != exact_part(second):
        return False
    return _long_bodies_agree(first, second, label)


def _short_bodies_agree(first: list[MatchWord], second: list[MatchWord], label: str) -> bool:
    found = difference(first, second)
    if not found:
        return False
    return _is_slight(found) or (label == "semantic" and found.changed <= _MAX_SEMANTIC_CHANGES)


def _long_bodies_agree(first: list[MatchWord], second: list[MatchWord], label: str) -> bool:
    stems = [word.stem for word in first if is_content(word)]
    other_stems = [word.stem for word in second if is_content(word)]
    unshared = set(stems) ^ set(other_stems)
    compared = first[:-_UNSURE_TAIL] + second[:-_UNSURE_TAIL]
    if any(word.kind == "name" and word.stem in unshared for word in compared):
        return False
    return _overlap(list(pairwise(stems)), list(pairwise(other_stems))) >= _BODY_OVERLAP[label]


def _overlap(one: Sequence[object], other: Sequence[object]) -> float:
    if not one and not other:
        return 1.0
    return len({*one} & {*other}) / len({*one, *other})


def _at_odds(one: Wording, other: Wording) -> bool:
    """Return whether opposite words are a disagreement, rather than how things changed."""
    roles = {one.role, other.role}
    first, second = one.party, other.party
    if "settled issue" in roles:
        return False
    if first.changed is None or second.changed is None or first.made == second.made:
        return True
    return first.source != second.source and roles != {"issue", "change"} and roles != {"change"}
