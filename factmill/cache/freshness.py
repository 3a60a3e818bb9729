"""Where a cached result, or a watch, is judged stale: its footprint is checked against the index's journal.

The checks, in order: was a record that it used edited or linked? Does a changed fact have an id that it looked up?
Would a changed fact enter one of its searches (new_matches.py)? Has a listing, a counted set, a metric or a field's
set of values changed? Have the weights of a question's words moved so far that an answer might now be a refusal, or
the reverse?

A fact's `number` is its row in the index. A `seq` is an entry of the journal, and `positions` are topics' offsets.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from factmill.cache.changes import ScopeChanges
from factmill.cache.footprints import Footprint, digest_of, tag
from factmill.cache.new_matches import WouldUse, stale_by_score
from factmill.retrieval.artifact_sets import ArtifactSet
from factmill.retrieval.filters import Filters
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.catalog import Change, IndexProgress
from factmill.retrieval.index.scope import ScopeIndex
from factmill.streams.engine import Positions, has_reached

AHEAD = "ahead"
"""The result is from a node that has applied more than this one. It cannot be served here, but it is not stale."""

_MAX_CHANGES = 10_000
"""Reading so many changes takes as long as an answer does, so beyond this the result is computed again."""
_MAX_CHANGES_IF_COSTLY = 50_000
_PAGE = 2000
"""The journal is read in pages, because a row takes several times the memory that ScopeChanges keeps of it."""
_REMEMBERED_RANGES = 8
_OF_SCOPE = "scope IN (?, '')"


class Freshness:
    """Each check returns the reason why a result cannot be served, or None if it is current."""

    def __init__(self, follower: IndexFollower, would_use: WouldUse) -> None:
        self._follower = follower
        self._would_use = would_use
        self._changes_between = lru_cache(_REMEMBERED_RANGES)(self._read_changes)

    def since_progress(self, footprint: Footprint, checked: IndexProgress, now: IndexProgress) -> str | None:
        """Check a result that this process last found to be current at `checked`."""
        is_rebuilt = checked.generation != now.generation
        if is_rebuilt:
            return "too_old"
        return self._since(footprint, checked.indexed, now)

    def since_positions(self, footprint: Footprint, positions: Positions, now: IndexProgress) -> str | None:
        """Check a result from another node or an earlier run."""
        if positions == now.searchable:
            return None
        if not has_reached(now.searchable, positions):
            return AHEAD
        seq = self._follower.catalog.seq_before(positions)
        if seq is None:
            return "too_old"
        return self._since(footprint, seq, now)

    def withdrawn(self, after: int, through: int) -> dict[str, int] | None:
        """Return the tags that were withdrawn or flushed, each with the last `seq` that did it.

        Returns None if the journal no longer says.
        """
        catalog = self._follower.catalog
        rows = sorted(catalog.journal(after, through, "kind IN ('withdrawn', 'flush', 'erasure', 'reset')"))
        if after > through or not catalog.reaches_back(after, through):
            return None
        return {tag(scope, key): seq for seq, scope, _, key, *_ in rows}

    def _since(self, footprint: Footprint, seq: int, now: IndexProgress) -> str | None:
        if seq >= now.indexed:
            return None
        max_changes = _MAX_CHANGES_IF_COSTLY if footprint.is_costly else _MAX_CHANGES
        with self._follower.scheduler.querying():
            changes = self._changes_between(footprint.scope, seq, now.indexed, max_changes)
            if changes is None:
                return "too_old"
            if changes.is_empty:
                return None
            return _stale_by_name(footprint, changes) or self._stale_by_new_match(footprint, changes)

    def _read_changes(self, scope: str, after: int, through: int, max_changes: int) -> ScopeChanges | None:
        """Returns None if too much has changed, or if the journal no longer says what did."""
        catalog = self._follower.catalog
        if through - after > max_changes:
            query = f"SELECT count(*) FROM journal WHERE seq > ? AND seq <= ? AND {_OF_SCOPE}"
            [(count,)] = catalog.rows(query, after, through, scope)
            if count > max_changes:
                return None
        changes = ScopeChanges(self._follower.scope(scope), self._journal(scope, after, through))
        return changes if catalog.reaches_back(after, through) else None

    def _journal(self, scope: str, after: int, through: int) -> Iterator[Change]:
        for start in range(after, through, _PAGE):
            end = min(start + _PAGE, through)
            for row in self._follower.catalog.journal(start, end, _OF_SCOPE, scope):
                yield Change.from_row(*row[1:])

    def _stale_by_new_match(self, footprint: Footprint, changes: ScopeChanges) -> str | None:
        index = self._follower.scope(footprint.scope)
        if _names_a_changed_fact(footprint, changes, index):
            return "new_fact"
        for probe in footprint.probes:
            reason = stale_by_score(probe, changes, index, self._would_use)
            if reason:
                return reason
        if any(_listing_differs(*listing, changes, index) for listing in footprint.listings):
            return "listing"
        if any(_set_differs(artifacts, size, changes, index) for artifacts, size in footprint.sets):
            return "listing"
        if footprint.metrics and not footprint.metrics.isdisjoint(changes.metrics):
            return "listing"
        if _field_values_differ(footprint, changes, index):
            return "listing"
        if _rarities_have_drifted(footprint, changes, index):
            return "drift"
        if any(index.respelt(word) != spelling for word, spelling in footprint.spellings.items()):
            return "drift"
        return None


def _stale_by_name(footprint: Footprint, changes: ScopeChanges) -> str | None:
    if changes.is_flushed:
        return "flush"
    if footprint.is_unbounded:
        return "scope"
    if not footprint.names.isdisjoint(changes.names):
        return "edit"
    for link_type, refs in footprint.links.items():
        if not refs.isdisjoint(changes.links.get(link_type, ())):
            return "link"
    if footprint.among and any(map(footprint.among.issuperset, changes.pairs)):
        return "link"
    return None


def _names_a_changed_fact(footprint: Footprint, changes: ScopeChanges, index: ScopeIndex) -> bool:
    if not changes.numbers:
        return False
    return any(not changes.numbers.isdisjoint(index.named(keys, filters)) for keys, filters in footprint.keys)


def _listing_differs(filters: Filters, terms: list[str], count: int, changes: ScopeChanges, index: ScopeIndex) -> bool:
    changed = index.keywords.having(terms, changes.numbers)
    if changed and index.all_passing(filters, changed):
        return True
    # No changed fact is a match, so the matches can only have become fewer.
    if not changes.withdraws:
        return False
    having_terms = index.keywords.having(terms) if terms else None
    return index.count(filters, having_terms) != count


def _set_differs(artifacts: ArtifactSet, size: int, changes: ScopeChanges, index: ScopeIndex) -> bool:
    changed = changes.refs if artifacts.refs is None else changes.refs.intersection(artifacts.refs)
    if changed and index.sets.count(replace(artifacts, refs=list(changed))).total:
        return True
    # No changed artifact is in the set, so it can only have become smaller.
    return changes.withdraws and index.sets.count(artifacts).total != size


def _rarities_have_drifted(footprint: Footprint, changes: ScopeChanges, index: ScopeIndex) -> bool:
    if not changes.alters_records:
        return False
    for words, recorded in footprint.rarities:
        before = _relative_to_rarest(recorded)
        now = _relative_to_rarest(index.rarity(words))
        moved = sum(abs(new - old) for new, old in zip(now, before, strict=True))
        if moved > footprint.max_drift * sum(before):
            return True
    return False


def _relative_to_rarest(rarities: list[float]) -> list[float]:
    """An answer compares its words with each other, so it does not matter that all get rarer as the scope grows."""
    return [rarity / max(rarities) for rarity in rarities]


def _field_values_differ(footprint: Footprint, changes: ScopeChanges, index: ScopeIndex) -> bool:
    if not changes.alters_records and not changes.mentioned_metrics:
        return False
    return any(
        digest_of(index.field_values(name).named_in(text)) != digest for name, text, digest in footprint.vocabularies
    )
