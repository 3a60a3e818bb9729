"""The event stream. One thread follows the topics for all of its clients."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from factmill.api.access import ReadAccess
from factmill.application.mill import Mill
from factmill.application.watching import watch_updates
from factmill.errors import FactmillError
from factmill.models.fields import Scope
from factmill.models.records import ContentUpdate
from factmill.processors.topics import ANSWERS, CONTENT_UPDATES
from factmill.streams import engine

log = logging.getLogger(__name__)

router = APIRouter(prefix="/v1", tags=["watches"])

EventKind = Literal["watch", "update"]

_EVENTS = "text/event-stream"
_TOPICS = {"watch": ANSWERS, "update": CONTENT_UPDATES}
_TICK_SECONDS = 0.25
_KEEP_ALIVE_TICKS = 60
_MOST_WAITING = 16 * 2**20
"""A client that is this many bytes behind is cut off."""


@dataclass(eq=False)
class _Subscriber:
    scope: str
    loop: asyncio.AbstractEventLoop
    frames: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)
    sent: int = 0
    taken: int = 0

    def send(self, frames: str | None) -> None:
        """None ends its stream."""
        if self.sent - self.taken <= _MOST_WAITING:
            self.sent += len(frames or "")
            with suppress(RuntimeError):
                is_behind = self.sent - self.taken > _MOST_WAITING
                self.loop.call_soon_threadsafe(self.frames.put_nowait, None if is_behind else frames)


class _Feed:
    """Reads one topic for as long as it has clients."""

    def __init__(self, mill: Mill, kind: str) -> None:
        self._mill, self._kind = mill, kind
        self._clients: set[_Subscriber] = set()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def join(self, client: _Subscriber) -> None:
        with self._lock:
            if not self._thread:
                reader = self._mill._tail([_TOPICS[self._kind]])
                self._thread = threading.Thread(target=self._follow, args=[reader], name="factmill-events", daemon=True)
                self._thread.start()
            self._clients.add(client)

    def leave(self, client: _Subscriber) -> None:
        self._clients.discard(client)

    def close(self) -> None:
        self._clients.clear()
        if thread := self._thread:
            thread.join()

    def _follow(self, reader: engine.TopicReader) -> None:
        with closing(reader):
            while True:
                with self._lock:
                    if not self._clients:
                        self._thread = None
                        return
                try:
                    self._pass_on(reader.poll(_TICK_SECONDS))
                except FactmillError as error:
                    log.warning("the event stream has ended: %s", error)
                    while self._clients:
                        self._clients.pop().send(None)

    def _pass_on(self, runs: list[engine.PartitionRecords]) -> None:
        frames: dict[str, list[str]] = {}
        for scope, document in self._documents(runs):
            frames.setdefault(scope, []).append(f"event: {self._kind}\ndata: {document}\n\n")
        for client in self._clients.copy():
            if client.scope in frames:
                client.send("".join(frames[client.scope]))

    def _documents(self, runs: list[engine.PartitionRecords]) -> Iterator[tuple[str, str]]:
        records = (record for run in runs for record in run.records)
        if self._kind == "watch":
            yield from ((update.scope, update.model_dump_json()) for update in watch_updates(records))
        for record in records:
            with suppress(ValidationError):
                change = ContentUpdate.model_validate_json(record.value or b"")
                yield change.scope, change.model_dump_json()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.feeds = feeds = {kind: _Feed(app.state.mill, kind) for kind in _TOPICS}
    try:
        yield
    finally:
        for feed in feeds.values():
            await asyncio.to_thread(feed.close)


@router.get("/events", response_class=StreamingResponse, responses={200: {"content": {_EVENTS: {}}}})
async def events(
    request: Request,
    access: ReadAccess,
    scope: Scope | None = None,
    kinds: Annotated[list[EventKind] | None, Query(alias="type", description="Unset: `watch`.")] = None,
) -> StreamingResponse:
    """Server-sent events without end: `ready`, and from then on each `watch` update or content `update` of a scope."""
    client = _Subscriber(access.scope(scope), asyncio.get_running_loop())
    feeds = [request.app.state.feeds[kind] for kind in set(kinds or ["watch"])]
    frames = _frames(client, feeds, request.app.state.stop)
    return StreamingResponse(frames, media_type=_EVENTS, headers={"Cache-Control": "no-store"})


async def _frames(client: _Subscriber, feeds: list[_Feed], stop: threading.Event) -> AsyncIterator[str]:
    try:
        for feed in feeds:
            await _joined(feed, client)
        yield "event: ready\ndata: {}\n\n"
        ticks = 0
        while not stop.is_set():
            try:
                frames = await asyncio.wait_for(client.frames.get(), _TICK_SECONDS)
            except TimeoutError:
                frames = "" if (ticks := ticks + 1) % _KEEP_ALIVE_TICKS else ": alive\n\n"
            else:
                if frames is None:
                    return
                client.taken += len(frames)
            if frames:
                yield frames
    except FactmillError as error:
        log.warning("the event stream has ended: %s", error)
    finally:
        for feed in feeds:
            feed.leave(client)


async def _joined(feed: _Feed, client: _Subscriber) -> None:
    """The thread goes on if the client leaves meanwhile, and must not leave it registered."""
    joining = asyncio.ensure_future(asyncio.to_thread(feed.join, client))
    try:
        await asyncio.shield(joining)
    except asyncio.CancelledError:
        joining.add_done_callback(lambda _: feed.leave(client))
        raise
