"""Writes the Grafana dashboards: python -m ops.grafana.generate"""

import json
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueColorMode, LegendDisplayMode, LegendPlacement
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    DataSourceRef,
    VariableRefresh,
)

from ops.grafana.knowledge import add_knowledge

FOLDER = Path(__file__).resolve().parent / "dashboards"

_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
_OURS = '{job=~"factmill.*"}'
_STAGES = '{stage!~"input:.*"}'
_INPUTS = '{stage=~"input:.*"}'
_SELECTOR = re.compile(r"\b((?:factmill|process)_\w+|up)\b(?:\{([^}]*)\})?")


class Graph(NamedTuple):
    title: str
    unit: str
    meaning: str
    lines: dict[str, str]
    """A query for each legend."""


class Number(NamedTuple):
    title: str
    query: str
    unit: str = "short"


def rate(metric: str, by: str = "", over: str = "sum") -> str:
    """Over `sum` for what each process counts, and `max` for what every node reads from the store."""
    return f"{over} {f'by ({by}) ' if by else ''}(rate(factmill_{metric}[$__rate_interval]))"


def quantile(share: float, metric: str, by: str = "") -> str:
    name, brace, labels = metric.partition("{")
    return f"histogram_quantile({share}, {rate(f'{name}_bucket{brace}{labels}', f'le, {by}' if by else 'le')})"


def spread(metric: str) -> dict[str, str]:
    return {"median": quantile(0.5, metric), "95%": quantile(0.95, metric), "99%": quantile(0.99, metric)}


