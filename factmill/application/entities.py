"""Looks up one thing in the index: a fact, an artifact, an entity, its likely duplicates or its conflicts."""

from collections.abc import Sequence

from factmill.application.arguments import checked_scope
from factmill.application.key_lookup import KeyLookup
from factmill.errors import UsageError
from factmill.models.conflicts import Conflicts
from factmill.models.entities import EntityView, Neighbours, Similar
from factmill.models.fields import storable
from factmill.models.records import Knowledge, Provenance, Relationship
from factmill.models.search import ArtifactView, FactView
from factmill.models.views import View
from factmill.retrieval.embedding.embedders import EmbeddingModel
from factmill.retrieval.entities.conflicts import list_conflicts
from factmill.retrieval.entities.neighbours import list_neighbours
from factmill.retrieval.entities.similar import find_similar
from factmill.retrieval.entities.views import find_artifact, links_of, spelt_as_stored, view_from_links
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.scope import ScopeIndex
from factmill.settings import Settings

MAX_SIMILAR = 100


class EntityService:
    """The merged views are not in the index, so `show` looks them up in the topic `knowledge`."""

    def __init__(
        self,
        settings: Settings,
        follower: IndexFollower,
        knowledge: KeyLookup,
        models: Sequence[EmbeddingModel],
    ) -> None:
        self._settings = settings
        self._follower = follower
        self._knowledge = knowledge
        self._models = models

    def show(self, name: str, scope: str | None) -> EntityView | None:
        """Gather all that is known about a ref, an entity or an id. Returns None if nothing is."""
        index = self._index(scope)
        name = storable(name.strip())
        entity = spelt_as_stored(name)
        artifact = find_artifact(index, name)
        if artifact is None and entity:
            artifact = self._owner_of(index, entity)
        if artifact:
            return self._show_artifact(index, artifact)
        links = links_of(index, [entity or name])
        if not links:
            return None
        view = self._stored_view(index, entity) or view_from_links(index, entity, None, links)
        return EntityView(**dict(view), provenance=None, links=links)

    def neighbours(self, name: str, scope: str | None, kind: str | None, limit: int, offset: int) -> Neighbours | None:
        """List a page of all that is linked to what `show` finds by this name. Returns None if it finds nothing."""
        view = self.show(name, scope)
        if view is None:
            return None
        names = [own for own in (view.ref, view.entity) if own]
        return list_neighbours(self._index(scope), names, kind, limit, offset)

    def similar(self, ref: str, limit: int, scope: str | None) -> list[Similar] | None:
        """Find an artifact's likeliest duplicates. Returns None if there is no such artifact."""
        if not 1 <= limit <= MAX_SIMILAR:
            raise UsageError(f"limit: must be from 1 to {MAX_SIMILAR}")
        index = self._index(scope)
        artifact = find_artifact(index, storable(ref.strip()))
        if not artifact:
            return None
        model_names = [model.name for model in self._models]
        return find_similar(index, artifact, model_names, self._settings.search, limit)

    def conflicts(self, scope: str | None, limit: int = 50, offset: int = 0) -> Conflicts:
        """List the conflicts that stand, newest first."""
        return list_conflicts(self._index(scope), limit, offset)

    def fact(self, fact_id: str, scope: str | None, offset: int = 0) -> FactView | None:
        """Return a fact with its provenance and links, or None if there is no such fact."""
        index = self._index(scope)
        fact = index.fact(fact_id)
        if not fact:
            return None
        links = index.links(*(supporter.ref for supporter in fact.supporters))
        return FactView(**dict(fact), provenance_records=index.supporters(fact_id, offset=offset), links=links)

    def artifact(self, ref: str, scope: str | None) -> ArtifactView | None:
        """Return an artifact's provenance with its fact and links, or None if there is no such artifact."""
        index = self._index(scope)
        provenance = index.provenance(ref)
        if not provenance:
            return None
        fact = index.fact(provenance.fact_id)
        if not fact:
            return None
        return ArtifactView(**dict(provenance), fact=fact, links=index.links(ref))

    def supported_facts(self, refs: Sequence[str], scope: str | None) -> dict[str, str]:
        """Return the id of the fact that each ref supports now. A ref that is gone is left out."""
        records = self._index(scope).records(set(refs))
        return {ref: record["fact_id"] for ref, record in records.items()}

    def _index(self, scope: str | None) -> ScopeIndex:
        return self._follower.scope(checked_scope(self._settings, scope))

    def _owner_of(self, index: ScopeIndex, entity: str) -> Provenance | None:
        """Return the artifact that is the entity, as an issue is `issue:PAY-12`."""
        view = self._stored_view(index, entity)
        if view and view.ref:
            return index.provenance(view.ref)
        return None

    def _show_artifact(self, index: ScopeIndex, artifact: Provenance) -> EntityView:
        links = links_of(index, [artifact.ref])
        entity = _entity_of(artifact, links)
        view = self._stored_view(index, entity)
        if view is None or view.ref != artifact.ref:
            view = view_from_links(index, entity, artifact, links)
        return EntityView(**dict(view), provenance=artifact, links=links)

    def _stored_view(self, index: ScopeIndex, entity: str | None) -> View | None:
        """Return the merged view that the link stage has published for an entity."""
        if not entity:
            return None
        record = self._knowledge.get(entity, index.scope)
        return Knowledge.model_validate_json(record).view if record else None


def _entity_of(artifact: Provenance, links: Sequence[Relationship]) -> str | None:
    for link in links:
        if link.from_ == artifact.ref and link.evidence.rule == "id":
            return link.to
    if artifact.artifact_type == "commit":
        return f"commit:{artifact.artifact_id}"
    return None
