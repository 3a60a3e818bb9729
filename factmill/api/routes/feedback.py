"""Feedback on results, and the models that are learned from it."""

from typing import Annotated

from fastapi import APIRouter, Body, Query
from pydantic import Discriminator, Field, Tag

from factmill.api.access import AdminAccess, ReadAccess, WriteAccess
from factmill.models.feedback import Feedback, FeedbackReceipt, LearningStatus
from factmill.models.fields import Scope

router = APIRouter(prefix="/v1", tags=["learning"])

_MAX_SIGNALS = 500
Signals = Annotated[
    Annotated[Feedback, Tag("feedback")] | Annotated[list[Feedback], Field(max_length=_MAX_SIGNALS), Tag("array")],
    Discriminator(lambda given: "array" if isinstance(given, list) else "feedback"),
    Body(),
]
UserParameter = Annotated[str | None, Query(min_length=1, max_length=200, description="This user's own model.")]


@router.post("/feedback")
def feedback(body: Signals, access: WriteAccess) -> FeedbackReceipt:
    """One signal or an array of them. If one is wrong, none is kept."""
    signals = body if isinstance(body, list) else [body]
    return access.mill.feedback(*(one.model_copy(update={"scope": access.scope(one.scope)}) for one in signals))


@router.get("/learning")
def learning(access: ReadAccess, user: UserParameter = None, scope: Scope | None = None) -> LearningStatus:
    """The learned model, its last trial, and what feedback says of the ranking."""
    return access.mill.learning(user=user, scope=access.scope(scope))


@router.post("/learning/rollback")
def roll_back(access: AdminAccess, user: UserParameter = None, scope: Scope | None = None) -> LearningStatus:
    """Return to the model before, or to none."""
    return access.mill.roll_back_ranking(user=user, scope=access.scope(scope))
