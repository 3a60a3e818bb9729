"""What the HTTP clients share when they retry. The retrying itself is tenacity's."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import RetryCallState

FailureT = TypeVar("FailureT", bound=Exception)

_SECONDS = re.compile(r"\d+(\.\d+)?")


def parse_retry_after(header: str) -> float | None:
    """Return the seconds to wait that a Retry-After header names, as a number or as a date.

    Returns 0 for a date in the past, and None for a header that is empty or cannot be read.
    """
    if _SECONDS.fullmatch(header):
        return float(header)
    try:
        retry_at = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    if retry_at.tzinfo is None:
        # HTTP dates are in GMT, even in the old form that names no zone.
        retry_at = retry_at.replace(tzinfo=UTC)
    return max(0.0, (retry_at - datetime.now(UTC)).total_seconds())


def last_failure(state: RetryCallState, kind: type[FailureT]) -> FailureT:
    """Return what the last attempt raised, for a policy that retries only errors of this kind."""
    assert state.outcome is not None
    failure = state.outcome.exception()
    assert isinstance(failure, kind)
    return failure
