"""The invented history that every release's stores hold, and the edits that the tests make afterwards.

The stores of all releases are tested against this file, so the history must stay as it is.
"""

import json
import os
from pathlib import Path

from factmill.testing import comment, commit, deleted, issue, metric

SCOPE = "default"
OTHER_SCOPE = "harbour"
FOLDER_SCOPE = "handbook"
LEARNING_SCOPE = "library"
SYNC_SCOPE = "tracker"
SESSION = "monday"
WATCH = "ticket-printer"
QUESTION = "Why does the ticket printer jam?"
FIX = "a41c07d95be3f2806c1d4e7a9b35f0c28d6e1b74"
REVERT = "b7e2905c3a18d46f0b9c7e5d21a843f6c0d97e15"
LATER_FIX = "c93f1a60d7b2e8455a0c6f3e19d7b28a4e5c0f61"
HANDBOOK = {
    "lifeboats.md": "# Lifeboats\n\nEach lifeboat is lowered once a month.\n",
    "fuel.md": "# Fuel\n\nThe tanks are filled at the north quay.\n",
}
_HANDBOOK_TIME = 1_767_225_600
_EXPORTS = ("artifacts", "facts", "provenance", "knowledge", "relationships", "dead-letters")
_CENTURY = 100 * 365 * 86_400


def day(number):
    return f"2026-02-{number:02}T10:00:00Z"


def page(name, text, number, source="wiki", **fields):
    return {"id": name, "source": source, "type": "page", "content": text, "timestamp": day(number)} | fields


def printer_issue(cause, number):
    description = f"The ticket printer jams because {cause}."
    fields = {"timestamp": day(2), "updated": day(number), "project": "FER", "status": "Open", "assignee": "mira"}
    return issue("FER-1", "Ticket printer jams", description, **fields)


FIRST = [
    printer_issue("the tray is bent", 2),
    comment("youtrack:FER-1", 1, "It began after the move to pier four, says @tomas.", timestamp=day(3)),
    issue("FER-2", "Timetable shows the wrong pier", "This is caused by FER-1.", timestamp=day(3), project="FER"),
    issue("FER-3", "Winter fares are missing", timestamp=day(3), links=[{"type": "is blocked by", "target": "FER-2"}]),
    issue("FER-4", "Gangway light flickers", timestamp=day(3)),
    comment("youtrack:FER-4", 1, "The electrician comes on Thursday.", timestamp=day(4)),
    commit(FIX, "Slow the paper feed\n\nFixes FER-1.", timestamp=day(4), project="ferry/kiosk", author="tomas"),
    commit(REVERT, f'Revert "Slow the paper feed"\n\nThis reverts commit {FIX}.', timestamp=day(5)),
    page("bicycles", "Bicycles travel free on every crossing", 1),
    page("bicycles.md", "bicycles travel free on  every crossing", 2, source="docs"),
    page("radio", "The night crew checks the radio and the flares before each departure from the island", 1),
    page("radio-copy", "The night crew checks the radio and the flares before each departure from the island pier", 2),
    page("loading", "Slow car loading", 1),
    page("plans", "The spring timetable waits for FER-9.", 4),
    metric("boarding-1", "Boarding success rate: 91%", timestamp=day(2)),
    metric("boarding-2", "Boarding success rate: 99%", timestamp=day(4)),
    page("weekly", "Boarding success rate: 95%", 4),
    issue("FER-1", "Crane inspection is overdue", timestamp=day(2), scope=OTHER_SCOPE),
    page("bicycles", "Bicycles travel free on every crossing", 1, scope=OTHER_SCOPE),
]
SECOND = [
    printer_issue("the paper is damp", 6),
    deleted("youtrack", "FER-4", updated=day(6)),
    {"id": "FER-8", "source": "youtrack", "partial": True, "status": "Done", "updated": day(20)},
    '{"id": "FER-5", "source": "youtr',
    {"id": "no-source", "content": "This dead letter is discarded."},
]
UNREAD = page("tides", "Spring tides close the south ramp", 7)
"""On Kafka this waits in the `artifacts` topic, sent after the last worker had stopped."""

EDITS = [
    printer_issue("the roller is worn", 10),
    deleted("gitlab", REVERT, updated=day(10)),
    page("fares", "Bicycles travel free on every crossing", 10, source="forum"),
    commit(LATER_FIX, "Read the pier from the timetable\n\nFixes FER-2.", timestamp=day(10)),
    issue("FER-9", "Publish the spring timetable", timestamp=day(10)),
    issue("FER-8", "Repaint the waiting room", timestamp=day(10), status="Open"),
    page("radio-2", "The night crew checks the radio and the flares before each departure from the island quay", 10),
    metric("boarding-3", "Boarding success rate: 97%", timestamp=day(11)),
    deleted("wiki", "weekly", updated=day(10)),
]
STALE = [
    issue("FER-2", "An older title", timestamp=day(1)),
    issue("FER-4", "Gangway light flickers", timestamp=day(3)),
]


def settings(api):
    """Every result goes to the disk cache, and does not expire there."""
    cache = {"l3_seconds": _CENTURY, "l3_confidence": 0, "l3_cost_ms": 0}
    return api.settings() | {"cache": cache}


def write_handbook(names=tuple(HANDBOOK)):
    folder = Path("handbook")
    folder.mkdir()
    for name in names:
        (folder / name).write_text(HANDBOOK[name])
        os.utime(folder / name, (_HANDBOOK_TIME, _HANDBOOK_TIME))
    return folder


def contents(mill):
    """All that a store holds, as the public API gives it."""
    found = {kind: [json.loads(line) for line in mill.export(kind, all_scopes=True)] for kind in _EXPORTS}
    found["dead-letters"].sort(key=lambda letter: letter["id"])
    found["watches"] = [watch.model_dump(mode="json") for watch in mill.watches()]
    found["session"] = [turn.model_dump(mode="json") for turn in mill.history(session=SESSION)]
    found["learning"] = [mill.learning(scope=scope).model_dump(mode="json") for scope in (SCOPE, LEARNING_SCOPE)]
    found["counts"] = mill.status().model_dump(include={"artifacts", "facts", "dead_letters"})
    return found
