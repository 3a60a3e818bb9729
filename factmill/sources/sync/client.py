"""Reads a tracker's API, with retries and within its rate limits. The token goes only to the site that was named."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from factmill import __version__
from factmill.errors import FactmillError, Unavailable
from factmill.retries import last_failure, parse_retry_after

log = logging.getLogger(__name__)

_MAX_FAILURES = 6
_MAX_FAILURES_IN_AN_OUTAGE = 2
_OUTAGE_REQUESTS = 3
"""Once this many requests have used up their tries, the rest get fewer, so that a round still ends in good time."""
_MAX_RATE_LIMITS = 20
_BACKOFF = wait_exponential(multiplier=0.5, max=60)
_MAX_WAIT_SECONDS = 3600
_TIMEOUT_SECONDS = 60
_MAX_REPLY_BYTES = 256 * 2**20
_MAX_QUOTED_CHARS = 200
_MIN_MASKED_TOKEN_CHARS = 12
"""A shorter token could be an ordinary word, which masking would spoil."""
_RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
_NOT_THERE_STATUSES = (400, 403, 404)


class ApiReply(NamedTuple):
    """A successful reply, with its JSON decoded."""

    body: Any
    headers: Mapping[str, str]


class ApiError(FactmillError):
    """One request failed. Others may still work."""


class ApiUnavailable(ApiError, Unavailable):
    """A request failed in a way that may pass, and its tries are used up."""


class Redirected(ApiError):
    """The API pointed to `location`, which was not followed."""

    def __init__(self, message: str, location: str) -> None:
        super().__init__(message)
        self.location = location


class NotThere(ApiError):
    """The API answered 400, 403 or 404: the thing does not exist, is turned off, or is not for this token."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _TransientApiFailure(Exception):
    """A request failed in a way that may pass. `retry_after` is the wait in seconds that the server asked for."""

    def __init__(self, cause: str, retry_after: float | None = None, is_rate_limit: bool = False) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.is_rate_limit = is_rate_limit


class TrackerClient:
    """Sends GET requests to one site. `service` is the name of its settings, such as `gitlab`."""

    def __init__(self, service: str, site: str, token: str | None, sleep: Callable[[float], None] = time.sleep) -> None:
        self.site = site
        self._service = service
        self._token = token
        self._sleep = sleep
        self._requests_given_up = 0
        headers = {"Accept": "application/json", "User-Agent": f"factmill/{__version__}"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        self._http = httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> ApiReply:
        """Fetch one JSON document, and retry while the failure may pass.

        Raises an ApiError, or a plain FactmillError if the token is refused, since then no request can work.
        """
        url = self.site + path
        try:
            return self._retrying(url)(self._get_once, url, query)
        except _TransientApiFailure as failure:
            self._requests_given_up += 1
            raise ApiUnavailable(f"{url} keeps failing ({failure}); the next sync goes on from here") from None

    def get_list(self, path: str, query: Mapping[str, Any]) -> ApiReply:
        """Fetch a list of objects. Raises as `get` does, and ApiError if the reply is anything else."""
        reply = self.get(path, query)
        if not (isinstance(reply.body, list) and all(isinstance(item, dict) for item in reply.body)):
            raise ApiError(f"{self.site}{path} did not answer with a list; is {self._service}.url right?")
        return reply

    def _retrying(self, url: str) -> Retrying:
        """Return the retry policy for one request. Rate limits are counted apart, since a long sync meets many."""
        failures: list[_TransientApiFailure] = []
        is_outage = self._requests_given_up >= _OUTAGE_REQUESTS
        max_failures = _MAX_FAILURES_IN_AN_OUTAGE if is_outage else _MAX_FAILURES

        def record_failure(state: RetryCallState) -> None:
            failures.append(last_failure(state, _TransientApiFailure))

        def wait(state: RetryCallState) -> float:
            retry_after = failures[-1].retry_after
            if retry_after is None:
                return _BACKOFF(state)
            return min(retry_after, _MAX_WAIT_SECONDS)

        def stop(state: RetryCallState) -> bool:
            rate_limits = sum(failure.is_rate_limit for failure in failures)
            return rate_limits >= _MAX_RATE_LIMITS or len(failures) - rate_limits >= max_failures

        def log_wait(state: RetryCallState) -> None:
            log.warning("%s: %s; trying again in %g s", url, failures[-1], round(state.upcoming_sleep, 1))

        return Retrying(
            retry=retry_if_exception_type(_TransientApiFailure),
            after=record_failure,
            wait=wait,
            stop=stop,
            before_sleep=log_wait,
            sleep=self._sleep,
            reraise=True,
        )

    def _get_once(self, url: str, query: Mapping[str, Any] | None) -> ApiReply:
        try:
            with self._http.stream("GET", url, params=query) as response:
                body = self._mask_token(_read_body(url, response))
        except (httpx.InvalidURL, UnicodeError) as error:
            raise FactmillError(f"{url} is not an address: {error}") from None
        except httpx.HTTPError as error:
            raise _TransientApiFailure(f"{type(error).__name__}: {error}") from None
        self._raise_for_status(url, response, body)
        try:
            return ApiReply(json.loads(body), response.headers)
        except (ValueError, RecursionError):
            raise ApiError(f"{url} did not answer with JSON; is {self._service}.url right?") from None

    def _mask_token(self, body: bytes) -> bytes:
        """Someone may have pasted this very token into an issue, in a format that masking does not know."""
        if self._token and len(self._token) >= _MIN_MASKED_TOKEN_CHARS:
            return body.replace(self._token.encode(), b"[masked:token]")
        return body

    def _raise_for_status(self, url: str, response: httpx.Response, body: bytes) -> None:
        status = response.status_code
        if status in _RETRIED_STATUSES:
            is_rate_limit = status == httpx.codes.TOO_MANY_REQUESTS
            raise _TransientApiFailure(f"HTTP {status}", _requested_wait(response), is_rate_limit)
        if status == httpx.codes.UNAUTHORIZED:
            problem = "is wrong, has expired or was revoked" if self._token else "is not set"
            raise FactmillError(f"{url} answered 401: the token {problem}. Set FACTMILL_{self._service.upper()}_TOKEN")
        if response.is_redirect:
            message = f"{url} redirects elsewhere; set {self._service}.url and the projects to where they are now"
            raise Redirected(message, response.headers.get("location", ""))
        if status >= httpx.codes.BAD_REQUEST:
            one_line = " ".join(body.decode(errors="replace").split())
            message = f"{url} answered {status}: {one_line[:_MAX_QUOTED_CHARS]!r}"
            # A proxy that has lost its server may answer 404 too, but with a page and not with the API's JSON.
            if status in _NOT_THERE_STATUSES and body.lstrip().startswith(b"{"):
                raise NotThere(message, status)
            raise ApiError(message)


def _read_body(url: str, response: httpx.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > _MAX_REPLY_BYTES:
            raise ApiError(f"{url} answered with more than {_MAX_REPLY_BYTES:,} bytes")
    return bytes(body)


def _requested_wait(response: httpx.Response) -> float | None:
    """Return the seconds that the server asks us to wait. GitLab names the end of a rate limit as a Unix time."""
    retry_after = response.headers.get("retry-after")
    if retry_after:
        return parse_retry_after(retry_after)
    if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
        return None
    try:
        return max(1, int(response.headers.get("ratelimit-reset", "")) - time.time())
    except (ValueError, OverflowError):
        return None
