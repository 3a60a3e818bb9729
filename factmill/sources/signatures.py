"""Each vendor's way of proving that a webhook is its own. All comparisons take constant time."""

import base64
import hashlib
import hmac
import time
from collections.abc import Callable, Mapping
from functools import partial

HttpHeaders = Mapping[str, str]
"""A request's headers, by lower-case name."""

_TOLERANCE_SECONDS = 300


def _same(given: bytes, expected: bytes) -> bool:
    # Comparing digests keeps even the length from showing.
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(expected).digest())


def _header(headers: HttpHeaders, name: str) -> bytes:
    return headers.get(name, "").encode("latin-1", "replace")


def _token(name: str, secret: bytes, headers: HttpHeaders, body: bytes) -> bool:
    return _same(_header(headers, name), secret)


def _signed(name: str, secret: bytes, headers: HttpHeaders, body: bytes) -> bool:
    return _same(_header(headers, name), b"sha256=" + hmac.digest(secret, body, "sha256").hex().encode())


def _authorization(secret: bytes, headers: HttpHeaders, body: bytes) -> bool:
    """Check a bearer token, or the password of basic authentication."""
    scheme, _, given = _header(headers, "authorization").partition(b" ")
    if scheme.lower() == b"basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    return _same(given, secret)


def _gitlab(secret: bytes, headers: HttpHeaders, body: bytes) -> bool:
    """Check a secret token, or a signing token, which follows Standard Webhooks."""
    if not secret.startswith(b"whsec_") or "webhook-signature" not in headers:
        return _token("x-gitlab-token", secret, headers, body)
    sent = _header(headers, "webhook-timestamp")
    try:
        key = base64.b64decode(secret.removeprefix(b"whsec_"))
        age = abs(int(time.time()) - int(sent))
    except ValueError:
        return False
    message = b".".join((_header(headers, "webhook-id"), sent, body))
    signature = base64.b64encode(hmac.digest(key, message, "sha256"))
    offered = [_same(each, b"v1," + signature) for each in _header(headers, "webhook-signature").split()]
    return any(offered) and age <= _TOLERANCE_SECONDS


PROOFS: dict[str, tuple[str, Callable[[bytes, HttpHeaders, bytes], bool]]] = {
    "gitlab": ("X-Gitlab-Token or webhook-signature", _gitlab),
    "github": ("X-Hub-Signature-256", partial(_signed, "x-hub-signature-256")),
    "jira": ("X-Hub-Signature", partial(_signed, "x-hub-signature")),
    "youtrack": ("X-YouTrack-Token", partial(_token, "x-youtrack-token")),
    "alertmanager": ("Authorization", _authorization),
    "debezium": ("Authorization", _authorization),
}
"""Each service has a header that holds its proof, and a function that checks it."""
