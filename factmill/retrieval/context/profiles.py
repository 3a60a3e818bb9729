"""The built-in profiles, and choosing one for a query."""

import re
from collections.abc import Mapping
from dataclasses import replace

from factmill.errors import UsageError
from factmill.retrieval.request import SearchRequest
from factmill.settings.profiles import Profile
from factmill.settings.search import Ranking

DEFAULT = "default"
"""No profile: the index's own passages, by relevance, in `search.max_tokens`."""

_FACTORS = ("similarity", "freshness", "authority", "diversity")
_RELEVANT = 0.25
"""What a candidate needs of the best similarity or of the query, since the other factors would let anything in."""
_COMPLEXITIES = ("simple", "moderate", "complex")


def _profile(cues: str, weights: tuple[float, ...], **entries: object) -> Profile:
    listed = [cue.strip() for cue in cues.split(",")]
    return Profile.model_validate({"cues": listed, "weights": dict(zip(_FACTORS, weights, strict=True)), **entries})


# The earlier wins a tie, so the narrower jobs come first.
_BUILT_IN = {
    "security": _profile(
        "security, secure, insecure, vulnerability, vulnerabilities, vulnerable, cve, cwe, exploit, xss, csrf, ssrf,"
        "sql injection, authentication, authorization, credential, privilege escalation, attacker",
        (0.5, 0.2, 0.2, 0.1),
        tokens=(12_288, 16_384, 20_480),
        chunking="vulnerability",
        chunk_tokens=300,
        per_artifact=6,
        prefers=("cves", "authentication"),
    ),
    "debugging": _profile(
        "debug, debugging, error, exception, traceback, stack trace, stacktrace, crash, crashing, segfault, panic,"
        "fail, failing, failure, hang, deadlock",
        (0.55, 0.3, 0.05, 0.1),
        tokens=(4096, 6144, 8192),
        chunking="error",
        chunk_tokens=300,
        per_artifact=4,
        prefers=("traces", "logs"),
        freshness_hours=336,
    ),
    "architecture": _profile(
        "architecture, architectural, system design, overview, big picture, end to end, data flow, fit together,"
        "whole system, topology",
        (0.35, 0.05, 0.2, 0.4),
        tokens=(24_576, 36_864, 49_152),
        chunking="overview",
        chunk_tokens=800,
        per_artifact=2,
        prefers=("system", "breadth"),
    ),
    "code_analyzer": _profile(
        "function, method, class, implementation, implemented, refactor, source code, signature, caller",
        (0.4, 0.1, 0.2, 0.3),
        tokens=(8192, 10_240, 12_288),
        chunking="function",
        chunk_tokens=400,
        overlap=50,
        per_artifact=8,
        prefers=("syntax", "dependencies"),
        types=("code",),
    ),
    "documentation": _profile(
        "documentation, docs, guide, tutorial, manual, readme, how do i, how to, getting started",
        (0.3, 0.2, 0.3, 0.2),
        tokens=(16_384, 24_576, 32_768),
        chunking="section",
        chunk_tokens=600,
        overlap=100,
        per_artifact=20,
        prefers=("structure", "completeness"),
        types=("document",),
    ),
}
# A query of such a shape has one more cue for that profile.
_SHAPES = {
    "debugging": re.compile(r"[a-z](?:Error|Exception)\b|\bSIG[A-Z]{3,4}\b"),
    "code_analyzer": re.compile(r"\w\(\)|\w\.(?:py|[jt]sx?|java|kt|go|rs|cc|cpp|cs|rb|swift)\b"),
}


class Profiles:
    """The built-in profiles, with the user's own laid over them."""

    def __init__(self, own: Mapping[str, Profile]) -> None:
        if DEFAULT in own:
            raise UsageError("bad setting profiles.default: that name stands for no profile; see `search` instead")
        self._all = {**own, **{name: _laid_over(profile, own.get(name)) for name, profile in _BUILT_IN.items()}}
        self._cues = {name: _any_of(profile.cues) for name, profile in self._all.items() if profile.cues}

    def names(self) -> list[str]:
        return [DEFAULT, *sorted(self._all)]

    def get(self, name: str | None) -> Profile | None:
        """Return a profile, or None for the default. Raises UsageError if there is none of that name."""
        if name is not None and name not in self.names():
            raise UsageError(f"profile: there is no profile {name!r}; choose from {', '.join(self.names())}")
        return self._all.get(name or DEFAULT)

    def choose(self, query: str) -> str:
        """Return the name of the profile with the most cues in the query. A user's own wins a tie."""
        votes = {name: len(cues.findall(query)) for name, cues in self._cues.items()}
        for name, shape in _SHAPES.items():
            if name in votes and shape.search(query):
                votes[name] += 1
        if not any(votes.values()):
            return DEFAULT
        return max(votes, key=votes.__getitem__)

    def applied(self, request: SearchRequest, usual: Ranking) -> SearchRequest:
        """Return the request with its profile's ranking, under what the caller changed from the `usual` settings."""
        profile = self.get(request.profile)
        if not profile or not profile.weights:
            return request
        asked = request.ranking
        changed = {name: weight for name, weight in asked.weights.items() if usual.weights.get(name) != weight}
        is_changed = asked.freshness_hours != usual.freshness_hours
        own = {str(name): weight for name, weight in profile.weights.items()}
        entries = {
            "weights": asked.weights | own | changed,
            "freshness_hours": asked.freshness_hours if is_changed else profile.freshness_hours,
            "threshold": asked.threshold or 0,
        }
        return replace(request, ranking=asked.model_copy(update=entries), relevant=_RELEVANT)


def window(profile: Profile, complexity: str) -> int:
    """Return a profile's token budget for a query of some complexity."""
    return profile.tokens[_COMPLEXITIES.index(complexity)]


def _laid_over(profile: Profile, own: Profile | None) -> Profile:
    if own is None:
        return profile
    changes = {name: getattr(own, name) for name in own.model_fields_set}
    return profile.model_copy(update=changes | {"weights": profile.weights | own.weights})


def _any_of(cues: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, cues))})(?:e?s|ed)?(?!\w)", re.IGNORECASE)
