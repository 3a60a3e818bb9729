"""The second hop: what the links say about an artifact, and which sources disagree with it."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from factmill.answers.evidence.labels import capitalized_name, name_of, time_of
from factmill.answers.evidence.protocol import Evidence, SourcePassage
from factmill.answers.research.brief import Excerpt, SourceConflict, headline
from factmill.models.fields import EPOCH
from factmill.models.records import Relationship
from factmill.processors.link.rules import CAUSAL_LABELS
from factmill.text.vocabulary import is_unmerged
from factmill.text.words import terms


class Relation(NamedTuple):
    """How a kind of link is asked about and worded. The fields mean what they do in processors/link/rules.py."""

    asked_by: str
    active: str
    passive: str
    participle: str | None = None


CAUSAL = {
    label.name: Relation(label.asked_by, label.active.wording, label.passive.wording, label.participle)
    for label in CAUSAL_LABELS
}
RELATIONS = CAUSAL | {
    "near_duplicate": Relation(r"\b(duplicat\w+|similar)\b", "nearly repeats", "is nearly repeated by"),
    "references": Relation(
        r"\b(referenc\w+|mentions?|related|linked|commits)\b", "mentions", "is mentioned by", "mentioning"
    ),
}
_MAX_CONFLICTS = 3
_READ_PER_SHOWN = 4
_MAX_ENDS = 12
_TIE = "nothing tells the two apart"
_FOR_OTHER_LINKS = re.compile(
    r"\b(?:what|which|who|is|was|does|did)\b.{0,30}\b(?:block(?:s|ed|ing)|revert(?:s|ed)|depends? on)\b"
    r"|\b(?:what|which)\b.*\b(?:does|did)\b.*\b(?:cause|fix|close|resolve)\W*$",
    re.IGNORECASE,
)
_NAMES_A_CAUSE = re.compile(r"caus|introduc|regress|bro(?:ke|ken)|break", re.IGNORECASE)


def asked_relations(question: str) -> tuple[list[str], str]:
    """Return the relations that a question asks about, and the question without the words for them."""
    asked = []
    for name, relation in RELATIONS.items():
        question, count = re.subn(relation.asked_by, " ", question, flags=re.IGNORECASE)
        if count:
            asked.append(name)
    return asked, question


def asks_for_other_links(question: str) -> bool:
    """Return whether a question is for what blocks or reverts something, or for what it fixes or causes."""
    return bool(_FOR_OTHER_LINKS.search(question))


def is_only_proposed(change: SourcePassage) -> bool:
    """A merge request says what it fixes from the day that it is opened."""
    return change.type != "issue" and is_unmerged(change.status)


class _Linked(NamedTuple):
    """The artifact at the other end of one of a subject's links."""

    passage: SourcePassage
    relation: str
    link: Relationship


def follow(
    subject: SourcePassage, relations: Collection[str], evidence: Evidence, limit: int, kind: str | None = None
) -> tuple[list[Excerpt], int]:
    """Return the first headlines at the other end of a subject's links, and how many there are in all.

    With `kind`, only artifacts of that type count.
    """
    links = _links_by_other_end(subject, relations, evidence)
    max_read = _READ_PER_SHOWN * limit
    reached = []
    for ref, (relation, link) in list(links.items())[:max_read]:
        for passage in evidence.named(ref)[:1]:
            if passage.units and passage.parent != subject.ref and kind in (None, passage.type):
                reached.append(_Linked(passage, relation, link))
    undone = {one.passage for one in reached if one.relation == "fixes" and _is_reverted(one.link.from_, evidence)}

    def reading_order(one: _Linked) -> tuple[object, ...]:
        relation_order = list(RELATIONS).index(one.relation)
        is_no_fix = one.passage in undone or (one.relation == "fixes" and is_only_proposed(one.passage))
        return relation_order, is_no_fix, _is_noise(one.passage), time_of(one.passage) or EPOCH

    excerpts: dict[object, Excerpt] = {}
    for one in sorted(reached, key=reading_order):
        excerpt = headline(one.passage, _lead(subject, one, is_undone=one.passage in undone))
        # Commits with one message, such as a fix and its backport, are shown once.
        identity = excerpt.units[0].terms if one.passage.type == "commit" else one.passage
        excerpts.setdefault(identity, excerpt)
    total = len(reached) if len(links) <= max_read else len(links)
    return list(excerpts.values())[:limit], total


def standing_fixes(subject: SourcePassage, evidence: Evidence, limit: int) -> list[SourcePassage]:
    """Return the changes that fix an issue, are merged, and have not been reverted. Merge commits come last."""
    linked = stated_by(subject, "fixes", evidence, is_active=False)
    standing = [
        (fix, link) for fix, link in linked if not is_only_proposed(fix) and not _is_reverted(link.from_, evidence)
    ]
    standing.sort(key=lambda pair: (_is_noise(pair[0]), -pair[1].confidence, time_of(pair[0]) or EPOCH))
    # Commits with one message, such as a fix and its backport, are shown once.
    by_message: dict[frozenset[str], SourcePassage] = {}
    for fix, _ in standing:
        by_message.setdefault(headline(fix).units[0].terms, fix)
    return list(by_message.values())[:limit]


