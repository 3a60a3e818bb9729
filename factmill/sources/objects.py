"""Reading the artifacts that a Python program hands over."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from factmill.errors import UsageError
from factmill.models.artifact import Artifact
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import to_json
from factmill.sources.payload import Payload

ArtifactLike = Artifact | Mapping[str, Any] | str | bytes
"""An artifact, its fields, or its JSON."""


def read_objects(artifacts: Iterable[ArtifactLike], name: str = "<artifacts>") -> Iterator[Payload]:
    """Yield each artifact as JSON. A payload's line is its position in the sequence, counted from 1."""
    if isinstance(artifacts, Artifact | Mapping | str | bytes):
        raise UsageError(f"expected a sequence of artifacts, not one {type(artifacts).__name__}; put it in a list")
    for line, item in enumerate(artifacts, 1):
        try:
            yield Payload(_as_json(item), name, line)
        except (TypeError, ValueError) as error:
            detail = f"cannot be written as JSON: {error}"
            yield Payload(ascii(item).encode(), name, line, InvalidInput("invalid_artifact", detail))
        except RecursionError:
            yield Payload(b"", name, line, InvalidInput("too_deep", "is nested too deeply to be written as JSON"))


def _as_json(item: object) -> bytes:
    if isinstance(item, bytes):
        return item
    if type(item) is dict:
        with suppress(TypeError, ValueError):
            encoded = to_json(item)
            # The fast encoder writes NaN as null in silence, so anything with a null takes the slow path.
            if b"null" not in encoded:
                return encoded
    text = item if isinstance(item, str) else _encode(item)
    # A lone surrogate becomes its JSON escape.
    return text.encode(errors="backslashreplace")


def _plain(value: object) -> object:
    if isinstance(value, Artifact):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode
