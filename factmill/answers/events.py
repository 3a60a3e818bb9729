"""The events that open and close the stream of an answer."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from factmill.models.answers import Answer, Event

if TYPE_CHECKING:
    from factmill.answers.question.task import Task

OnEvent = Callable[[Event], None]


def announce(on_event: OnEvent | None, task: "Task", **more: Any) -> None:
    """Send the first event, `started`."""
    if on_event:
        on_event(Event(type="started", data={"query": task.query, "intent": task.intent, **more}))


def conclude(on_event: OnEvent | None, answer: Answer) -> None:
    """Send the last two events: what was spent, and the whole answer."""
    if on_event:
        on_event(Event(type="tokens", data={"tokens_used": answer.metadata.tokens_used, "cost": answer.metadata.cost}))
        on_event(Event(type="completed", data=answer.model_dump(mode="json")))
