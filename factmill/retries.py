"""What the HTTP clients share when they retry. The retrying itself is tenacity's."""

import random
import re
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from factmill.errors import Unavailable

FailureT = TypeVar("FailureT", bound=Exception)

RETRIED_STATUSES = {408, 409, 425, 429, 500, 502, 503, 504, 529}

_SECONDS = re.compile(r"\d+(\.\d+)?")
_BACKOFF = wait_exponential(multiplier=0.25)
_JITTER = 0.25


class TransientFailure(Unavailable):
    """A request to a model failed in a way that may pass."""

    def __init__(self, message: str, retry_after: float | None = None, is_rate_limit: bool = False) -> None:
        super().__init__(message, retry_after)
        self.is_rate_limit = is_rate_limit


def retrying_until(ends_at: float, retries: int, rate_limit_retries: int) -> Retrying:
    """Return the policy for calling a model, which waits as long as it is asked to. It raises the last failure.

    It gives up at once if the wait would end after `ends_at`, which is on the monotonic clock.
    """

    def stop(state: RetryCallState) -> bool:
        is_out_of_time = time.monotonic() + state.upcoming_sleep >= ends_at
        allowed = rate_limit_retries if last_failure(state, TransientFailure).is_rate_limit else retries
        return is_out_of_time or state.attempt_number > allowed

    return Retrying(retry=retry_if_exception_type(TransientFailure), wait=_wait, stop=stop, reraise=True)


def _wait(state: RetryCallState) -> float:
    retry_after = last_failure(state, TransientFailure).retry_after
    if retry_after is not None:
        return retry_after
    return _BACKOFF(state) * random.uniform(1 - _JITTER, 1 + _JITTER)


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
