"""Every metric. A label's values come from the code, or pass through `BoundedLabel`. None is a user's text.

Those of the process count what it has done since it started. A `CollectedMetric` is read when a node is scraped. Every
node reports the same value for those of the store, so a query takes their `max`.
"""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from factmill import __version__
from factmill.telemetry.instruments import CollectedMetric, SampledHistogram

disable_created_metrics()  # type: ignore[no-untyped-call]

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, registry=REGISTRY)


def _histogram(name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = _SECONDS) -> Histogram:
    return Histogram(name, meaning, labels, registry=REGISTRY, buckets=buckets)


_gauge("factmill_build_info", "Always 1.", "version").labels(__version__).set(1)

# The stages.
STAGE_RECORDS = _counter("factmill_stage_records_total", "Records that a stage has taken in.", "stage")
STAGE_SECONDS = _histogram("factmill_stage_batch_seconds", "Time to compute one batch.", "stage")
COMMIT_SECONDS = _histogram("factmill_commit_seconds", "Time to commit one Kafka transaction.")
RECOVERIES = _counter("factmill_recoveries_total", "Times that a partition was fenced and opened again after a fault.")
STALLS = _counter("factmill_stalls_total", "Times that a worker found input not moving, and connected again.")
REBALANCES = _counter("factmill_rebalances_total", "Times that a worker was given its partitions.")
FACT_LATENCY = SampledHistogram(
    "factmill_fact_latency_seconds", "From an artifact's arrival to the change in its fact.", _SECONDS, REGISTRY
)
LINK_LATENCY = SampledHistogram(
    "factmill_link_latency_seconds", "From an artifact's arrival to a change in a link.", _SECONDS, REGISTRY
)
ENRICHED_LATENCY = SampledHistogram(
    "factmill_enriched_latency_seconds", "From an artifact's arrival to an enriched record.", _SECONDS, REGISTRY
)
INVALIDATION_LATENCY = SampledHistogram(
    "factmill_invalidation_latency_seconds", "From an artifact's arrival to an invalidation.", _SECONDS, REGISTRY
)
RESTORE_REMAINING = _gauge(
    "factmill_restore_remaining_records", "What a worker has yet to read to restore a table.", "stage", "partition"
)
SUPPORTERS = _counter("factmill_supporters_total", "Artifacts that came to support a fact.", "source")
DUPLICATES = _counter("factmill_duplicates_total", "Those among them whose fact was already known.", "source")
LAST_ARTIFACT = _gauge(
    "factmill_source_last_artifact_timestamp_seconds", "When a source last gave a fact a new supporter.", "source"
)

# Queries and answers.
HTTP_REQUESTS = _counter("factmill_http_requests_total", "Requests, by route and status.", "route", "status")
HTTP_SECONDS = _histogram("factmill_http_request_seconds", "Time until a response began.", "route")
QUERY_SECONDS = _histogram("factmill_query_step_seconds", "Time in each step of a search; `total` is all.", "step")
SEARCHES = _counter("factmill_searches_total", "Searches of the index, by `found` or `empty`.", "outcome")
DEGRADED = _counter("factmill_degraded_total", "Results made without something, by what it was.", "missing")
ANSWERS = _counter("factmill_answers_total", "Answers, by `answered`, `low_confidence` or `refused`.", "outcome")
ANSWER_SECONDS = _histogram("factmill_answer_seconds", "Time to make an `answer` or a `report`.", "kind")
CONFIDENCE = _histogram("factmill_answer_confidence_ratio", "The confidence of answers given.", buckets=_SHARES)
UNSUPPORTED = _counter("factmill_unsupported_sentences_total", "Sentences that failed the citation check.")
LLM_TOKENS = _counter("factmill_llm_tokens_total", "Tokens spent, by `prompt` or `completion`.", "kind")
LLM_COST = _counter("factmill_llm_cost_total", "Their cost, in the unit of `llm.prices`.")
COORDINATIONS = _counter("factmill_coordinations_total", "Questions, by the strategy that answered them.", "strategy")
COORDINATION_PARTS = _counter("factmill_coordination_parts_total", "Their parts, by how each ended.", "status")
INDEX_REBUILDS = _counter(
    "factmill_index_rebuilds_total", "Times that an index could not go on from its positions, and was built again."
)

# The cache.
CACHE_LOOKUPS = _counter("factmill_cache_lookups_total", "Lookups, by `l1`, `l2`, `l3` or `miss`.", "tier")
CACHE_INVALIDATIONS = _counter("factmill_cache_invalidations_total", "Entries dropped because the facts changed.")
CACHE_DELAY = _histogram("factmill_cache_invalidation_delay_seconds", "From a change's writing to its taking effect.")
CACHE_REDIS_ERRORS = _counter("factmill_cache_redis_errors_total", "Calls to Redis that failed or were too slow.")
WATCH_RUNS = _counter("factmill_watch_runs_total", "Watches that were `recomputed`, and those that `fired`.", "outcome")

