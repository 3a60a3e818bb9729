"""What Debezium sends in place of a large column that an update did not change. Its form follows the column's type."""

import base64
import hashlib
import json
import uuid
from typing import Any

_TEXT = "__debezium_unavailable_value"
_BYTES = _TEXT.encode()
_BINARY_FORMS = (base64.b64encode(_BYTES).decode(), _BYTES.hex())
_UUID = str(uuid.UUID(bytes=hashlib.md5(_BYTES, usedforsecurity=False).digest(), version=3))
_HSTORE = {_TEXT: _TEXT}

_PLACEHOLDERS = (
    _TEXT,
    *_BINARY_FORMS,
    _HSTORE,
    json.dumps(_HSTORE, separators=(",", ":")),
    # An array of texts, binaries or UUIDs has one element, and an array of numbers has one for each byte.
    *([element] for element in (_TEXT, *_BINARY_FORMS, _UUID)),
    list(_BYTES),
    [{"scale": 0, "value": base64.b64encode(bytes([byte])).decode()} for byte in _BYTES],
)


def is_placeholder(value: Any) -> bool:
    return value in _PLACEHOLDERS
