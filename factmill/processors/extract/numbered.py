"""Finds the entities with a digit in them: issues, merge requests, commits, versions and dates.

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
_MIN_SHA = 7
_WHOLE_SHA = 40
_WORD_REACH = 24
"""How many characters before a number are read for the word that leads to it."""
_DATE_REACH = 18
_FROM_DIGIT = re.compile(r"[0-9]\S*")
# This leaves out what can be nothing but the end of a key written with a space, such as "7", "2)" or "10px".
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
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_MONTH = rf"((?:{'|'.join(_MONTHS)})[a-z]{{0,6}})\.?"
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
    """A stretch of a text that names an entity."""

    entity: str
    start: int
    end: int
    rule: str
    certain: bool = True
    """Otherwise it counts only if such an artifact exists."""


class NumberContext(NamedTuple):
    """What decides how an artifact's numbers are read."""

    project: str
    tracker: str | None
    """The prefix of the key of the issue that it is or belongs to."""


def find_numbered(text: str, context: NumberContext) -> Iterator[TextMatch]:
    """Yield the entities that a text's words with digits name, in order."""
    may_have_spaced_key = not context.tracker or f"{context.tracker} " in text.upper()
    from_digit = _FROM_DIGIT if may_have_spaced_key else _FROM_TELLING_DIGIT
    previous_end = 0
    for digits in islice(from_digit.finditer(text), _MAX_WORDS):
        first_digit, end = digits.span()
        earliest = max(previous_end, first_digit - _MAX_WORD)
        start = max(text.rfind(" ", earliest, first_digit), text.rfind("\n", earliest, first_digit), earliest - 1) + 1
        previous_end = end
        bare = _BARE.fullmatch(text, start, end) if start == first_digit else None
        if bare:
            found = _bare(text, bare, context)
            if found:
                yield found
            if bare.end(1) == end and end - start < _MIN_SHA:
                # A few digits alone can be nothing else.
                continue
        if end - start == 1:
            continue
        for match in _PATTERNS.finditer(text, start, min(end, first_digit + _MAX_WORD)):
            found = _READERS[match.lastgroup or ""](text, match, context)
            if found:
                yield found


def find_in_branch(branch: str, context: NumberContext) -> Iterator[TextMatch]:
    """Yield the entities that a branch names. GitLab and GitHub call an issue's branch `7-its-title`."""
    if found := _ISSUE_BRANCH.search(branch):
        yield TextMatch(numbered(context.project, "#", found[1]), *found.span(1), "issue number", certain=False)
    yield from find_numbered(branch, context)


def named_by_url(url: str) -> str | None:
    """Return the issue, merge request or commit whose page a URL is, if it is one."""
    page = _PAGES.match(url)
    if not page:
        return None
    if page["key"]:
        return "issue:" + page["key"]
    if page["sha"]:
        return "commit:" + page["sha"]
    return numbered(page["project"], "!" if page["page"] == "merge_requests" else "#", page["number"])


def _word_before(text: str, offset: int) -> re.Match[str] | None:
    earliest = max(0, offset - _WORD_REACH)
    space = text.rfind(" ", earliest, max(0, offset - 1))
    return _WORD_BEFORE.search(text, max(earliest, space), offset)


def _bare(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    """Read a number on its own: a year, or the end of a key that was written with a space."""
    start, end = match.span(1)
    number = match[1]
    if len(number) == 4 and number[0] in "12":
        day = _BEFORE_YEAR.search(text, max(0, start - _DATE_REACH), start)
        if day:
            return _spelt_date(day, number, end)
    tracker = context.tracker
    if tracker and text[max(0, start - len(tracker) - 1) : start - 1].upper() != tracker:
        return None
    word = _word_before(text, start)
    if not word or word[1].lower() in _COMMON or _UNIT_AFTER.match(text, end):
        return None
    if word[1].lower() in ("issue", "bug") and not tracker:
        return TextMatch(numbered(context.project, "#", number), word.start(), end, "issue number", certain=False)
    return TextMatch(f"issue:{word[1].upper()}-{number}", word.start(), end, "loose issue key", certain=False)


def _spelt_date(before_year: re.Match[str], year: str, end: int) -> TextMatch | None:
    """Read "3 March 2026" or "March 3, 2026"."""
    day_first, month_second, month_first, day_second = before_year.groups()
    month = _MONTHS.index((month_second or month_first)[:3].lower()) + 1
    day = int(day_first or day_second)
    return _day(f"{year}-{month:02}-{day:02}", before_year.start(), end)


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
    may_be_colour = len(number) in (3, 6) and len(set(number)) == 1
    certain = bool(context.project) and not may_be_colour
    return TextMatch(numbered(context.project, mark, number), match.start("mark"), end, "issue number", certain)


def _key(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    prefix, _, number = match[0].rpartition("-")
    start, end = match.span()
    if prefix == "GH" and "/" in context.project:
        return TextMatch(numbered(context.project, "#", number), start, end, "issue number")
    # A match that runs on is the start of something else, such as GPL-3.0 or a longer code.
    runs_on = text[end : end + 1] in (".", "-") and text[end + 1 : end + 2].isdigit()
    certain = prefix == context.tracker or not (prefix in _STANDARDS or runs_on)
    return TextMatch("issue:" + match[0], start, end, "issue key", certain)


def _sha(text: str, match: re.Match[str], context: NumberContext) -> TextMatch | None:
    sha = match[0]
    start = match.start()
    if sha.isdigit() and not text.endswith(("commit ", "in ", "by ", "evert ", "everts "), 0, start):
        return None
    certain = len(sha) == _WHOLE_SHA and text.endswith("commit ", 0, start)
    return TextMatch("commit:" + sha, start, match.end(), "commit SHA", certain)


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
    """Read a key that was written loosely, such as pay12 or PAY_12."""
    prefix = match["prefix"].upper()
    if context.tracker and prefix != context.tracker:
        return None
    if not context.tracker and not match["joint"] and len(prefix) <= 2:
        return None
    return TextMatch(f"issue:{prefix}-{match['serial']}", *match.span(), "loose issue key", certain=False)


# A reader is found by the last group of each alternative in _PATTERNS.
_READERS = {
    "url": _url,
    "number": _number,
    "key": _key,
    "sha": _sha,
    "date": _date,
    "version": _version,
    "serial": _loose,
}
