"""What links do to results: the best hits bring their neighbours, and near-duplicates become one."""

from collections.abc import Sequence

from factmill.retrieval.index.queries import JsonRecord
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import Candidate

FOLLOWED_LINKS = ("causal_dependency", "conflicting_facts", "references")
"""The types of link that a search follows. The most telling comes first."""
_LINKS_PER_HIT = 4
_LINKS_READ = 60
_DUPLICATE_LINKS_PER_CANDIDATE = 20


def neighbours(index: ScopeIndex, best: Sequence[Candidate], share: float) -> dict[str, tuple[float, JsonRecord]]:
    """Return the refs one hop from the best hits, each with the similarity that it inherits and its link."""
    reached: dict[str, tuple[float, JsonRecord]] = {}
    for hit in best:
        for ref, link in _best_links(index, hit):
            similarity = share * hit.scores["similarity"] * link["confidence"]
            reached.setdefault(ref, (similarity, link))
    return reached


def _best_links(index: ScopeIndex, hit: Candidate) -> list[tuple[str, JsonRecord]]:
    """Return the few artifacts that a hit is most tellingly linked to, each with its best link."""
    links = index.raw_links(hit.refs, FOLLOWED_LINKS, _LINKS_READ)
    links.sort(key=lambda link: (FOLLOWED_LINKS.index(link["type"]), -link["confidence"], link["id"]))
    by_other_end: dict[str, JsonRecord] = {}
    for link in links:
        other_end = link["to"] if link["from"] in hit.refs else link["from"]
        if other_end not in hit.refs:
            by_other_end.setdefault(other_end, link)
    return list(by_other_end.items())[:_LINKS_PER_HIT]


def fold_duplicates(index: ScopeIndex, ranked: Sequence[Candidate]) -> list[Candidate]:
    """Keep the best of each group of near-duplicates, and list the others in its `duplicates`.

    An artifact that the query names always stays.
    """
    refs = [ref for candidate in ranked for ref in candidate.refs]
    links = index.raw_links(refs, ["near_duplicate"], _DUPLICATE_LINKS_PER_CANDIDATE * len(ranked))
    if not links:
        return list(ranked)

    groups = _RefGroups()
    for candidate in ranked:
        for other_supporter in candidate.refs[1:]:
            groups.join(candidate.ref, other_supporter)
    for link in links:
        groups.join(link["from"], link["to"])

    best_of_group: dict[str, Candidate] = {}
    kept = []
    for candidate in ranked:
        best = best_of_group.setdefault(groups.root(candidate.ref), candidate)
        if best is candidate or candidate.scores["named"]:
            kept.append(candidate)
        else:
            best.duplicates.append(candidate)
    return kept


class _RefGroups:
    """Disjoint sets of refs. A ref that has not been joined to any other is a group of its own."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def root(self, ref: str) -> str:
        """Return the ref that stands for this one's group."""
        while ref in self._parents:
            ref = self._parents[ref]
        return ref

    def join(self, first: str, second: str) -> None:
        first_root = self.root(first)
        second_root = self.root(second)
        if first_root != second_root:
            self._parents[first_root] = second_root
