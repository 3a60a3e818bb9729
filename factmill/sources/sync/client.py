"""Reading a vendor's API: retries and rate limits. The token goes only to the site that was named."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx

from factmill import __version__
from factmill.errors import FactmillError, Unavailable

log = logging.getLogger(__name__)

_ATTEMPTS = 6
_RATE_LIMITED_ATTEMPTS = 20
_LONGEST_WAIT = 3600
_LARGEST_REPLY = 256 * 2**20
_PASSING = (408, 500, 502, 503, 504)


class ApiPage(NamedTuple):
    origin: str
    payloads: list[Any]


class ApiReply(NamedTuple):
    body: Any
    headers: Mapping[str, str]


class NotThere(FactmillError):
    """403 or 404: it does not exist, is turned off, or is not for this token."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class TrackerClient:
    def __init__(self, service: str, site: str, token: str | None, sleep: Callable[[float], None] = time.sleep) -> None:
        self.site = site
        self._service, self._token, self._sleep = service, token, sleep
        headers = {"Accept": "application/json", "User-Agent": f"factmill/{__version__}"}
        self._http = httpx.Client(headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}), timeout=60)

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> ApiReply:
        """Raises NotThere, Unavailable once the retries are used up, or FactmillError if none could help."""
        url, failures, limited = self.site + path, 0, 0
        while True:
            try:
                status, headers, body = self._fetch(url, query)
            except (httpx.InvalidURL, UnicodeError) as error:
                raise FactmillError(f"{url} is not an address: {error}") from None
            except httpx.HTTPError as error:
                status, headers, cause = 0, httpx.Headers(), f"{type(error).__name__}: {error}"
            else:
                if status != 429 and status not in _PASSING:
                    return ApiReply(self._read(url, status, body), headers)
                cause = f"HTTP {status}"
            failures, limited = failures + (status != 429), limited + (status == 429)
            if failures >= _ATTEMPTS or limited >= _RATE_LIMITED_ATTEMPTS:
                raise Unavailable(f"{url} keeps failing ({cause}); the next sync goes on from here")
            seconds = _asked_wait(headers, status)
            seconds = min(2.0 ** (failures + limited - 2), 60) if seconds is None else seconds
            log.warning("%s: %s; trying again in %g s", url, cause, round(seconds, 1))
            self._sleep(seconds)

    def get_list(self, path: str, query: Mapping[str, Any]) -> ApiReply:
        reply = self.get(path, query)
        if not (isinstance(reply.body, list) and all(isinstance(item, dict) for item in reply.body)):
            raise FactmillError(f"{self.site}{path} did not answer with a list; is {self._service}.url right?")
        return reply

    def _fetch(self, url: str, query: Mapping[str, Any] | None) -> tuple[int, httpx.Headers, bytes]:
        with self._http.stream("GET", url, params=query) as response:
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise FactmillError(f"{url} answered with more than {_LARGEST_REPLY:,} bytes")
        # Someone may have pasted this very token into an issue, and its format may be one that masking does not know.
        is_distinct = self._token and len(self._token) >= 12
        clean = body.replace(self._token.encode(), b"[masked:token]") if self._token and is_distinct else body
        return response.status_code, response.headers, bytes(clean)

    def _read(self, url: str, status: int, body: bytes) -> Any:
        if status == 401:
            problem = "is wrong, has expired or was revoked" if self._token else "is not set"
            raise FactmillError(f"{url} answered 401: the token {problem}. Set FACTMILL_{self._service.upper()}_TOKEN")
        if 300 <= status < 400:
            raise FactmillError(
                f"{url} redirects elsewhere; set {self._service}.url and the projects to where they are now"
            )
        if status >= 400:
            message = f"{url} answered {status}: {' '.join(body.decode(errors='replace').split())[:200]!r}"
            raise NotThere(message, status) if status in (400, 403, 404) else FactmillError(message)
        with suppress(ValueError, RecursionError):
            return json.loads(body)
        raise FactmillError(f"{url} did not answer with JSON; is {self._service}.url right?")


def _asked_wait(headers: httpx.Headers, status: int) -> float | None:
    seconds, after, reset = None, headers.get("retry-after", ""), headers.get("ratelimit-reset", "")
    with suppress(ValueError, OverflowError):
        if after:
            seconds = int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - time.time()
        elif status == 429 and reset:
            seconds = max(1, int(reset) - time.time())
    return None if seconds is None else min(max(seconds, 0), _LONGEST_WAIT)
