"""Answers, reports and sessions."""

import json
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from factmill.api.access import ReadAccess, WriteAccess
from factmill.application.answering import OnEvent
from factmill.application.mill import Mill
from factmill.application.observing import observed
from factmill.errors import FactmillError
from factmill.models.answers import Answer, Event, Question, Report, ReportRequest, SynthesisRequest, Turn
from factmill.models.fields import MAX_QUERY, Scope, Section

router = APIRouter(prefix="/v1", tags=["answers"])

_EVENTS = "text/event-stream"
_MAY_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {_EVENTS: {}}}}
_SWEEP_SECONDS = 60


class _Streamable(Section):
    stream: bool = Field(False, description="Answer in server-sent events. The last, `completed`, has the document.")


class AskBody(Question, _Streamable):
    pass


class ReportBody(ReportRequest, _Streamable):
    pass


class SynthesizeBody(SynthesisRequest, _Streamable):
    pass


@router.post("/ask", response_model=Answer, responses=_MAY_STREAM)
def ask(body: AskBody, access: ReadAccess) -> Response | Answer:
    """A cited answer from the facts of a scope, or a refusal."""
    options = body.model_dump(exclude={"stream"}, exclude_unset=True) | {"scope": access.scope(body.scope)}
    return _reply(lambda on_event: access.mill.ask(on_event=on_event, **options), body.stream)


@router.post("/report", response_model=Report, responses=_MAY_STREAM)
def report(body: ReportBody, access: ReadAccess) -> Response | Answer:
    """A report that a template lays out, or that a workflow makes."""
    options = body.model_dump(exclude={"stream"}, exclude_unset=True) | {"scope": access.scope(body.scope)}
    return _reply(lambda on_event: access.mill.report(on_event=on_event, **options), body.stream)


@router.post("/synthesize", response_model=Answer, responses=_MAY_STREAM)
def synthesize(body: SynthesizeBody, access: ReadAccess) -> Response | Answer:
    """A cited answer from the caller's own contexts. Nothing is stored."""
    return _reply(
        lambda on_event: observed("answer", body.query, lambda: access.mill._desk.synthesize(body, on_event)),
        body.stream,
    )


@router.get("/sessions/{session}")
def history(
    session: str,
    access: ReadAccess,
    query: Annotated[str, Query(max_length=MAX_QUERY)] = "",
    scope: Scope | None = None,
) -> list[Turn]:
    """A session's turns, oldest first; with a query, those that match it, best first."""
    return access.mill.history(query, session=session, scope=access.scope(scope))


@router.delete("/sessions/{session}", status_code=204)
def forget(session: str, access: WriteAccess, scope: Scope | None = None) -> None:
    """Erase a session."""
    access.mill.forget(session, scope=access.scope(scope))


class _Abandoned(Exception):
    """The client has gone, so the LLM need not go on."""


def _reply(work: Callable[[OnEvent | None], Answer], stream: bool) -> Response | Answer:
    if not stream:
        return work(None)
    events, gone = queue.SimpleQueue[Event | Exception](), threading.Event()

    def on_event(event: Event) -> None:
        if gone.is_set():
            raise _Abandoned
        events.put(event)

    def run() -> None:
        try:
            work(on_event)
        except Exception as error:
            events.put(error)

    def frames(event: Event | Exception) -> Iterator[str]:
        try:
            while isinstance(event, Event):
                yield f"event: {event.type}\ndata: {json.dumps(event.model_dump(mode='json'))}\n\n"
                if event.type == "completed":
                    return
                event = events.get()
        finally:
            gone.set()
        if not isinstance(event, FactmillError):
            raise event
        yield f"event: error\ndata: {json.dumps({'type': 'error', 'data': {'detail': str(event)}})}\n\n"

    threading.Thread(target=run, name="factmill-answer", daemon=True).start()
    # Waiting for the first event lets a bad request have its status.
    if isinstance(first := events.get(), Exception):
        raise first
    return StreamingResponse(frames(first), media_type=_EVENTS, headers={"Cache-Control": "no-store"})


def answer_questions(mill: Mill, stop: threading.Event) -> None:
    mill._run_answer_agent(stop)


def sweep_sessions(mill: Mill, stop: threading.Event) -> None:
    """A withdrawn turn is never served. This also takes it off the disk when nobody asks for it."""
    while not stop.wait(_SWEEP_SECONDS):
        for scope in mill._sessions(None).scopes():
            mill.history(scope=scope)


JOBS = (answer_questions, sweep_sessions)
