"""factmill turns a stream of engineering artifacts into deduplicated facts with provenance.

The public API is this module's `__all__` and `factmill.testing`. Everything else may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from factmill.errors import FactmillError, UsageError
from factmill.hooks import hook

__version__ = "0.2.0"
__all__ = [
    "Aggregate",
    "Answer",
    "ApplyReport",
    "Artifact",
    "ContentUpdate",
    "Context",
    "DeadLetter",
    "Dependency",
    "Enriched",
    "EntityView",
    "EraseReport",
    "Fact",
    "FactmillError",
    "IngestReport",
    "Invalidation",
    "Knowledge",
    "Mill",
    "Provenance",
    "Relationship",
    "Report",
    "SearchResults",
    "Settings",
    "Similar",
    "Status",
    "UsageError",
    "Watch",
    "WatchUpdate",
    "enrich",
    "hook",
    "synthesize",
]

if TYPE_CHECKING:
    from factmill.answers.answerer import synthesize
    from factmill.application.enrichment import enrich
    from factmill.application.mill import Mill
    from factmill.models.answers import Answer, Report
    from factmill.models.artifact import Artifact
    from factmill.models.changes import ApplyReport
    from factmill.models.dependencies import Dependency, Invalidation
    from factmill.models.enriched import Enriched
    from factmill.models.entities import EntityView, Similar
    from factmill.models.erasure import EraseReport
    from factmill.models.records import ContentUpdate, DeadLetter, Fact, Knowledge, Provenance, Relationship
    from factmill.models.reports import IngestReport, Status
    from factmill.models.search import Aggregate, Context, SearchResults
    from factmill.models.watches import Watch, WatchUpdate
    from factmill.settings import Settings
else:
    # Imported on first use, so that `factmill --help` is quick.
    _HOMES = {
        "answers.answerer": ["synthesize"],
        "application.enrichment": ["enrich"],
        "application.mill": ["Mill"],
        "models.answers": ["Answer", "Report"],
        "models.artifact": ["Artifact"],
        "models.changes": ["ApplyReport"],
        "models.dependencies": ["Dependency", "Invalidation"],
        "models.enriched": ["Enriched"],
        "models.entities": ["EntityView", "Similar"],
        "models.erasure": ["EraseReport"],
        "models.records": ["ContentUpdate", "DeadLetter", "Fact", "Knowledge", "Provenance", "Relationship"],
        "models.reports": ["IngestReport", "Status"],
        "models.search": ["Aggregate", "Context", "SearchResults"],
        "models.watches": ["Watch", "WatchUpdate"],
        "settings": ["Settings"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"factmill.{module}"), name)
        raise AttributeError(f"module 'factmill' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
