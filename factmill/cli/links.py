"""Commands that follow links."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli import late
from factmill.cli.options import JsonFlag, open_mill
from factmill.cli.output import joined, print_json, say, warn
from factmill.errors import FactmillError
from factmill.processors.link.rules import DIRECTIONS, VIEW_LISTS

if TYPE_CHECKING:
    from factmill.models.entities import EntityView
    from factmill.models.records import Relationship
    from factmill.models.views import Cause, Conflict, Event

# A view has no list for these links. Each is known by its label or type, and by whether it starts at the thing shown.
_OTHER_HEADINGS = {
    **{key: direction.heading for key, direction in DIRECTIONS.items() if not direction.view_field},
    ("lexical", True): "Near-duplicates",
    ("lexical", False): "Near-duplicates",
    ("semantic", True): "Near-duplicates",
    ("semantic", False): "Near-duplicates",
    ("duplicates", True): "Duplicate of",
    ("duplicates", False): "Duplicated by",
    ("references", True): "Refers to",
    ("entity_mentions", True): "Mentions",
}
_MAX_LINKS = 12
_END_OF_SHA = re.compile(r"(?<=:[0-9a-f]{10})[0-9a-f]{30}(?:[0-9a-f]{24})?$")


def show(
    name: Annotated[str, typer.Argument(metavar="REF", help="A ref, an id, or an entity such as version:4.2.")],
    as_json: JsonFlag = False,
) -> None:
    """Put together what is known about one thing: its status, timeline, fixes, blockers and conflicts."""
    with open_mill() as mill:
        view = mill.show(name)
    if view is None:
        raise FactmillError(f"nothing is known about {name}; `factmill search` finds things by their words")
    if as_json:
        print_json(view)
        return
    say(joined("  ", view.ref or view.entity, view.title))
    if view.status or view.resolution:
        say("Status: " + joined(", ", *dict.fromkeys([view.status, view.resolution])))
    if view.provenance and view.provenance.url:
        say(view.provenance.url)
    if view.attributes:
        pairs = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in view.attributes.items()]
        say("Attributes: " + ", ".join(pairs))
    _section(view, "Conflicts", "conflicts", [_conflict(conflict) for conflict in view.conflicts])
    for field, key in VIEW_LISTS.items():
        _section(view, DIRECTIONS[key].heading, field, [_cause(cause) for cause in getattr(view, field)])
    own_events = 1 if view.ref else 0
    if len(view.timeline) > own_events:
        _section(view, "Timeline", "timeline", [_event(event) for event in view.timeline])
    _other_links(view)


def similar(
    ref: Annotated[str, typer.Argument(metavar="REF", help="A ref or an id.")],
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", help="The most results.")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """List the likely duplicates of an issue or any other artifact."""
    with open_mill() as mill:
        found = mill.similar(ref, limit=limit)
    if found is None:
        raise FactmillError(f"there is no artifact {ref}; `factmill search` finds things by their words")
    if as_json:
        print_json([one.model_dump(mode="json") for one in found])
        return
    for one in found:
        line = f"{one.score:.2f}  {_event(one)}"
        notes = joined(", ", one.status, "near-duplicate" if one.near_duplicate else None)
        if notes:
            line += f"  ({notes})"
        say(line)
    if not found:
        warn("Nothing is like it.")


def _section(view: "EntityView", heading: str, field: str, lines: Sequence[str]) -> None:
    if not lines:
        return
    count = view.counts.get(field, 0)
    if count > len(lines):
        heading += f" (the newest {len(lines)} of {count:,})"
    say(f"\n{heading}")
    for line in lines:
        say(f"  {line}")


def _other_links(view: "EntityView") -> None:
    groups: dict[str, list[str]] = {}
    for link in view.links:
        starts_here = link.from_ == view.ref
        heading = _heading(link, starts_here)
        other = link.to if starts_here else link.from_
        if heading and other != view.entity:
            groups.setdefault(heading, []).append(_END_OF_SHA.sub("", other))
    if groups:
        say()
    for heading, names in groups.items():
        line = f"{heading}: {', '.join(sorted(names)[:_MAX_LINKS])}"
        if len(names) > _MAX_LINKS:
            line += f" and {len(names) - _MAX_LINKS} more"
        say(line)


def _heading(link: "Relationship", starts_here: bool) -> str | None:
    if link.type == "references" and link.label not in (None, "duplicates"):
        return f"Refers to ({link.label})" if starts_here else f"Referred to by ({link.label})"
    return _OTHER_HEADINGS.get((link.label or link.type, starts_here))


def _event(event: "Event") -> str:
    return f"{event.timestamp:%Y-%m-%d}  {_END_OF_SHA.sub('', event.ref)}  {event.title}"


def _cause(cause: "Cause") -> str:
    if cause.reverted_by:
        return f"{_event(cause)}  (reverted by {_END_OF_SHA.sub('', cause.reverted_by)})"
    return _event(cause)


def _conflict(conflict: "Conflict") -> str:
    first, second = ("either", "or") if late.is_tie(conflict.why) else ("prefer", "against")
    sides = f"{first:<9}{_event(conflict.preferred)}\n    {second:<9}{_event(conflict.other)}"
    return f"{conflict.label}: {conflict.why}\n    {sides}"


COMMANDS = (show, similar)
