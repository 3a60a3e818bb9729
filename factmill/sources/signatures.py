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


def _standard_webhooks(secret: bytes, headers: HttpHeaders, body: bytes) -> bool:
    """Check a symmetric signature of the Standard Webhooks specification. A sender may offer several."""
    sent = _header(headers, "webhook-timestamp")
    try:
        key = _signing_key(secret)
        age = abs(int(time.time()) - int(sent))
    except ValueError:
        return False
    message = b".".join((_header(headers, "webhook-id"), sent, body))
    signature = base64.b64encode(hmac.digest(key, message, "sha256"))
    offered = [_same(each, b"v1," + signature) for each in _header(headers, "webhook-signature").split()]
    return any(offered) and age <= _TOLERANCE_SECONDS


def _signing_key(secret: bytes) -> bytes:
    """Decode a secret in base64. Debezium lets it go without its prefix and its padding. Raises ValueError."""
    encoded = secret.strip().removeprefix(b"whsec_").rstrip(b"=")
    padding = b"=" * (-len(encoded) % 4)
    # A lenient decoder would skip other characters, and so make a weak key of a strong password.
    key = base64.b64decode(encoded + padding, validate=True)
    if not key:
        raise ValueError("the key is empty")
    return key


def _gitlab(secret: bytes, headers: HttpHeaders, body: bytes) -> bool:
    if secret.startswith(b"whsec_") and "webhook-signature" in headers:
        return _standard_webhooks(secret, headers, body)
    return _token("x-gitlab-token", secret, headers, body)


def _debezium(secret: bytes, headers: HttpHeaders, body: bytes) -> bool:
    return _standard_webhooks(secret, headers, body) or _authorization(secret, headers, body)


PROOFS: dict[str, tuple[str, Callable[[bytes, HttpHeaders, bytes], bool]]] = {
    "gitlab": ("X-Gitlab-Token or webhook-signature", _gitlab),
    "github": ("X-Hub-Signature-256", partial(_signed, "x-hub-signature-256")),
    "jira": ("X-Hub-Signature", partial(_signed, "x-hub-signature")),
    "youtrack": ("X-YouTrack-Token", partial(_token, "x-youtrack-token")),
    "alertmanager": ("Authorization", _authorization),
    "debezium": ("webhook-signature or Authorization", _debezium),
}
"""Each service has a header that holds its proof, and a function that checks it."""