def split(label: str, query: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": query}


def rates(metric: str, label: str, over: str = "sum") -> dict[str, str]:
    return split(label, rate(metric, label, over))


def share(metric: str, part: str) -> str:
    return f"{rate(f'{metric}{{{part}}}')} / {rate(metric)}"


def highest(metric: str, label: str) -> dict[str, str]:
    return split(label, f"max by ({label}) (factmill_{metric})")


_PARTITION_RATES = rate("partition_records_total", "stage, partition", "max")

# fmt: off
PIPELINE = {
    "Now": [
        Number("Artifacts", "max(factmill_artifacts)"),
        Number("Facts", "max(factmill_facts)"),
        Number("Conflicts", 'max(factmill_links{type="conflicting_facts"})'),
        Number("Workers", "max(factmill_workers)"),
        Number("Faults", "sum(max by (kind) (factmill_faults))"),
        Number("Longest wait", 'max(factmill_stage_lag_seconds{stage!="embed"})', "s"),
    ],
    "Stages": [
        Graph("Throughput", "rps", "Records taken in by each stage.", rates(f"stage_records_total{_STAGES}", "stage")),
        Graph("Lag in seconds", "s", "How long each stage's oldest unprocessed record has waited. Only on Kafka.",
              highest(f"stage_lag_seconds{_STAGES}", "stage")),
        Graph("Lag", "short", "Input that waits. On Kafka it is in offsets, so commit markers count too.",
              highest(f"stage_lag_records{_STAGES}", "stage")),
        Graph("Busy time", "percentunit", "Time spent computing, where 100% is one core.",
              rates("stage_batch_seconds_sum", "stage")),
        Graph("What became of artifacts", "rps", "Unchanged and stale versions are dropped on purpose.",
              rates('stage_outcomes_total{stage="track", outcome!~"artifacts_.*"}', "outcome", "max")),
        Graph("Embedding backlog", "short", "Changes to facts that keyword search has, and vector search has not.",
              {"waiting": "max(factmill_embedding_backlog_records)"}),
    ],
    "Why a stage is late": [
        Graph("Held by open transactions", "short",
              "Records past the last stable offset. They cannot be read until their producer commits or aborts.",
              highest("open_transaction_records", "topic")),
        Graph("Oldest open transaction", "s", "factmill's own end within `kafka.timeout`.",
              highest("open_transaction_seconds", "topic")),
        Graph("Partition skew", "short",
              "The busiest partition's input over the mean. 1 is even, and the number of partitions is the worst.",
              split("stage", f"max by (stage) ({_PARTITION_RATES}) / (avg by (stage) ({_PARTITION_RATES}) > 0)")),
        Graph("Lag by partition", "short", "The ten largest distances from a position to the last stable offset.",
              {"{{stage}} {{partition}}": "topk(10, max by (stage, partition) (factmill_partition_lag_records))"}),
        Graph("Processes up", "short", "Those that Prometheus finds, and that answer.",
              split("job", f"sum by (job) (up{_OURS})")),
        Graph("Left to restore", "short", "Changelog records that a worker must read before it takes input.",
              split("instance", "sum by (instance) (factmill_restore_remaining_records)")),
        Graph("Stages that apply is deriving again", "short", "1 until the stage has gone over all that it stores.",
              highest("stage_sweeping", "stage")),
        Graph("Rows derived again", "short", "What `factmill apply` has done so far. It is 0 again at the end.",
              highest("stage_swept_rows", "stage")),
    ],
    "Latency": [
        Graph("Artifact to fact", "s", "From an artifact's arrival to the change in its fact.",
              spread("fact_latency_seconds")),
        Graph("Artifact to link", "s", "To a change in `relationships`. Only on Kafka.",
              spread("link_latency_seconds")),
        Graph("Artifact to enriched record", "s", "To a change in `enriched`. Only on Kafka.",
              spread("enriched_latency_seconds")),
        Graph("Artifact to invalidation", "s", "To a record in `invalidations`. Only on Kafka.",
              spread("invalidation_latency_seconds")),
    ],
    "Inputs": [
        Graph("Input throughput", "rps", "Records read from your own topics.",
              rates(f"stage_records_total{_INPUTS}", "stage")),
        Graph("What became of input", "rps", "A rejected record is a dead letter.",
              {"{{stage}} {{outcome}}": rate(f"stage_outcomes_total{_INPUTS}", "stage, outcome", "max")}),
        Graph("Input lag", "short", "Records that can be read, and have not been.",
              highest(f"stage_lag_records{_INPUTS}", "stage")),
        Graph("Input lag in seconds", "s", "How long each input's oldest unread record has waited.",
              highest(f"stage_lag_seconds{_INPUTS}", "stage")),
    ],
    "Sources and links": [
        Graph("Duplicate rate by source", "percentunit", "The share of artifacts whose fact was already known.",
              split("source", f"{rate('duplicates_total', 'source')} / {rate('supporters_total', 'source')}")),
        Graph("Since each source's last success", "s", "Its last new artifact, and a tracker's last whole sync.",
              split("source", "time() - max by (source) (factmill_source_last_artifact_timestamp_seconds)")
              | {"{{service}} sync": "time() - max by (service) (factmill_sync_last_success_timestamp_seconds)"}),
        Graph("Dead letters by reason", "short", "In the last 15 minutes. `factmill export dead-letters` has them.",
              split("reason", "max by (reason) (increase(factmill_dead_letters_total[15m]))")),
        Graph("Links and conflicts", "short", "Current links.", split("type", "max by (type) (factmill_links)")),
    ],
    "SQL sink": [
        Graph("Sink throughput", "rps", "Records written to the tables.", rates("sink_records_total", "topic")),
        Graph("Sink lag", "short", "Records that wait. During an outage it stays as it last was.",
              split("topic", "max by (topic) (factmill_sink_lag_records)")),
        Graph("Sink lag in seconds", "s", "Since the tables were last known to be current. It rises in an outage too.",
              {"lag": "max(factmill_sink_lag_seconds)"}),
        Graph("Sinks by state", "short", "A sink on `standby` waits for the one that is `following` to stop.",
              split("state", "sum by (state) (factmill_sink_state)")),
    ],
    "Processes": [
        Graph("Memory", "bytes", "Resident.", {"{{job}} {{instance}}": f"process_resident_memory_bytes{_OURS}"}),
        Graph("CPU", "percentunit", "100% is one core.",
              {"{{job}} {{instance}}": f"rate(process_cpu_seconds_total{_OURS}[$__rate_interval])"}),
        Graph("Commits", "s", "One Kafka transaction.", spread("commit_seconds")),
        Graph("Interruptions", "short", "In the last 5 minutes. A recovery follows a commit in doubt.",
              {name: f"sum(increase(factmill_{name}_total[5m]))" for name in ("rebalances", "recoveries", "stalls")}),
    ],
}

RETRIEVAL = {
    "Now": [
        Number("Requests", rate("http_requests_total"), "reqps"),
        Number("Search, 95%", quantile(0.95, 'http_request_seconds{route="/v1/search"}'), "s"),
        Number("Cache hits", share("cache_lookups_total", 'tier!="miss"'), "percentunit"),
        Number("Index lag", "max(factmill_index_lag_records)"),
    ],
    "Queries": [
        Graph("Requests by status", "reqps", "429 and 503 are load that was shed.",
              rates("http_requests_total", "status")),
        Graph("Latency by route, 95%", "s", "Until the response began.",
              split("route", quantile(0.95, "http_request_seconds", "route"))),
        Graph("Search latency by step, 95%", "s", "Searches of the index, those behind answers too.",
              split("step", quantile(0.95, "query_step_seconds", "step"))),
        Graph("Empty and degraded searches", "rps", "Degraded results were made without something.",
              {"empty": rate('searches_total{outcome="empty"}'),
               "without {{missing}}": rate('degraded_total{missing!="llm"}', "missing")}),
    ],
    "Cache": [
        Graph("Lookups by tier", "rps", "l1 is memory, l2 Redis, l3 the disk.", rates("cache_lookups_total", "tier")),
        Graph("Invalidation delay", "s", "From a change to its entries being dropped.",
              spread("cache_invalidation_delay_seconds")),
        Graph("Invalidations", "rps", "Entries dropped because the facts changed.",
              {"dropped": rate("cache_invalidations_total")}),
        Graph("Redis errors and watches", "rps", "Errors cost hits, and never fail a request.",
              {"Redis errors": rate("cache_redis_errors_total"),
               "watches {{outcome}}": rate("watch_runs_total", "outcome")}),
    ],
    "Quality, from feedback": [
        Graph("Reciprocal rank", "percentunit", "One over the rank of the first result that people chose.",
              {"mean": "max(factmill_feedback_reciprocal_rank_ratio)"}),
        Graph("Ratings", "short", "The recent mean, from 1 to 5.", {"mean": "max(factmill_feedback_rating)"}),
        Graph("Feedback", "short", "Records that are learned from.", {"records": "max(factmill_feedback_records)"}),
        Graph("Ranking models", "short", "Models that went live, lost on held-out feedback, or were rolled back.",
              split("outcome", "max by (outcome) (factmill_ranking_models_total)")),
    ],
}

ANSWERS = {
    "Now": [
        Number("Answers", rate("answers_total"), "reqps"),
        Number("Refused", share("answers_total", 'outcome="refused"'), "percentunit"),
        Number("Latency, 95%", quantile(0.95, "answer_seconds"), "s"),
        Number("LLM tokens, last hour", "sum(increase(factmill_llm_tokens_total[1h]))"),
    ],
    "Answers": [
        Graph("Answers and refusals", "rps", "A refusal means that the facts did not cover the question.",
              rates("answers_total", "outcome")),
        Graph("Latency", "s", "Of answers and reports.", spread("answer_seconds")),
        Graph("Confidence", "percentunit", "Of the answers that were given.",
              {"median": quantile(0.5, "answer_confidence_ratio"), "10%": quantile(0.1, "answer_confidence_ratio")}),
        Graph("Failed checks", "rps", "Sentences that their citations did not bear out, and answers that lost the LLM.",
              {"sentences": rate("unsupported_sentences_total"), "LLM": rate('degraded_total{missing="llm"}')}),
    ],
    "LLM and coordination": [
        Graph("LLM tokens", "rps", "Cached answers spend none.", rates("llm_tokens_total", "kind")),
        Graph("LLM cost by the hour", "short", "In the unit of `llm.prices`.",
              {"cost": f"3600 * {rate('llm_cost_total')}"}),
        Graph("Strategies", "rps", "How questions were split.", rates("coordinations_total", "strategy")),
        Graph("Parts of questions", "rps", "How each part ended.", rates("coordination_parts_total", "status")),
    ],
}
# fmt: on


def _of_deployment(query: str) -> str:
    """Limit every selector to the chosen deployment. If no target has that label, the empty value matches them all."""

    def limited(selector: re.Match[str]) -> str:
        name, matchers = selector.groups()
        others = f", {matchers}" if matchers else ""
        return f'{name}{{deployment="$deployment"{others}}}'

    return _SELECTOR.sub(limited, query)


def _panel(shown: Graph | Number, row_length: int) -> stat.Panel | timeseries.Panel:
    if isinstance(shown, Number):
        panel, lines = (
            stat.Panel().span(24 // row_length).height(4).color_mode(BigValueColorMode.NONE),
            {"": shown.query},
        )
        panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    else:
        legend = common.VizLegendOptions().display_mode(LegendDisplayMode.LIST).placement(LegendPlacement.BOTTOM)
        panel, lines = timeseries.Panel().span(12).height(8).min(0).fill_opacity(10), shown.lines
        panel.description(shown.meaning).legend(legend.show_legend(True))
    for letter, (name, query) in zip("ABCDEFGH", lines.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(letter).expr(_of_deployment(query)).legend_format(name).range())
    return panel.title(shown.title).unit(shown.unit).datasource(_SOURCE)


def _add_metrics(rows: dict[str, list[Graph | Number]], board: dashboard.Dashboard) -> None:
    deployment = dashboard.QueryVariable("deployment").label("Deployment").datasource(_SOURCE)
    deployment.query(f"label_values(up{_OURS}, deployment)").refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    board.time("now-30m", "now").refresh("10s")
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.with_variable(deployment)
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading))
        for shown in panels:
            board.with_panel(_panel(shown, len(panels)))


DASHBOARDS = {
    "pipeline": ("Pipeline", partial(_add_metrics, PIPELINE)),
    "retrieval": ("Retrieval and cache", partial(_add_metrics, RETRIEVAL)),
    "answers": ("Answers", partial(_add_metrics, ANSWERS)),
    "knowledge": ("Knowledge", add_knowledge),
}


def render(name: str) -> str:
    title, add_panels = DASHBOARDS[name]
    others = dashboard.DashboardLink("factmill").type(DashboardLinkType.DASHBOARDS).tags(["factmill"])
    board = (
        dashboard.Dashboard(f"factmill: {title}")
        .uid(f"factmill-{name}")
        .tags(["factmill"])
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True))
    )
    add_panels(board)
    document = json.loads(JSONEncoder().encode(board.build()))
    for number, panel in enumerate(document["panels"], 1):
        panel["id"] = number
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    for name in DASHBOARDS:
        (FOLDER / f"{name}.json").write_text(render(name))
