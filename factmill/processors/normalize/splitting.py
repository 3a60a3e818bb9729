"""Parting a refused page or array, so that a broken item costs only itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

from factmill.models.intake_rules import Admission
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import to_json
from factmill.processors.vendors import is_ours, translate
from factmill.processors.vendors.pages import item_lists


class Split(NamedTuple):
    """What can be saved of a refused payload. Both fields are empty if it is broken as a whole."""

    parts: list[bytes]
    """Smaller payloads that hold all of its items between them."""
    holder: bytes | None = None
    """If it is down to one broken item, the payload without that item, such as an issue without its comment."""


def split(payload: Any, admission: Admission, is_sound: Callable[[bytes], bool]) -> Split:
    """Halve a payload's list of items. `is_sound` tells whether an input would be admitted."""
    if isinstance(payload, list):
        return _split_array(payload, admission)
    if not isinstance(payload, dict) or is_ours(payload):
        return Split([])
    holder = None
    for listed in item_lists(payload):
        emptied = to_json(listed.payload_with([]))
        if not is_sound(emptied):
            continue
        if len(listed.items) > 1:
            return Split([to_json(listed.payload_with(half)) for half in _halves(listed.items)])
        holder = emptied
    return Split([], holder)


def _split_array(items: list[Any], admission: Admission) -> Split:
    if not any(_is_from_a_vendor(item, admission) for item in items):
        return Split([])
    parts = [half[0] if len(half) == 1 else half for half in _halves(items) if half]
    return Split([to_json(part) for part in parts])


def _halves(items: list[Any]) -> tuple[list[Any], list[Any]]:
    middle = len(items) // 2
    return items[:middle], items[middle:]


def _is_from_a_vendor(item: Any, admission: Admission) -> bool:
    try:
        return translate(item, admission) is not None
    except InvalidInput:
        return True
