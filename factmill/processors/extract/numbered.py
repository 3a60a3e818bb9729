"""Entities with a digit in them: issues, merge requests, commits, versions and dates.

Only the words that hold a digit are looked at, which is several times faster than trying each pattern everywhere.
"""

import re
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import NamedTuple

from factmill.processors.extract.identity import numbered
from factmill.text.vocabulary import MONTHS, word_set

_MAX_WORDS = 2000
_MAX_WORD = 300
_FROM_DIGIT = re.compile(r"[0-9]\S*")
# Leaves out what can be nothing but the end of a key written with a space, such as "7", "2)" or "10px".
_FROM_TELLING_DIGIT = re.compile(r"[0-9](?:(?<=[^\s(0-9].)|[0-9]*[./-]\w|[0-9a-f]{3})\S*")
# Keys and SHAs are narrower here than in text/vocabulary.py, because they are picked out of any text. Stored mentions
# are built on these patterns, so they are frozen.
_PATTERNS = re.compile(
    r"""(?P<url>https?://[^\s<>"'|\])]+)
      | (?<![\w.-])(?P<project>[\w.-]++(?:/[\w.-]++)*+)?(?<![&'"=])(?P<mark>[\#!])(?P<number>[1-9]\d{0,8})(?!\w|\.\d)
      | (?<![A-Za-z0-9])(?:
            (?P<key>[A-Z][A-Z0-9]{1,19}+(?:_[A-Z][A-Z0-9]{0,19})?-[1-9]\d{0,8})(?![A-Za-z0-9])
          | (?<![_.#-])(?P<sha>[0-9a-f]{7,40}|[0-9a-f]{64})(?![\w-])
          | (?P<date>(?:19|20)\d\d-\d\d-\d\d)(?!\d)
          | (?<![.$€£])(?P<v>[vV])?(?P<version>\d{1,4}(?:\.\d{1,4}){1,2})(?!\.?\d|%)
          | (?P<prefix>[A-Za-z]{2,20}+)(?P<joint>[-_=]{0,2}+)(?P<serial>[1-9]\d{0,8})(?!\d|\.\d)
        )""",
    re.VERBOSE,
)
_BARE = re.compile(r"([1-9]\d{0,8})(?:[-_:;\])'\"]\S*|[.,!?]*)")
_WORD_BEFORE = re.compile(r"(?<![A-Za-z0-9])([A-Za-z]{2,20})[-:]? $")
_UNIT_AFTER = re.compile(r" (?:ms|sec|min|hour|day|week|month|year|time|byte|[kmg]b|px|percent|dollar|euro)\w{0,4}\b")
_PAGES = re.compile(
    r"https?://[^/]+/(?:"
    r"(?P<project>[\w.-]+(?:/[\w.-]+)+?)/(?:-/)?(?:"
    r"(?:pull/\d+/)?commits?/(?P<sha>[0-9a-f]{7,64})"
    r"|(?P<page>issues|work_items|pulls?|pull-requests|merge_requests)/(?P<number>[1-9]\d{0,8}))"
    r"|(?:[^?#]*/)?(?P<key>[A-Z][A-Z0-9_]{1,19}-[1-9]\d{0,8})"
    r")(?![\w-])"
)
_ISSUE_BRANCH = re.compile(r"(?:^|/)(?:issue[-_]?)?([1-9]\d{0,8})(?:[-_][A-Za-z]|$)")
_MONTHS = tuple(month[:3] for month in MONTHS)
_DAY, _MONTH = r"(\d\d?)(?:st|nd|rd|th)?", rf"((?:{'|'.join(_MONTHS)})[a-z]{{0,6}})\.?"
_BEFORE_YEAR = re.compile(rf"\b(?:{_DAY} {_MONTH}|{_MONTH} {_DAY}),? $", re.IGNORECASE)

# These look like keys, and are keys only if such an issue exists.
_STANDARDS = word_set(
    """UTF UCS SHA SHA1 SHA2 SHA3 MD CRC AES DES RSA ECDSA HMAC PKCS FIPS TLS SSL HTTP ISO IEC IEEE ANSI ECMA RFC PEP
    JSR JEP KIP CVE CWE GHSA NIST SOC PCI BSD GPL LGPL AGPL MPL EPL CC APACHE BASE CP WINDOWS LATIN KOI8 GB EUC JIS
    UTC GMT COVID SARS GPT LLAMA X86 ARM AMD MPEG MP RS USB DDR JDK JAVA ES WCAG IPV TOP LEVEL TIER PHASE STEP
    Q1 Q2 Q3 Q4 FY"""
)
# An issue tracker may be called anything, but "in 5" and "line 12" are too common to keep in case one is.
_COMMON = word_set(
    """about after an and are around as at be before by for from has have in into is it last line lines of on only or
    over step than that the to under version was were with"""
)
_NUMBER_WORDS = frozenset({"issue", "issues", "bug", "pr", "mr", "gh", "pull", "request", "ticket", "see"})
_VERBS = ("fix", "clos", "resolv", "ref")
_VERSION_WORDS = frozenset({"version", "versions", "release", "released", "sdk", "milestone", "tag", "ship", "v"})


class TextMatch(NamedTuple):
    entity: str
    start: int
    end: int
    rule: str
    certain: bool = True


class NumberContext(NamedTuple):
    """What decides how an artifact's numbers are read."""

    project: str
    tracker: str | None
    """The prefix of the key of the issue that it is or belongs to."""


