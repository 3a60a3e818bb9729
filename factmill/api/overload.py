"""Overload is refused at the door with 429, so that no queue grows inside.

Queries, writes and event streams are counted apart: a stalled broker fills the writers' places and leaves
the readers theirs. Probes are never refused, or a busy server would be restarted for being busy.
"""

import asyncio
from collections import Counter
from typing import Literal

import anyio.to_thread
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factmill.api.problems import problem
from factmill.settings.server import Server

TrafficClass = Literal["queries", "writes", "event streams"]

BODY_SECONDS = 60
_FREE = ("/healthz", "/readyz", "/metrics", "/console/")
_WRITES = ("/v1/artifacts", "/v1/webhooks/", "/v1/feedback", "/v1/dead-letters/")
_STREAMS = ("/v1/events",)
_STREAMS_PER_REQUEST = 4
_BODIES_HELD = 8
_SPARE_THREADS = 16
_RETRY = {"Retry-After": "1"}


class OverloadLimit:
    """Runs on the event loop alone, so its counts need no lock."""

    def __init__(self, app: ASGIApp, settings: Server) -> None:
        self._app = app
        most = settings.max_requests
        self._places: dict[TrafficClass, int] = {
            "queries": most,
            "writes": most,
            "event streams": most * _STREAMS_PER_REQUEST,
        }
        self._taken = Counter[TrafficClass]()
        self._room = _BODIES_HELD * settings.max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            # Whatever is let in has a thread. Waiting for one would be a queue that the lanes share.
            anyio.to_thread.current_default_thread_limiter().total_tokens = sum(self._places.values()) + _SPARE_THREADS
        if scope["type"] != "http" or not (lane := _lane_of(scope["method"], scope["path"])):
            await self._app(scope, receive, send)
        elif self._taken[lane] >= self._places[lane]:
            detail = f"the server is at its limit of {self._places[lane]:,} {lane} at once; see server.max_requests"
            await problem(429, detail, _RETRY)(scope, receive, send)
        else:
            await self._admit(lane, scope, receive, send)

    async def _admit(self, lane: TrafficClass, scope: Scope, receive: Receive, send: Send) -> None:
        held, is_reading = 0, True

        async def metered() -> Message:
            nonlocal held, is_reading
            if not is_reading:
                return await receive()
            try:
                async with asyncio.timeout(BODY_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the body stalled for {BODY_SECONDS} s", {"Connection": "close"}) from None
            is_reading = message.get("more_body", False)
            if (size := len(message.get("body", b""))) > self._room:
                raise HTTPException(429, "the server holds as many large bodies as it has room for", _RETRY)
            held, self._room = held + size, self._room - size
            return message

        self._taken[lane] += 1
        try:
            await self._app(scope, metered, send)
        finally:
            self._taken[lane] -= 1
            self._room += held


def _lane_of(method: str, path: str) -> TrafficClass | None:
    if method == "GET" and (path == "/" or path.startswith(_FREE)):
        return None
    if method == "GET":
        return "event streams" if path.startswith(_STREAMS) else "queries"
    return "writes" if path.startswith(_WRITES) else "queries"
