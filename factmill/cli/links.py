"""Commands that follow links."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli.options import JsonFlag, open_mill
from factmill.cli.output import print_json, say, warn
from factmill.errors import FactmillError

if TYPE_CHECKING:
    from factmill.models.entities import EntityView
    from factmill.models.views import Cause, Conflict, Event

_CAUSES = {"fixes": "Fixed by", "blockers": "Blocked by", "blocks": "Blocks", "causes": "Caused by"}
# The links that a view has no list for: by label or type, the heading when one starts here, and when it ends here.
_LINKS = {
    "fixes": ("Fixes", None),
    "reverts": ("Reverts", "Reverted by"),
    "causes": ("Causes", None),
    "lexical": ("Near-duplicates", "Near-duplicates"),
    "semantic": ("Near-duplicates", "Near-duplicates"),
    "references": ("Refers to", None),
    "entity_mentions": ("Mentions", None),
}
_MOST_LINKS = 12
_SHA = re.compile(r"(?<=:[0-9a-f]{10})[0-9a-f]{30}(?:[0-9a-f]{24})?$")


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
    say("  ".join(filter(None, (view.ref or view.entity, view.title))))
    if standing := [word for word in (view.status, view.resolution) if word]:
        say("Status: " + ", ".join(dict.fromkeys(standing)))
    if view.provenance and view.provenance.url:
        say(view.provenance.url)
    _section(view, "Conflicts", "conflicts", [_conflict(conflict) for conflict in view.conflicts])
    for field, heading in _CAUSES.items():
        _section(view, heading, field, [_cause(cause) for cause in getattr(view, field)])
    if len(view.timeline) > bool(view.ref):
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
        notes = ", ".join(filter(None, (one.status, "near-duplicate" if one.near_duplicate else None)))
        say(f"{one.score:.2f}  {_event(one)}" + (f"  ({notes})" if notes else ""))
    if not found:
        warn("Nothing is like it.")


def _section(view: "EntityView", heading: str, field: str, lines: Sequence[str]) -> None:
    if lines:
        count = view.counts.get(field, 0)
        say(f"\n{heading}" + (f" (the newest {len(lines)} of {count:,})" if count > len(lines) else ""))
        for line in lines:
            say(f"  {line}")


def _other_links(view: "EntityView") -> None:
    groups: dict[str, list[str]] = {}
    for link in view.links:
        is_incoming = link.from_ != view.ref
        heading = _LINKS.get(link.label or link.type, (None, None))[is_incoming]
        if heading and (other := link.from_ if is_incoming else link.to) != view.entity:
            groups.setdefault(heading, []).append(_SHA.sub("", other))
    if groups:
        say()
    for heading, names in groups.items():
        more = f" and {len(names) - _MOST_LINKS} more" if len(names) > _MOST_LINKS else ""
        say(f"{heading}: {', '.join(sorted(names)[:_MOST_LINKS])}{more}")


def _event(event: "Event") -> str:
    return f"{event.timestamp:%Y-%m-%d}  {_SHA.sub('', event.ref)}  {event.title}"


def _cause(cause: "Cause") -> str:
    return _event(cause) + (f"  (reverted by {_SHA.sub('', cause.reverted_by)})" if cause.reverted_by else "")


def _conflict(conflict: "Conflict") -> str:
    sides = f"prefer   {_event(conflict.preferred)}\n    against  {_event(conflict.other)}"
    return f"{conflict.label}: {conflict.why}\n    {sides}"


COMMANDS = (show, similar)
