"""Bytes to JSON values that are safe to store, or a refusal that says what is wrong and where."""

import codecs
import json
import math
from typing import Any, NoReturn

import msgspec

from factmill.models.fields import storable
from factmill.models.intake_rules import Limits
from factmill.processors.dead_letters import InvalidInput

_decode_strictly = msgspec.json.Decoder().decode


def decode(raw: bytes, limits: Limits) -> Any:
    """Parse one JSON value. NUL and lone surrogates become U+FFFD."""
    check_size(len(raw), limits)
    try:
        try:
            value, is_clean = _decode_strictly(raw), b"\\u0000" not in raw
        except (msgspec.DecodeError, UnicodeDecodeError):
            value, is_clean = _decode_leniently(raw), False
    except RecursionError:
        raise too_deep(limits) from None
    if raw.count(b"{") + raw.count(b"[") > limits.depth:
        check_depth(value, limits)
    return value if is_clean else _scrub(value)


def check_size(size: int, limits: Limits, slack: int = 0) -> None:
    if size > limits.size + slack:
        raise InvalidInput("too_large", f"the record is over the limit of {limits.size:,} bytes (setting limits.size)")


def check_depth(value: Any, limits: Limits) -> None:
    level = [value]
    for _ in range(limits.depth):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise too_deep(limits)


def too_deep(limits: Limits) -> InvalidInput:
    return InvalidInput("too_deep", f"the record is nested more than {limits.depth} levels deep (setting limits.depth)")


def _decode_leniently(raw: bytes) -> Any:
    """The slow parser takes lone surrogates and raw control characters, and its errors give the place."""
    try:
        text = raw.removeprefix(codecs.BOM_UTF8).decode()
    except UnicodeDecodeError as error:
        detail = f"byte {error.start + 1} (0x{error.object[error.start]:02x}) is not UTF-8"
        raise InvalidInput("invalid_utf8", detail) from None
    try:
        return json.loads(text, strict=False, parse_constant=_refuse_number, parse_float=_finite, parse_int=_integer)
    except json.JSONDecodeError as error:
        place = f"column {error.colno}" + (f" of the record's line {error.lineno}" if error.lineno > 1 else "")
        message = error.msg.removesuffix(" at")
        raise InvalidInput("invalid_json", f"not JSON: {message[0].lower()}{message[1:]} at {place}") from None


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse_number(text)


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        _refuse_number(text)


def _refuse_number(text: str) -> NoReturn:
    raise InvalidInput("invalid_json", f"{text[:40]} is not a number that JSON can hold; send it as text or null")


def _scrub(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {_scrub(key): _scrub(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrub(item) for item in value]
    return value
