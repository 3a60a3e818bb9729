"""Reads metrics from the catalog. A reading is an artifact's mention of a metric, so linking must be on."""

from collections.abc import Collection
from typing import Any, NamedTuple

from factmill.retrieval.filters import Filters
from factmill.retrieval.index.catalog import Catalog, listed
from factmill.retrieval.index.links import FROM_STARTS, RULE, TYPE_CODES, WORDS, starts_of
from factmill.retrieval.index.queries import filter_sql
from factmill.retrieval.index.texts import text_in

METRIC_NAMES = "\x01metric"
"""The field whose values are the names of a scope's metrics."""
METRIC_PREFIX = "metric:"

_MAX_NAMES = 100_000
_MAX_FIELDS_LENGTH = 4000
# A semicolon follows the colon, and `|` follows `{`, with which the dimensions of an entity begin.
_ENTITIES = f"""FROM (
    WITH RECURSIVE entities(entity) AS (
        SELECT 'metric:' UNION ALL
        SELECT (SELECT min(finish) FROM links WHERE scope = ? AND finish > entity AND finish < 'metric;')
        FROM entities WHERE entity NOT NULL LIMIT {_MAX_NAMES})
    SELECT entity FROM entities WHERE entity > 'metric:')"""
_READINGS = f"""
    FROM (SELECT s.ref, s.time, s.record, s.scope, s.fact_id, finish, detail
        FROM links CROSS JOIN supporters s ON s.scope = links.scope AND s.ref = start
        WHERE links.id IN (
            SELECT id FROM links WHERE scope = ?1 AND finish = ?2 AND type = {TYPE_CODES["entity_mentions"]} UNION ALL
            SELECT id FROM links WHERE scope = ?1 AND finish > ?2 || '{{{{' AND finish < ?2 || '|')
        AND {RULE} = 'reading' {{conditions}}
        ORDER BY s.time DESC, s.ref LIMIT ?) r
    CROSS JOIN facts f ON f.scope = r.scope AND f.id = r.fact_id"""
_ONLY_PART = "(SELECT iif(count(*) = 1, hex(data), NULL) FROM texts WHERE fact = f.number)"
_READING = f"""json_array(r.ref, r.time, finish, {WORDS},
    json_extract(r.record, '$.source'), json_extract(r.record, '$.artifact_type'), json_extract(r.record, '$.metadata'),
    {_ONLY_PART})"""


class StoredReading(NamedTuple):
    ref: str
    time: int
    entity: str
    words: str
    """The metric's name and its amount, as they were written."""
    source: str
    type: str
    metadata: dict[str, Any]
    texts: list[str]
    """The fact's content and body if they are short. They hold the fields of content that was an object."""


class ReadingQueries:
    """Reads the metrics of one scope."""

    def __init__(self, catalog: Catalog, scope: str) -> None:
        self._catalog = catalog
        self._scope = scope

    def names(self) -> list[str]:
        """Return the metrics' names, without their dimensions."""
        return sorted(set(map(metric_name, self._catalog.gathered("entity", _ENTITIES, self._scope))))

    def newest(self, name: str, filters: Filters, limit: int) -> list[StoredReading]:
        """Return the newest readings of a metric that meet the filters, of all its dimensions, oldest first."""
        conditions, arguments = filter_sql(filters)
        rest = _READINGS.format(conditions=conditions)
        rows = self._catalog.gathered(_READING, rest, self._scope, METRIC_PREFIX + name, *arguments, limit)
        readings = [StoredReading._make([*columns, _short_texts(part)]) for *columns, part in rows]
        return sorted(readings, key=lambda reading: (reading.time, reading.ref))

    def names_read_by(self, refs: Collection[str]) -> set[str]:
        """Return the names of the metrics that these artifacts give a reading of."""
        rest = f"FROM {FROM_STARTS} WHERE +finish GLOB 'metric:*'"
        return set(map(metric_name, self._catalog.gathered("finish", rest, listed(starts_of(self._scope, refs)))))


def _short_texts(only_part: str | None) -> list[str]:
    content, body = text_in([bytes.fromhex(only_part)]) if only_part else ("", "")
    return [content, body] if len(content) + len(body) < _MAX_FIELDS_LENGTH else ["", ""]


def metric_name(entity: str) -> str:
    return entity.removeprefix(METRIC_PREFIX).partition("{")[0]