def causally_linked(head: SourcePassage, evidence: Evidence, is_active: bool) -> list[SourcePassage]:
    """Return what an issue causes, or else what causes it.

    A link from "due to" is left out, since that is as often said of a delay or a test as of the issue.
    """
    return [
        other
        for other, link in stated_by(head, "causes", evidence, is_active)
        if link.confidence == 1 or not link.evidence.words or _NAMES_A_CAUSE.search(link.evidence.words)
    ]


def stated_by(
    subject: SourcePassage, label: str, evidence: Evidence, is_active: bool
) -> list[tuple[SourcePassage, Relationship]]:
    """Return the other end of each link with a label that starts at the subject, or else of each that ends there."""
    links = sorted(evidence.links(subject.ref or ""), key=lambda link: (-link.confidence, link.id))
    ends: dict[str, Relationship] = {}
    for link in links:
        if link.label == label and (link.from_ == subject.ref) == is_active:
            ends.setdefault(link.to if is_active else link.from_, link)
    found = [(passage, link) for ref, link in list(ends.items())[:_MAX_ENDS] for passage in evidence.named(ref)[:1]]
    return [(passage, link) for passage, link in found if passage.units and not passage.parent]


def _links_by_other_end(
    subject: SourcePassage, relations: Collection[str], evidence: Evidence
) -> dict[str, tuple[str, Relationship]]:
    """Return the best link to each other artifact, with the name of its relation."""
    if not subject.ref:
        return {}
    links = sorted(evidence.links(subject.ref), key=lambda link: (link.from_ == subject.ref, -link.confidence, link.id))
    best: dict[str, tuple[str, Relationship]] = {}
    for name in RELATIONS:
        if name not in relations:
            continue
        for link in links:
            relation = link.label if link.type == "causal_dependency" else link.type
            if relation == name:
                other_end = link.to if link.from_ == subject.ref else link.from_
                best.setdefault(other_end, (name, link))
    return best


def _lead(subject: SourcePassage, linked: _Linked, is_undone: bool) -> str:
    """Return the words that lead from the subject to a linked artifact, such as "PAY-12 is fixed by"."""
    is_active = linked.link.from_ == subject.ref
    if is_undone:
        verb = "was reverted after it had fixed" if is_active else "had a fix, since reverted, in"
    elif linked.relation == "fixes" and is_only_proposed(subject if is_active else linked.passage):
        verb = "is not merged, and would fix" if is_active else "has a proposed fix, which is not merged, in"
    else:
        relation = RELATIONS[linked.relation]
        verb = relation.active if is_active else relation.passive
    return f"{capitalized_name(name_of(subject), subject)} {verb}"


def _is_reverted(ref: str, evidence: Evidence, depth: int = 4) -> bool:
    """Reverting a revert puts the change back."""
    causes = (link for link in evidence.links(ref) if link.type == "causal_dependency")
    reverts = (link.from_ for link in causes if link.label == "reverts" and link.to == ref)
    return depth > 0 and any(not _is_reverted(revert, evidence, depth - 1) for revert in reverts)


def _is_noise(passage: SourcePassage) -> bool:
    return bool(passage.parent) or passage.title.startswith("Merge ")


def disagreements(excerpts: Sequence[Excerpt], evidence: Evidence) -> list[SourceConflict]:
    cited = {excerpt.passage.ref: excerpt.passage for excerpt in excerpts if excerpt.passage.ref}
    links = {link.id: link for ref in cited for link in evidence.links(ref) if link.type == "conflicting_facts"}
    return [found for link in list(links.values())[:_MAX_CONFLICTS] for found in _both_sides(link, cited, evidence)]


def _both_sides(link: Relationship, cited: dict[str, SourcePassage], evidence: Evidence) -> Iterator[SourceConflict]:
    sides = [
        side for ref in (link.from_, link.to) for side in ([cited[ref]] if ref in cited else evidence.named(ref)[:1])
    ]
    if len(sides) < 2 or not all(side.units for side in sides):
        return
    is_of_status = link.label == "status"
    if is_of_status and sides[1].parent:
        # A last comment is later news than the status that it disputes.
        sides.reverse()
    words = frozenset(terms(link.evidence.words or ""))
    preferred, other = (headline(side) if is_of_status and not side.parent else _saying(words, side) for side in sides)
    reason = _why(link.label, *sides)
    yield SourceConflict(link.label or "value", preferred, other, reason or _TIE, is_tied=reason is None)


def _saying(words: frozenset[str], passage: SourcePassage) -> Excerpt:
    return Excerpt(passage, [max(passage.units, key=lambda unit: len(unit.terms & words))])


def _why(label: str | None, preferred: SourcePassage, other: SourcePassage) -> str | None:
    """Say why the first side is preferred. Returns None if nothing speaks for it."""
    if label == "status" and other.status and preferred.type == "commit":
        return f"it reverts the fix, although {name_of(other)} is still marked {other.status}"
    if label == "status" and other.status and preferred.parent:
        return f"it is the last comment, although {name_of(other)} is marked {other.status}"
    if preferred.confidence > other.confidence:
        return f"its source is trusted more ({preferred.confidence:.2f} against {other.confidence:.2f})"
    if (preferred.updated or preferred.created or EPOCH) > (other.updated or other.created or EPOCH):
        return "it is more recent"
    return None
