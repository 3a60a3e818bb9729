"""All that the commands import late, so that `factmill --help` is quick and a command loads only what it uses.

A command writes `late.Mill`, and the name is imported when that line runs. To add one, list it twice below: for the
type checker, and in `_HOMES`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from factmill.answers.evidence.labels import short_id
    from factmill.api.mcp.stdio import serve_stdio
    from factmill.api.server import serve
    from factmill.application.backups import back_up, restore
    from factmill.application.enrichment import enrich
    from factmill.application.evaluation import evaluate
    from factmill.application.index_process import IndexProcess
    from factmill.application.input_trials import try_input
    from factmill.application.mill import Mill, services_of
    from factmill.application.sync import SyncIncomplete
    from factmill.cli.progress_bar import progress_bar
    from factmill.models.schemas import SCHEMAS, json_schema
    from factmill.processors.findings import is_tie
    from factmill.retrieval.context.assembly import best_part
    from factmill.retrieval.context.profiles import Profiles
    from factmill.retrieval.embedding.embedders import load_embedders
    from factmill.settings import Settings
    from factmill.sink.runner import run_sink
    from factmill.sink.urls import database_at
    from factmill.streams.kafka.deployment import wanted_topics
    from factmill.streams.kafka.worker import run_worker
    from factmill.streams.topology import build_topology
    from factmill.telemetry.logs import LogLines
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"factmill.{_HOMES[name]}"), name)


_HOMES = {
    "short_id": "answers.evidence.labels",
    "serve_stdio": "api.mcp.stdio",
    "serve": "api.server",
    "back_up": "application.backups",
    "restore": "application.backups",
    "enrich": "application.enrichment",
    "evaluate": "application.evaluation",
    "IndexProcess": "application.index_process",
    "try_input": "application.input_trials",
    "Mill": "application.mill",
    "services_of": "application.mill",
    "SyncIncomplete": "application.sync",
    "progress_bar": "cli.progress_bar",
    "SCHEMAS": "models.schemas",
    "json_schema": "models.schemas",
    "is_tie": "processors.findings",
    "best_part": "retrieval.context.assembly",
    "Profiles": "retrieval.context.profiles",
    "load_embedders": "retrieval.embedding.embedders",
    "Settings": "settings",
    "run_sink": "sink.runner",
    "database_at": "sink.urls",
    "wanted_topics": "streams.kafka.deployment",
    "run_worker": "streams.kafka.worker",
    "build_topology": "streams.topology",
    "LogLines": "telemetry.logs",
}
