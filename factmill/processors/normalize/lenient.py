"""Reading what can be read of an input that was refused, to tell whose it is and whether it may be kept."""

import json
import re
from collections.abc import Callable
from typing import Any

# Single quotes count too, since an object that cannot be written as JSON is kept as Python writes it.
_STRING = rb""""(?:[^"\\]++|\\.?)*+"?|'(?:[^'\\]++|\\.?)*+'?"""
_TOKEN = re.compile(rb"(?P<string>%s)(?P<colon>\s*:)?|(?P<open>[{\[])|[}\]]" % _STRING, re.DOTALL)


def parse_leniently(raw: bytes, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """Parse JSON of any size, even with NaN or with bytes that are not UTF-8. Returns None if it is broken or cut."""
    try:
        return json.loads(raw.decode("utf-8-sig", errors="replace"), strict=False, object_hook=object_hook)
    except (ValueError, RecursionError):
        return None


def top_level_names(raw: bytes) -> set[str]:
    """Return the names of an object's own fields, as far as its JSON goes."""
    names = set()
    depth = 0
    for token in _TOKEN.finditer(raw):
        if token["open"]:
            depth += 1
        elif not token["string"]:
            depth -= 1
        elif token["colon"] and depth == 1:
            names.add(token["string"][1:-1].decode(errors="replace"))
    return names
