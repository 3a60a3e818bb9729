"""Dead letters: reading them, and sending them in again."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from factmill.api.access import AdminAccess, ReadAccess
from factmill.application.intake import scopes_of
from factmill.models.fields import Frozen, Scope, Section
from factmill.models.records import DeadLetter
from factmill.models.reports import IngestReport
from factmill.processors.normalize.stage import Normalize

router = APIRouter(prefix="/v1/dead-letters", tags=["dead letters"])

_PREVIEW = 2000


class DeadLetters(Frozen):
    dead_letters: list[DeadLetter] = Field(
        description=f"In order of origin. A payload over {_PREVIEW:,} characters is cut here, and `cut` is set."
    )
    total: int = Field(description="How many have the reason asked for.")
    reasons: dict[str, int] = Field(description="How many there are for each reason.")


class ReplayBody(Section):
    """With neither `ids` nor `reason`, every open letter of the scope."""

    ids: list[str] | None = Field(None, min_length=1, max_length=1000)
    reason: str | None = None
    discard: bool = Field(False, description="Close the letters without sending them.")
    scope: Scope | None = None


@router.get("")
def dead_letters(
    access: ReadAccess,
    reason: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Annotated[int, Query(ge=0)] = 0,
    scope: Scope | None = None,
) -> DeadLetters:
    """The letters that have been neither replayed nor discarded."""
    page = []
    total = 0
    reasons = Counter[str]()
    for letter in access.mill.dead_letters(scope=access.scope(scope)):
        reasons[letter.reason] += 1
        if reason not in (None, letter.reason):
            continue
        total += 1
        if offset < total <= offset + limit:
            is_cut = letter.cut or len(letter.payload) > _PREVIEW
            page.append(letter.model_copy(update={"payload": letter.payload[:_PREVIEW], "cut": is_cut}))
    return DeadLetters(dead_letters=page, total=total, reasons=dict(reasons.most_common()))


@router.post("/replay")
def replay(body: ReplayBody, access: AdminAccess) -> IngestReport:
    """Send letters in again. Those that are refused again stay open."""
    scope = access.scope(body.scope)
    ids = body.ids or []
    if access.scopes is not None and not body.discard:
        # A payload that could not be read when it arrived may turn out to name a scope of its own.
        normalize = Normalize(access.mill.settings)
        for letter, _ in access.services.dead_letters.chosen(ids, body.reason, scope):
            for named in scopes_of(letter.original, normalize, letter.scope):
                access.scope(named)
    return access.mill.replay(*ids, reason=body.reason, discard=body.discard, scope=scope)


@router.get("/{id}")
def dead_letter(id: str, access: ReadAccess, scope: Scope | None = None) -> DeadLetter:
    """One open letter, with all of its payload that was kept."""
    for letter in access.mill.dead_letters(scope=access.scope(scope)):
        if letter.id == id:
            return letter
    raise HTTPException(404, f"there is no open dead letter {id!r} in this scope")
