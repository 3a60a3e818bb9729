"""Refusing an input, with its reason and everything needed to send it again."""

import base64
import hashlib
import re

from factmill.models.intake_rules import Limits
from factmill.models.records import DeadLetter, Origin
from factmill.processors.messages import to_json
from factmill.processors.normalize.lenient import parse_leniently
from factmill.processors.normalize.secrets import mask_bytes, mask_text
from factmill.processors.step import Outgoing, Record

HOOK_FAILED = "hook_failed"

_MAX_DETAIL = 2000
_MAX_KEY = 8192
# The detail of these reasons is an exception's type, a colon and its message.
_UNEXPECTED_ERRORS = ("processor_failed", "answer_failed", HOOK_FAILED)
_ESCAPE_SLACK = 4096
# This is enough to see the end of a secret that the size limit falls inside.
_OVERHANG = 8192
# This finds a pipeline's variables, also in JSON that is broken or cut short.
_VARIABLES = re.compile(
    rb"""("variables"\s*:\s*)\[(?=\s*\{\s*"(?:key|value|variable_type)")(?:[^\]"]++|"(?:[^"\\]++|\\.?)*+"?)*+\]?"""
)


class InvalidInput(Exception):
    """The input is at fault. `reason` is a stable code, listed in docs/dead-letters.md."""

    def __init__(self, reason: str, detail: str, scope: str | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
        self.scope = scope


def dead_letter(
    error: InvalidInput,
    origin: Origin,
    original: bytes,
    scope: str,
    size_limit: int,
    mask_secrets: bool = True,
    *,
    scope_known: bool | None = None,
) -> DeadLetter:
    """Return the dead letter for an input. `scope` stands in when the input's own could not be read.

    `scope_known` is for a caller that can tell whose the input is from more than its text, such as from its key.
    """
    kept = _VARIABLES.sub(rb"\1[]", original[: size_limit + _OVERHANG])
    detail = error.detail
    if mask_secrets:
        kept = mask_bytes(kept)
        detail, _ = mask_text(detail)
    cut = max(len(original), len(kept)) > size_limit
    kept = kept[:size_limit]
    text = _as_text(kept, cut)
    scope = error.scope or scope
    if scope_known is None:
        scope_known = bool(belongs_to(original, scope))
    return DeadLetter(
        id="letter-" + hashlib.md5(f"{scope}\0{origin}\0".encode() + kept, usedforsecurity=False).hexdigest(),
        scope=scope,
        reason=error.reason,
        detail=detail[:_MAX_DETAIL].encode(errors="replace").decode(),
        origin=origin,
        payload=base64.b64encode(kept).decode() if text is None else text,
        encoding="base64" if text is None else "utf-8",
        cut=cut,
        scope_known=scope_known,
    )


def stage_letter(
    stage: str,
    error: InvalidInput,
    origin: Origin,
    record: Record,
    scope: str,
    limits: Limits,
    scope_known: bool | None,
) -> DeadLetter:
    """Return the dead letter for a record that a stage failed on, with all that `replay` needs."""
    # Base64 adds a third, and the letter has to fit its topic.
    size_limit = limits.record_size * 7 // 10
    letter = dead_letter(error, origin, record.value or b"", scope, size_limit, scope_known=scope_known)
    return with_key(letter, record.key or b"").model_copy(update={"stage": stage})


def belongs_to(original: bytes, scope: str) -> bool | None:
    """Tell whether an input names this scope or none. Returns None if it cannot be read to its end."""
    value = parse_leniently(original)
    if value is None:
        return None
    records = value if isinstance(value, list) else [value]
    named = [record.get("scope") for record in records if isinstance(record, dict)]
    return all(name in (None, scope) for name in named)


def with_key(letter: DeadLetter, key: bytes) -> DeadLetter:
    """Return a letter with its record's key, for a record that cannot be sent again without it."""
    return letter.model_copy(update={"key": key.decode(errors="replace")[:_MAX_KEY]})


def as_transformed(letter: DeadLetter) -> DeadLetter:
    """Return a letter whose payload `replay` will not give to a transform."""
    return letter.model_copy(update={"transformed": True})


def without_payload(letter: DeadLetter) -> DeadLetter:
    """Return a letter without the input's text: its payload, key and headers, and a message that may quote it."""
    detail = letter.detail
    if letter.reason in _UNEXPECTED_ERRORS:
        detail = detail.partition(": ")[0]
    withheld = {"payload": "", "encoding": "utf-8", "key": None, "headers": None, "detail": detail, "withheld": True}
    return letter.model_copy(update=withheld)


def letter_record(letter: DeadLetter) -> Outgoing:
    """Return a dead letter as a key and a value for its topic."""
    return str(letter.origin).encode(), letter.model_dump_json(exclude_none=True).encode()


def _as_text(payload: bytes, cut: bool) -> str | None:
    """Return a payload as text, or None if it must be base64. A cut may have split its last character."""
    try:
        text = payload.decode()
    except UnicodeDecodeError as error:
        if not cut or error.end < len(payload):
            return None
        text = payload[: error.start].decode()
    # A control character takes six bytes in JSON, which could outgrow the topic.
    if len(to_json(text)) > 2 * len(payload) + _ESCAPE_SLACK:
        return None
    return text
