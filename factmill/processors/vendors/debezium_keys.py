"""The key of a Debezium record, which has the columns that tell a table's rows apart."""

import re
from typing import Any

from factmill.models.intake_rules import Limits
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.normalize.decode import decode

_KEY_START = re.compile(rb'\s*\{\s*"|Struct\{')
_STRUCT = re.compile(r"Struct\{(.*)\}", re.DOTALL)
_NEXT_COLUMN = re.compile(r",(?=[\w$]+=)")
# Debezium's topic router adds the table's name to the key. A row's id has that name already.
_ROUTER_FIELD = "__dbz__physicalTableIdentifier"


def is_row_key(key: bytes | None) -> bool:
    """Tell whether a record's key has the form that Kafka Connect's JSON or string converter gives to a row's."""
    return bool(key and _KEY_START.match(key))


def key_columns(key: bytes) -> dict[str, Any]:
    """Return a row key's columns in order, with their values. It is empty if the key cannot be read."""
    struct = _STRUCT.fullmatch(key.decode(errors="replace"))
    columns = _struct_columns(struct[1]) if struct else _json_columns(key)
    columns.pop(_ROUTER_FIELD, None)
    return columns


def _struct_columns(text: str) -> dict[str, Any]:
    pairs = [column.partition("=") for column in _NEXT_COLUMN.split(text)]
    return {name: value for name, equals, value in pairs if equals}


def _json_columns(key: bytes) -> dict[str, Any]:
    try:
        columns = decode(key, Limits())
    except InvalidInput:
        return {}
    is_wrapped = isinstance(columns, dict) and columns.keys() == {"schema", "payload"}
    if is_wrapped and isinstance(columns["schema"], dict | None):
        columns = columns["payload"]
    return columns if isinstance(columns, dict) else {}
