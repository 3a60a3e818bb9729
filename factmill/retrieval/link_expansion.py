"""What links do to results: the best hits bring their neighbours, and near-duplicates become one."""

from collections.abc import Sequence
from typing import Any

from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import Candidate

FOLLOWED_LINKS = ("causal_dependency", "conflicting_facts", "references")
"""Most telling first."""
_LINKS_PER_HIT = 4
_LINKS_READ = 60


def neighbours(index: ScopeIndex, best: Sequence[Candidate], share: float) -> dict[str, tuple[float, dict[str, Any]]]:
    """The refs one hop from the best hits, each with the similarity that it inherits and the link that it came by."""
    reached: dict[str, tuple[float, dict[str, Any]]] = {}
    for hit in best:
        links = index.raw_links(hit.refs, FOLLOWED_LINKS, _LINKS_READ)
        links.sort(key=lambda link: (FOLLOWED_LINKS.index(link["type"]), -link["confidence"], link["id"]))
        others: dict[str, dict[str, Any]] = {}
        for link in links:
            if (other := link["to"] if link["from"] in hit.refs else link["from"]) not in hit.refs:
                others.setdefault(other, link)
        for other, link in list(others.items())[:_LINKS_PER_HIT]:
            reached.setdefault(other, (share * hit.scores["similarity"] * link["confidence"], link))
    return reached


def fold_duplicates(index: ScopeIndex, ranked: Sequence[Candidate]) -> list[Candidate]:
    """The best of each group stays, and lists the others. An artifact that the query names always stays."""
    groups: dict[str, str] = {}

    def group(ref: str) -> str:
        while ref in groups:
            ref = groups[ref]
        return ref

    refs = [ref for candidate in ranked for ref in candidate.refs]
    if not (links := index.raw_links(refs, ["near_duplicate"], 20 * len(ranked))):
        return list(ranked)
    same_fact = [(candidate.ref, ref) for candidate in ranked for ref in candidate.refs[1:]]
    for first, second in [*same_fact, *((link["from"], link["to"]) for link in links)]:
        if (first := group(first)) != (second := group(second)):
            groups[first] = second
    leaders: dict[str, Candidate] = {}
    kept: list[Candidate] = []
    for candidate in ranked:
        leader = leaders.setdefault(group(candidate.ref), candidate)
        (kept if leader is candidate or candidate.scores["named"] else leader.duplicates).append(candidate)
    return kept
