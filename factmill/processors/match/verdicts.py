"""What, if anything, links two facts that met in a bucket."""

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
_BODY_OVERLAP = {"lexical": 0.8, "semantic": 0.5}


class ComparedText(NamedTuple):
    wording: Wording
    words: list[MatchWord]
    """Of its headline."""
    vector: QuantizedVector | None


def judge(one: ComparedText, other: ComparedText, rules: Rules) -> Finding | None:
    if found := difference(one.words, other.words):
        return _near_duplicate(one, other, found, rules)
    if (denies(one.words, other.words) or denies(other.words, one.words)) and _at_odds(one.wording, other.wording):
        sides = [(text.wording.party, text.wording.party.title) for text in (one, other)]
        return conflict("negation", sides, "one denies what the other says", 0.8, rules)
    return None


def _near_duplicate(one: ComparedText, other: ComparedText, found: Difference, rules: Rules) -> Finding | None:
    # Work is often filed from a template, and then the word that was replaced is the whole point.
    is_suspect = found.replaces and {one.wording.role, other.wording.role} != {"statement"}
    min_cosine = (1 + rules.links.cosine) / 2 if is_suspect else rules.links.cosine
    if (
        _is_slight(found)
        and not (is_suspect and found.shared < _LONG_TITLE)
        and _bodies_agree(one.wording, other.wording, "lexical")
    ):
        label, confidence = "lexical", found.shared / (found.shared + found.changed)
        rule = f"{found.shared} words in common and {found.changed} changed"
    elif found.changed <= _MAX_SEMANTIC_CHANGES and (score := cosine(one.vector, other.vector)):
        if score < min_cosine or not _bodies_agree(one.wording, other.wording, "semantic"):
            return None
        label, confidence, rule = "semantic", score, f"cosine {score:.2f}"
    else:
        return None
    earlier, later = sorted(
        (one.wording.party, other.wording.party), key=lambda link_end: (link_end.made, link_end.ref)
    )
    rule += ", with the same numbers, negation, names and word order"
    fact_ids, words = [later.fact_id, earlier.fact_id], f"{later.title} ≈ {earlier.title}"
    return Finding("near_duplicate", label, later, earlier, round(min(confidence, 1.0), 2), fact_ids, rule, words)


def _is_slight(found: Difference) -> bool:
    return found.changed <= (found.shared >= ROOM_TO_DIFFER) + found.shared // 20


def _bodies_agree(one: Wording, other: Wording, label: str) -> bool:
    if one.sketch[:1] != other.sketch[:1] or _overlap(one.sketch, other.sketch) < _BODY_OVERLAP[label]:
        return False
    if one.body == other.body:
        return True
    first, second = words_of(one.body), words_of(other.body)
    if first == second:
        return True
    if min(len(first), len(second)) < _LONG_BODY:
        found = difference(first, second)
        return bool(found and (_is_slight(found) or (label == "semantic" and found.changed <= _MAX_SEMANTIC_CHANGES)))
    # A body that was cut ends anywhere, and its sketch has checked the numbers.
    if not one.sketch and exact_part(first) != exact_part(second):
        return False
    stems, other_stems = ([word.stem for word in words if is_content(word)] for words in (first, second))
    unshared = set(stems) ^ set(other_stems)
    if any(word.kind == "name" and word.stem in unshared for word in (*first[:-5], *second[:-5])):
        return False
    return _overlap(list(pairwise(stems)), list(pairwise(other_stems))) >= _BODY_OVERLAP[label]


def _overlap(one: Sequence[object], other: Sequence[object]) -> float:
    return len({*one} & {*other}) / len({*one, *other}) if one or other else 1.0


def _at_odds(one: Wording, other: Wording) -> bool:
    """Whether opposite words are a disagreement, rather than how things changed."""
    roles, first, second = {one.role, other.role}, one.party, other.party
    if "settled issue" in roles:
        return False
    if first.changed is None or second.changed is None or first.made == second.made:
        return True
    return first.source != second.source and roles != {"issue", "change"} and roles != {"change"}
