"""The part of the application object that follows links."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property

from factmill.application.searching import Searching
from factmill.errors import UsageError
from factmill.models.entities import EntityView, Similar
from factmill.models.fields import storable
from factmill.models.records import Knowledge
from factmill.models.views import View
from factmill.processors.topics import KNOWLEDGE
from factmill.streams.topic_view import TopicView

MAX_SIMILAR = 100


class Linking(Searching):
    def show(self, name: str, *, scope: str | None = None) -> EntityView | None:
        """All that is known about one thing, or None if nothing is.

        `name` is a ref, an entity such as `person:ada`, or an id or the start of a SHA that only one artifact has.
        """
        from factmill.retrieval.entities.views import find_artifact, links_of, spelt_as_stored, view_from_links

        index, name = self._index(scope), storable(name.strip())
        artifact = find_artifact(index, name)
        entity: str | None = spelt_as_stored(name)
        if artifact is None and entity and (view := self._view(index.scope, entity)) and view.ref:
            artifact = index.provenance(view.ref)
        links = links_of(index, [artifact.ref if artifact else entity or name])
        if artifact:
            own = (link.to for link in links if link.from_ == artifact.ref and link.evidence.rule == "id")
            entity = next(own, f"commit:{artifact.artifact_id}" if artifact.artifact_type == "commit" else None)
        elif not links:
            return None
        view = self._view(index.scope, entity) if entity else None
        if view is None or (artifact and view.ref != artifact.ref):
            view = view_from_links(index, entity, artifact, links)
        return EntityView(**dict(view), provenance=artifact, links=links)

    def similar(self, ref: str, *, limit: int = 10, scope: str | None = None) -> list[Similar] | None:
        """The likeliest duplicates of an artifact among those of its type, or None if there is no such artifact."""
        from factmill.retrieval.entities.similar import find_similar
        from factmill.retrieval.entities.views import find_artifact

        if not 1 <= limit <= MAX_SIMILAR:
            raise UsageError(f"limit: must be from 1 to {MAX_SIMILAR}")
        index = self._index(scope)
        if not (artifact := find_artifact(index, storable(ref.strip()))):
            return None
        return find_similar(index, artifact, [model.name for model in self._models], self.settings.search, limit)

    def _graphml(self, scope: str | None = None, all_scopes: bool = False) -> Iterator[bytes]:
        from factmill.application.graphml import graphml

        return graphml(self._engine, None if all_scopes else self._scope(scope))

    def _view(self, scope: str, entity: str) -> View | None:
        key = f"{scope}/{entity}".encode()
        if self.settings.broker:
            record = self._knowledge_copy.get(key)
        else:
            found, record = next(self._engine.current(KNOWLEDGE, key), (key, None))
            record = record if found == key else None
        return Knowledge.model_validate_json(record).view if record else None

    @cached_property
    def _knowledge_copy(self) -> TopicView:
        self._owned.callback(vars(self).pop, "_knowledge_copy", None)
        return self._owned.enter_context(closing(TopicView(self._engine.reader([KNOWLEDGE]))))
