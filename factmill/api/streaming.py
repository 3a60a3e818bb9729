"""Streams a response from work that reports through a callback."""

import contextvars
import queue
import threading
from collections.abc import AsyncIterable, Callable, Iterator
from typing import TypeVar

from sse_starlette import EventSourceResponse, ServerSentEvent

ItemT = TypeVar("ItemT")

EVENT_STREAM = "text/event-stream"
GRACE_SECONDS = 5
"""A server that is told to stop gives the responses in progress this long to finish."""

_LINE_END = "\n"


class _Abandoned(Exception):
    """The client has gone, so the work, which may be an LLM's, need not go on."""


def items_sent_by(work: Callable[[Callable[[ItemT], None]], object]) -> Iterator[ItemT]:
    """Run `work(send)` in a thread, and yield what it sends. The iterator raises what the work raises.

    This waits for the first item, so that a bad request raises here and still gets its status.
    """
    items = queue.SimpleQueue[ItemT | Exception | None]()
    abandoned = threading.Event()

    def send(item: ItemT) -> None:
        if abandoned.is_set():
            raise _Abandoned
        items.put(item)

    def run() -> None:
        try:
            work(send)
            items.put(None)
        except Exception as error:
            items.put(error)

    def receive(item: ItemT | Exception | None) -> Iterator[ItemT]:
        try:
            while item is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
                item = items.get()
        finally:
            abandoned.set()

    # The thread gets the request's context, so that its spans belong to the request's trace.
    threading.Thread(target=contextvars.copy_context().run, args=[run], name="factmill-stream", daemon=True).start()
    first = items.get()
    if isinstance(first, Exception):
        raise first
    return receive(first)


def event_frame(name: str, document: str) -> bytes:
    """Encode one server-sent event."""
    return ServerSentEvent(document, event=name, sep=_LINE_END).encode()


def event_response(frames: Iterator[bytes] | AsyncIterable[bytes]) -> EventSourceResponse:
    """Send encoded events, with a comment now and then that keeps an idle connection open."""
    return EventSourceResponse(
        frames,
        ping_message_factory=lambda: ServerSentEvent(comment="alive", sep=_LINE_END),
        shutdown_grace_period=GRACE_SECONDS,
    )
