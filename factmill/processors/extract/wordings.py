"""Cuts an artifact's text down to as much as the match stage compares."""

import re
from heapq import nsmallest
from zlib import crc32

from factmill.processors.extract.identity import label
from factmill.processors.extract.prose import MAX_PROSE
from factmill.processors.messages import Version
from factmill.processors.notes import LinkEnd, Wording
from factmill.text.vocabulary import is_fixed

_MAX_HEADLINE = 500
_MAX_BODY = 3000
_SKETCH = 48
_DIGITS = re.compile(rb"[0-9]+")
_ROLES = {"commit": "change", "merge_request": "change", "issue": "issue"}


def wording_of(version: Version, text: tuple[str, str], role: str, link_end: LinkEnd) -> Wording:
    """Return an artifact's first line and the start of the rest. A longer rest is also sketched."""
    content, body = text
    content = content.lstrip()
    headline = content[:_MAX_HEADLINE].partition("\n")[0]
    if len(headline) == _MAX_HEADLINE:
        headline = headline.rpartition(" ")[0] or headline
    if len(headline) < len(content):
        body = f"{content[len(headline) :]}\n{body}"
    role = _ROLES.get(role, "statement")
    resolution = label(version.metadata.get("resolution"))
    if role == "issue" and (resolution or is_fixed(label(version.metadata.get("status")), None)):
        role = "settled issue"
    sketch = _sketch(body) if len(body) > _MAX_BODY else []
    return Wording(link_end, role, headline, body[:_MAX_BODY].strip(), sketch)


def _sketch(text: str) -> list[int]:
    """Return a checksum of a text's numbers, then the lowest hashes of its words."""
    data = text[:MAX_PROSE].encode().lower()
    exact = crc32(b" ".join(_DIGITS.findall(data)), crc32(text[MAX_PROSE:].encode()))
    return [exact, *nsmallest(_SKETCH, map(crc32, set(data.split())))]
