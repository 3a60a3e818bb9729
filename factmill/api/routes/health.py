"""The liveness and readiness probes. Neither needs a token, and neither tells anything about the data."""

from typing import Literal

from fastapi import APIRouter, HTTPException, Request

from factmill.api.access import OpenMill
from factmill.application.mill import services_of
from factmill.models.fields import Frozen

router = APIRouter(tags=["health"])

_BEHIND_SECONDS = 2


class Health(Frozen):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def healthz() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz")
def readyz(request: Request, mill: OpenMill) -> Health:
    """The index has caught up, and is keeping up."""
    follower = services_of(mill).follower
    if follower.failure:
        raise HTTPException(503, "the index is not following the topics; the log says why")
    catching_up = HTTPException(503, "the index is catching up", {"Retry-After": "1"})
    if not request.app.state.ready.is_set():
        raise catching_up
    try:
        follower.catch_up(_BEHIND_SECONDS)
    except TimeoutError:
        raise catching_up from None
    return Health()