def find_numbered(text: str, context: NumberContext) -> Iterator[TextMatch]:
    done = 0
    may_be_spaced = not context.tracker or f"{context.tracker} " in text.upper()
    for digits in islice((_FROM_DIGIT if may_be_spaced else _FROM_TELLING_DIGIT).finditer(text), _MAX_WORDS):
        at, end = digits.span()
        earliest = max(done, at - _MAX_WORD)
        start = max(text.rfind(" ", earliest, at), text.rfind("\n", earliest, at), earliest - 1) + 1
        done = end
        bare = _BARE.fullmatch(text, at, end) if start == at else None
        if bare and (found := _bare(text, bare, context)):
            yield found
        if end - start > 1 and not (bare and bare.end(1) == end < at + 7):
            for match in _PATTERNS.finditer(text, start, min(end, at + _MAX_WORD)):
                if found := _READERS[match.lastgroup or ""](text, match, context):
                    yield found


def find_in_branch(branch: str, context: NumberContext) -> Iterator[TextMatch]:
    """GitLab and GitHub name an issue's branch `7-its-title`."""
    if found := _ISSUE_BRANCH.search(branch):
        yield TextMatch(numbered(context.project, "#", found[1]), *found.span(1), "issue number", certain=False)
    yield from find_numbered(branch, context)


def named_by_url(url: str) -> str | None:
    if not (page := _PAGES.match(url)):
        return None
    if page["key"]:
        return "issue:" + page["key"]
    if page["sha"]:
        return "commit:" + page["sha"]
    return numbered(page["project"], "!" if page["page"] == "merge_requests" else "#", page["number"])


def _word_before(text: str, at: int) -> re.Match[str] | None:
    return _WORD_BEFORE.search(text, max(0, text.rfind(" ", max(0, at - 24), max(0, at - 1)), at - 24), at)


def _bare(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    """A number on its own: a year, or the end of a key that was written with a space."""
    at, end = match.span(1)
    if end - at == 4 and text[at] in "12" and (day := _BEFORE_YEAR.search(text, max(0, at - 18), at)):
        month = _MONTHS.index((day[2] or day[3])[:3].lower()) + 1
        return _day(f"{match[1]}-{month:02}-{int(day[1] or day[4]):02}", day.start(), end)
    if context.tracker and text[max(0, at - len(context.tracker) - 1) : at - 1].upper() != context.tracker:
        return None
    if not (word := _word_before(text, at)) or word[1].lower() in _COMMON or _UNIT_AFTER.match(text, end):
        return None
    if word[1].lower() in ("issue", "bug") and not context.tracker:
        return TextMatch(numbered(context.project, "#", match[1]), word.start(), end, "issue number", certain=False)
    return TextMatch(f"issue:{word[1].upper()}-{match[1]}", word.start(), end, "loose issue key", certain=False)


def _url(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    entity = named_by_url(match[0])
    end = match.start() + len(match[0].rstrip(".,;:!?"))
    return TextMatch(entity, match.start(), end, "url") if entity else None


def _number(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    project, mark, number = match.group("project", "mark", "number")
    start, end = match.span()
    if project and "/" in project:
        return TextMatch(numbered(project, mark, number), start, end, "issue number")
    if context.tracker:
        return None
    if project and project.lower() not in _NUMBER_WORDS and not project.lower().startswith(_VERBS):
        sibling = context.project.rpartition("/")[0] + "/" + project
        return TextMatch(numbered(sibling, mark, number), start, end, "issue number", certain=False)
    # "color: #333"
    certain = bool(context.project) and not (len(number) in (3, 6) and len(set(number)) == 1)
    return TextMatch(numbered(context.project, mark, number), match.start("mark"), end, "issue number", certain)


def _key(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    prefix, _, number = match[0].rpartition("-")
    start, end = match.span()
    if prefix == "GH" and "/" in context.project:
        return TextMatch(numbered(context.project, "#", number), start, end, "issue number")
    # GPL-3.0, or the SM-G900 in a longer code.
    runs_on = text[end : end + 1] in (".", "-") and text[end + 1 : end + 2].isdigit()
    certain = prefix == context.tracker or not (prefix in _STANDARDS or runs_on)
    return TextMatch("issue:" + match[0], start, end, "issue key", certain)


def _sha(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    sha, start = match[0], match.start()
    if sha.isdigit() and not text.endswith(("commit ", "in ", "by ", "evert ", "everts "), 0, start):
        return None
    named = len(sha) == 40 and text.endswith("commit ", 0, start)
    return TextMatch("commit:" + sha, start, match.end(), "commit SHA", named)


def _date(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    return _day(match[0], *match.span())


def _day(written: str, start: int, end: int) -> TextMatch | None:
    try:
        return TextMatch(f"date:{date.fromisoformat(written)}", start, end, "date")
    except ValueError:
        return None


def _version(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    """Two numbers with a dot between are a version only where the words say so."""
    if not match["v"] and match["version"].count(".") == 1:
        word = _word_before(text, match.start())
        if not word or word[1].lower() not in _VERSION_WORDS:
            return None
    return TextMatch("version:" + match["version"], *match.span(), "version")


def _loose(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    prefix = match["prefix"].upper()
    if prefix != context.tracker and (context.tracker or not (match["joint"] or len(prefix) > 2)):
        return None
    return TextMatch(f"issue:{prefix}-{match['serial']}", *match.span(), "loose issue key", certain=False)


# By the last group of each alternative in _PATTERNS.
_READERS = {
    "url": _url,
    "number": _number,
    "key": _key,
    "sha": _sha,
    "date": _date,
    "version": _version,
    "serial": _loose,
}
