"""A kit for testing code that feeds or reads factmill.

with Harness() as mill:
    mill.send(commit("a1", "Gateway uses mTLS"), issue("OPS-2", "gateway uses mTLS"))
    [fact] = mill.facts()
"""

import tempfile
import uuid
from contextlib import closing
from typing import Any, Self

from factmill.application.mill import Mill, services_of
from factmill.models.records import ContentUpdate, DeadLetter, Fact, Knowledge, Provenance, Relationship
from factmill.models.reports import IngestReport
from factmill.processors.topics import CONTENT_UPDATES
from factmill.settings import Settings
from factmill.sources.objects import ArtifactLike
from factmill.streams.engine import read_to_end

__all__ = ["Harness", "comment", "commit", "deleted", "issue", "metric"]

_WAIT_SECONDS = 120


class Harness:
    """A Mill whose every call returns once it has been processed, and whose results are lists.

    With no argument it is embedded in a temporary folder, has no embedder, and ignores the environment and
    `factmill.toml`; keyword arguments are settings. Given a Mill, such as one on Kafka, it works
    in a scope of its own. A hook is given by its name or as the function, as in `hooks={"transform": [redact]}`.
    """

    def __init__(self, mill: Mill | None = None, /, **settings: Any) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        if mill:
            self.mill = mill
            self.scope = f"test-{uuid.uuid4().hex[:12]}"
        else:
            self._folder = tempfile.TemporaryDirectory(prefix="factmill-")
            defaults = {"data": self._folder.name, "embedder": "none"}
            self.mill = Mill(Settings.alone(**defaults | settings))
            self.scope = self.mill.settings.scope

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Remove the temporary folder. A Mill that was given stays open."""
        if self._folder:
            self.mill.close()
            self._folder.cleanup()

    def send(self, *artifacts: ArtifactLike) -> IngestReport:
        """Ingest artifacts, and wait until they are processed."""
        report = self.mill.ingest(artifacts, scope=self.scope)
        self.mill.wait(_WAIT_SECONDS)
        return report

    def facts(self) -> list[Fact]:
        """List the facts in order of their content."""
        return sorted(self.mill.facts(scope=self.scope), key=lambda fact: (fact.content, fact.body))

    def provenance(self) -> list[Provenance]:
        """List each artifact's provenance."""
        return list(self.mill.provenance(scope=self.scope))

    def knowledge(self, kind: str | None = None) -> list[Knowledge]:
        """List the knowledge records, or those of one kind."""
        return [found for found in self.mill.knowledge(scope=self.scope) if kind in (None, found.kind)]

    def relationships(self, type: str | None = None) -> list[Relationship]:
        """List the links, or those of one type, in order of their type and ends."""
        found = (link for link in self.mill.relationships(scope=self.scope) if type in (None, link.type))
        return sorted(found, key=lambda link: (link.type, link.from_, link.to))

    def dead_letters(self) -> list[DeadLetter]:
        """List the open dead letters."""
        return list(self.mill.dead_letters(scope=self.scope))

    def content_updates(self) -> list[ContentUpdate]:
        """List all updates so far, by fact id, and for each fact in the order in which they were written."""
        with closing(services_of(self.mill).engine.reader([CONTENT_UPDATES])) as reader:
            records = [record for run in read_to_end(reader) for record in run.records]
        prefix = f"{self.scope}/".encode()
        mine = [record.value or b"" for record in records if (record.key or b"").startswith(prefix)]
        return sorted(map(ContentUpdate.model_validate_json, mine), key=lambda update: update.fact_id)


def commit(sha: str, message: str, **fields: Any) -> dict[str, Any]:
    """Make a GitLab commit. In all these functions, keywords are the artifact's fields, or else its metadata."""
    return {"id": sha, "source": "gitlab", "type": "commit", "content": {"message": message}} | fields


def issue(key: str, title: str, description: str = "", **fields: Any) -> dict[str, Any]:
    """Make a YouTrack issue."""
    content = {"title": title, "description": description}
    return {"id": key, "source": "youtrack", "type": "issue", "content": content} | fields


def comment(parent: str, number: int | str, text: str, **fields: Any) -> dict[str, Any]:
    """Make a comment on the artifact whose ref is `parent`."""
    source, _, parent_id = parent.partition(":")
    identity = {"id": f"{parent_id}/comment-{number}", "source": source, "parent": parent}
    return identity | {"type": "comment", "content": text} | fields


def metric(name: str, text: str, **fields: Any) -> dict[str, Any]:
    """Make a reading from analytics."""
    return {"id": name, "source": "analytics", "type": "metric", "content": text} | fields


def deleted(source: str, artifact_id: str, **fields: Any) -> dict[str, Any]:
    """Make the deletion of an artifact."""
    return {"id": artifact_id, "source": source, "deleted": True} | fields
