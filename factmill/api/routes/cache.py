"""Flushing the cache."""

from fastapi import APIRouter, HTTPException

from factmill.api.access import AdminAccess
from factmill.models.fields import Scope

router = APIRouter(prefix="/v1", tags=["cache"])


@router.delete("/cache", status_code=204)
def flush_cache(access: AdminAccess, scope: Scope | None = None, all_scopes: bool = False) -> None:
    """Void the cached results of a scope, or of all, in every tier and on every node."""
    if not all_scopes:
        access.mill.flush_cache(scope=access.scope(scope))
    elif access.scopes is None:
        access.mill.flush_cache(all_scopes=True)
    else:
        raise HTTPException(403, "this token does not open every scope")
