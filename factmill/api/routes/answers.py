"""Answers, reports and sessions."""

import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from factmill.answers.events import OnEvent
from factmill.api.access import ReadAccess, WriteAccess
from factmill.api.streaming import EVENT_STREAM, event_frame, event_response, items_sent_by
from factmill.application.metrics import measured_answer
from factmill.errors import FactmillError
from factmill.models.answers import Answer, Event, Question, Report, ReportRequest, SynthesisRequest, Turn
from factmill.models.fields import MAX_QUERY, Scope, Section

router = APIRouter(prefix="/v1", tags=["answers"])

_MAY_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {EVENT_STREAM: {}}}}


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

    def work(on_event: OnEvent | None) -> Answer:
        return measured_answer("answer", body.query, lambda: access.services.answerer.synthesize(body, on_event))

    return _reply(work, body.stream)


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


def _reply(work: Callable[[OnEvent | None], Answer], stream: bool) -> Response | Answer:
    if not stream:
        return work(None)
    return event_response(_frames(items_sent_by(work)))


def _frames(events: Iterator[Event]) -> Iterator[bytes]:
    """The status has been sent by the time that a later step fails, so the failure becomes an `error` event."""
    try:
        for event in events:
            yield event_frame(event.type, json.dumps(event.model_dump(mode="json")))
            if event.type == "completed":
                return
    except FactmillError as error:
        yield event_frame("error", json.dumps({"type": "error", "data": {"detail": str(error)}}))
