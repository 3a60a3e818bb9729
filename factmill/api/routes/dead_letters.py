"""Dead letters: reading them, and sending them in again."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from factmill.api.access import Access, AdminAccess, ReadAccess
from factmill.application.dead_letters import needs_original
from factmill.application.intake import scopes_of
from factmill.models.fields import Frozen, Scope, Section
from factmill.models.records import DeadLetter
from factmill.models.reports import IngestReport
from factmill.processors.dead_letters import without_payload
from factmill.processors.normalize.transforming import normalize_for

router = APIRouter(prefix="/v1/dead-letters", tags=["dead letters"])

_PREVIEW = 2000
_MAX_IDS = 1000


class DeadLetters(Frozen):
    dead_letters: list[DeadLetter] = Field(
        description=f"In order of origin. A payload over {_PREVIEW:,} characters is cut here, and `cut` is set."
    )
    total: int = Field(description="How many have the reason asked for.")
    reasons: dict[str, int] = Field(description="How many there are for each reason.")
    replayable: int = Field(description="How many of `total` hold their whole input. For the others, send that again.")
    unreplayable_ids: list[str] = Field(description="Those others, among the letters on this page.")
    ids: list[str] = Field(description=f"The first {_MAX_IDS:,} of `total`. Discard by these to spare later letters.")


class ReplayBody(Section):
    """With neither `ids` nor `reason`, every open letter of the scope."""

    ids: list[str] | None = Field(None, min_length=1, max_length=_MAX_IDS)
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
    """The letters that have been neither replayed nor discarded. Without `admin`, their payloads are withheld."""
    page = []
    ids = []
    replayable = 0
    reasons = Counter[str]()
    for letter in _visible_letters(access, scope):
        reasons[letter.reason] += 1
        if reason not in (None, letter.reason):
            continue
        ids.append(letter.id)
        if not needs_original(letter):
            replayable += 1
        if offset < len(ids) <= offset + limit:
            page.append(letter)
    return DeadLetters(
        dead_letters=[_preview(letter, access) for letter in page],
        total=len(ids),
        reasons=dict(reasons.most_common()),
        replayable=replayable,
        unreplayable_ids=[letter.id for letter in page if needs_original(letter)],
        ids=ids[:_MAX_IDS],
    )


@router.post("/replay")
def replay(body: ReplayBody, access: AdminAccess) -> IngestReport:
    """Send letters in again. Those that are refused again stay open."""
    scope = access.scope(body.scope)
    ids = set(body.ids or ())
    if not body.discard:
        _check_destinations(ids, body.reason, scope, access)
    return access.services.dead_letters.replay(
        ids, body.reason, body.discard, scope, all_scopes=False, is_allowed=access.may_know_of
    )


@router.get("/{id}")
def dead_letter(id: str, access: ReadAccess, scope: Scope | None = None) -> DeadLetter:
    """One open letter. With `admin`, it has all of its payload that was kept."""
    for letter in _visible_letters(access, scope):
        if letter.id == id:
            return _as_shown(letter, access)
    raise HTTPException(404, f"there is no open dead letter {id!r} in this scope")


def _visible_letters(access: Access, scope: str | None) -> Iterator[DeadLetter]:
    """Yield the open letters that the caller may know of."""
    for letter in access.mill.dead_letters(scope=access.scope(scope)):
        if access.may_know_of(letter):
            yield letter


def _as_shown(letter: DeadLetter, access: Access) -> DeadLetter:
    return letter if access.has_right("admin") else without_payload(letter)


def _preview(letter: DeadLetter, access: Access) -> DeadLetter:
    shown = _as_shown(letter, access)
    start = {"payload": shown.payload[:_PREVIEW], "cut": shown.cut or len(shown.payload) > _PREVIEW}
    return shown.model_copy(update=start)


def _check_destinations(ids: set[str], reason: str | None, scope: str, access: Access) -> None:
    """A payload that could not be read when it arrived may turn out to name a scope of its own. Raises 403."""
    if access.scopes is None:
        return
    normalize = normalize_for(access.mill.settings)
    for letter, _ in access.services.dead_letters.chosen(ids, reason, scope):
        if not scopes_of(letter.original, normalize, letter.scope).issubset(access.scopes):
            detail = "one of these letters belongs to a scope that this token does not open; name the others by `ids`"
            raise HTTPException(403, detail)