# The sink.
SINK_STATE = _gauge("factmill_sink_state", "1 for the sink's state: `following`, `standby` or `outage`.", "state")
SINK_RECORDS = _counter("factmill_sink_records_total", "Records that a sink has written or withdrawn.", "topic")
SINK_LAG = _gauge("factmill_sink_lag_records", "Records that a sink knows of and has not read.", "topic")
SINK_LAG_SECONDS = _gauge("factmill_sink_lag_seconds", "Time since a sink's tables were last known to be current.")
SINK_RELOADS = _counter("factmill_sink_reloads_total", "Times that a sink began to replace every row.")

# Feedback is read from the store, over all scopes.
FEEDBACK = CollectedMetric("factmill_feedback_records", "Feedback that is learned from.")
FEEDBACK_RANK = CollectedMetric(
    "factmill_feedback_reciprocal_rank_ratio", "One over the rank of the first result chosen."
)
FEEDBACK_RATING = CollectedMetric("factmill_feedback_rating", "The mean of recent ratings, from 1 to 5.")
FEEDBACK_DRIFT = CollectedMetric(
    "factmill_feedback_drift", "The largest shift in what people choose, in standard deviations."
)
RANKING_MODELS = CollectedMetric(
    "factmill_ranking_models_total", "Models `promoted`, `rejected` or `rolled_back`.", "outcome"
)

# The store.
STORE_UP = CollectedMetric(
    "factmill_store_up", "1 if the broker or the database answered; if 0, the rest are left out."
)
FAULTS = CollectedMetric(
    "factmill_faults", "What `status` finds wrong. While there is any, health is not `ok`.", "kind"
)
WARNINGS = CollectedMetric(
    "factmill_warnings", "What `status` warns of, such as an input that was created again.", "kind"
)
STAGE_LAG = CollectedMetric("factmill_stage_lag_records", "Input that a stage has not processed.", "stage")
STAGE_LAG_SECONDS = CollectedMetric(
    "factmill_stage_lag_seconds", "How long a stage's oldest unprocessed input has waited. Only on Kafka.", "stage"
)
PARTITION_LAG = CollectedMetric(
    "factmill_partition_lag_records", "From a stage's position to the last stable offset.", "stage", "partition"
)
PARTITION_RECORDS = CollectedMetric(
    "factmill_partition_records_total", "Input that has been written for a stage, in offsets.", "stage", "partition"
)
OPEN_TRANSACTION_RECORDS = CollectedMetric(
    "factmill_open_transaction_records",
    "Input past the last stable offset, which cannot be read yet.",
    "stage",
    "topic",
)
OPEN_TRANSACTION_SECONDS = CollectedMetric(
    "factmill_open_transaction_seconds", "How long the oldest transaction in an input has been open.", "stage", "topic"
)
STAGE_SWEEPING = CollectedMetric(
    "factmill_stage_sweeping", "1 while a stage derives its results again after `apply`.", "stage"
)
STAGE_SWEPT = CollectedMetric("factmill_stage_swept_rows", "The rows that it has done so far, or else 0.", "stage")
STAGE_OUTCOMES = CollectedMetric(
    "factmill_stage_outcomes_total", "What a stage has made of its input.", "stage", "outcome"
)
WORKERS = CollectedMetric("factmill_workers", "Workers in the group. Only on Kafka.")
ARTIFACTS = CollectedMetric("factmill_artifacts", "Current artifacts.")
FACTS = CollectedMetric("factmill_facts", "Current facts.")
LINKS = CollectedMetric("factmill_links", "Current links. Conflicts are the type `conflicting_facts`.", "type")
DEAD_LETTERS = CollectedMetric("factmill_dead_letters_total", "Dead letters written, replayed or not.", "reason")
EMBEDDING_BACKLOG = CollectedMetric(
    "factmill_embedding_backlog_records", "Changes to facts that wait for their vectors."
)
INDEX_LAG = CollectedMetric("factmill_index_lag_records", "Records that this node has not made searchable.")
INDEX_FOLLOWING = CollectedMetric(
    "factmill_index_following", "1 unless this node's index has failed to follow the topics."
)
LAST_SYNC = CollectedMetric(
    "factmill_sync_last_success_timestamp_seconds", "When all of a tracker's projects were last synced.", "service"
)

# A series that is born with its first event hides that event from `rate`.
for _metric, _values in (
    (SEARCHES, ("found", "empty")),
    (DEGRADED, ("vectors", "embedder", "index", "llm")),
    (ANSWERS, ("answered", "low_confidence", "refused")),
    (LLM_TOKENS, ("prompt", "completion")),
    (CACHE_LOOKUPS, ("l1", "l2", "l3", "miss")),
    (WATCH_RUNS, ("recomputed", "fired")),
):
    for _value in _values:
        _metric.labels(_value)
