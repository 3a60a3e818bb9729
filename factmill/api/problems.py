"""Errors as RFC 9457 problem documents."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from factmill.errors import FactmillError, UsageError
from factmill.models.fields import Frozen, reworded

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_MAX_SHOWN = 10


class ProblemDocument(Frozen):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {MEDIA_TYPE: {"schema": ProblemDocument.model_json_schema()}}}
    for status, meaning in {
        "429": "The server is overloaded, and did nothing. `Retry-After` says when to try again.",
        "4XX": "The request is at fault.",
        "503": "Not ready, or the storage failed.",
    }.items()
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    document = ProblemDocument.model_construct(title=HTTPStatus(status).phrase, status=status, detail=detail)
    # The detail may quote a lone surrogate, which only an ASCII escape can carry.
    return Response(json.dumps(dict(document)), status, headers, MEDIA_TYPE)


def report_problems(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, FactmillError, Exception):
        app.add_exception_handler(kind, _as_problem)


async def _as_problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, str(error.detail), error.headers)
    if isinstance(error, RequestValidationError):
        return problem(422, "; ".join(map(_explained, error.errors()[:_MAX_SHOWN])))
    if isinstance(error, UsageError):
        return problem(422, str(error))
    if isinstance(error, FactmillError):
        log.error("%s", error)
        return problem(503, str(error), {"Retry-After": "1"})
    return problem(500, "The server failed; its log says why.")


def _explained(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"the body is not JSON: {error['ctx']['error']} at character {error['loc'][-1]}"
    field = ".".join(str(part)[:80] for part in error["loc"][1:] or error["loc"])
    return f"{field}: {reworded(error)}"
