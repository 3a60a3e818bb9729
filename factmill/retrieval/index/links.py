"""How the catalog stores a link. Links outnumber all its other records, so a row holds nothing twice.

The table is ordered by id. The ids of all links with one start begin alike, so only the finish needs an index.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from factmill.processors.relationships import ID_PREFIX, id_start, read_relationship

# A type is stored as its place here. After a change, raise `FORMAT` in catalog.py.
_TYPES = (
    "entity_mentions",
    "temporal_sequence",
    "references",
    "causal_dependency",
    "conflicting_facts",
    "near_duplicate",
    "related_source",
)
TYPE_CODES = {name: code for code, name in enumerate(_TYPES)}

LINK_COLUMNS = "json_array(lower(hex(links.id)), links.type, start, finish, json(detail))"
"""This selects what `link_record` reads."""
LABEL = "json_extract(detail, '$[0]')"
RULE = "json_extract(detail, '$[3]')"
WORDS = "json_extract(detail, '$[4]')"
FROM_STARTS = (
    "json_each(?) starts CROSS JOIN links NOT INDEXED"
    " ON links.id BETWEEN bytes_of(starts.value) AND bytes_of(starts.value || 'ffffffffffffffff')"
)
"""This joins the links that start at some refs. Its argument is `listed(starts_of(...))`."""

_encode = msgspec.json.Encoder().encode


def stored_id(link_id: str) -> bytearray:
    return bytearray.fromhex(link_id.removeprefix(ID_PREFIX))


def type_name(code: int) -> str:
    return _TYPES[code]


def starts_of(scope: str, refs: Iterable[str]) -> list[str]:
    return [id_start(scope, ref) for ref in dict.fromkeys(refs)]


def link_row(scope: str, link_id: str, record: bytes) -> tuple[bytearray, str, int, str, str, str]:
    """Return the columns for a record of `relationships`. Raises ValueError or KeyError if it is malformed."""
    link = read_relationship(record)
    evidence = link.evidence
    detail = _encode((link.label, link.confidence, evidence.fact_ids, evidence.rule, evidence.words))
    return stored_id(link_id), scope, TYPE_CODES[link.type], link.start, link.end, detail.decode()


def link_record(scope: str, columns: list[Any]) -> dict[str, Any]:
    """Return a link as it was published."""
    hex_id, code, start, finish, (label, confidence, fact_ids, rule, words) = columns
    return {
        "id": ID_PREFIX + hex_id,
        "scope": scope,
        "type": _TYPES[code],
        "from": start,
        "to": finish,
        "label": label,
        "confidence": confidence,
        "evidence": {"fact_ids": fact_ids, "rule": rule, "words": words},
    }
