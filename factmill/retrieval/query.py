"""Reading a query. It is always plain text: no character is syntax."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Literal

from factmill.errors import UsageError
from factmill.models.fields import MAX_QUERY, storable
from factmill.models.search import Intent, QueryAnalysis
from factmill.retrieval.synonyms import Synonyms
from factmill.text.lexicon import is_negated
from factmill.text.periods import Period, find_period
from factmill.text.terms import compounds_of, terms_of

HOW_MUCH = r"how (?:many|much|long|old|large|big|far|often|fast|slow)"
"""The start of a question whose answer is an amount."""
_MAX_KEYS = 20
_PLEASANTRY = (
    r"hi|hello|hey|thanks?|thank you|thx|cheers|bye|goodbye|ok|okay|great|cool|nice|got it|how are you|who are you"
    r"|good (?:morning|afternoon|evening|night)|спасибо|привет|danke|hallo|merci|bonjour|gracias|hola|谢谢|你好"
)
_INTENTS: list[tuple[Intent, float, re.Pattern[str]]] = [
    (
        "chat",
        0.95,
        re.compile(rf"^(?:(?:{_PLEASANTRY})(?: (?:a lot|so much|very much|there|again))?\W*){{1,3}}$", re.I),
    ),
    (
        "research",
        0.85,
        re.compile(
            r"^(?:please )?(?:why|explain|compare|summari[sz]e|analy[sz]e|investigate|describe)\b"
            r"|\b(?:differences? between|pros and cons|trade-?offs?|root causes?|(?:overview|history|impact) of)\b",
            re.I,
        ),
    ),
    ("research", 0.65, re.compile(rf"^(?!{HOW_MUCH}\b)how |\b(?:versus|vs\.?) ", re.I)),
    ("search", 0.85, re.compile(r"^(?:find|show|list|search|who|what|when|where|which|how|is|are|does|did)\b", re.I)),
]
_KEY_SHAPED = re.compile(r"(?=.*\d)(?=.*\D).+|\d{7,}|.*\w[:/.]\w.*|[a-f]{7,64}", re.I)
_LANGUAGES = ["en", "de", "fr", "es", "pt", "it", "nl", "pl", "tr", "ru", "uk", "zh", "ja", "ko", "ar", "hi"]
_FOREIGN_WORDS = re.compile(
    r"\b(?:der|das|und|nicht|ist|wie|warum|bei[m]?|les?|des|une?|est|pourquoi|que|el|los|las|por|una|del|il|che|het"
    r"|een|niet|nie|bir)\b",
    re.I,
)
# With a period and only these, the question is "what happened then?", and the answer is a listing.
_NEWS = frozenset(terms_of("changed happened new news updates updated activity recent latest anything show list"))

_PARTS_WEIGHT = 0.5


@dataclass(frozen=True)
class ParsedQuery:
    analysis: QueryAnalysis
    words: str
    """The text without its time phrase. This is what is embedded."""
    weights: dict[str, float]
    """Its terms, a repeated one weighing more, and their synonyms."""

    @property
    def is_listing(self) -> bool:
        has_period = self.analysis.since or self.analysis.until
        return not self.words or bool(has_period and self.weights.keys() <= _NEWS)


def analyse(text: str, now: datetime, synonyms: Synonyms | None = None, time_phrases: bool = True) -> ParsedQuery:
    if len(text) > MAX_QUERY:
        raise UsageError(f"query: is {len(text):,} characters long, and the limit is {MAX_QUERY:,}")
    text = " ".join(storable(text).split())
    period = find_period(text, now) if time_phrases else Period(None, None, text)
    terms, keys = terms_of(period.rest, as_query=True), _keys(period.rest)
    intent, confidence = _intent(text)
    analysis = QueryAnalysis(
        text=text,
        terms=terms,
        keys=keys,
        language=_language(text),
        complexity=_complexity(text, terms, intent),
        intent=intent,
        intent_confidence=confidence,
        negated=is_negated(text),
        since=period.since,
        until=period.until,
    )
    weights: dict[str, float] = dict(synonyms.of(terms)) if synonyms else {}
    weights |= {term: float(count) for term, count in Counter(terms).items()}
    # At full weight, the parts of "ListView" would make it three times as important as "crash".
    for parts in compounds_of(period.rest):
        for part in {*parts} & {*terms}:
            weights[part] = max(weights[part] - 1, 0) + _PARTS_WEIGHT / len(parts)
    return ParsedQuery(analysis, period.rest, weights)


def _keys(text: str) -> list[str]:
    words = [re.sub(r"['’]s$", "", word.lstrip("([<\"'`").rstrip(")]>\"'`.,;:?!")) for word in text.split()]
    return list(dict.fromkeys(word for word in words if _KEY_SHAPED.fullmatch(word[:200])))[:_MAX_KEYS]


def _intent(text: str) -> tuple[Intent, float]:
    for intent, confidence, pattern in _INTENTS:
        if pattern.search(text):
            return intent, confidence
    return "search", 0.8 if len(text.split()) <= 6 else 0.6


def _complexity(text: str, terms: list[str], intent: Intent) -> Literal["simple", "moderate", "complex"]:
    load = len(set(terms)) + 2 * len(re.findall(r"\b(?:and|or|but|because)\b|[;?] ", text)) + 3 * (intent == "research")
    return "simple" if load <= 4 else "moderate" if load <= 10 else "complex"


def _language(text: str) -> str:
    """Bare keywords in ASCII are taken as English: the model would guess, and it takes a while to load."""
    if text.isascii() and not _FOREIGN_WORDS.search(text):
        return "en"
    return str(_identifier().classify(text)[0])


@cache
def _identifier() -> Any:
    from py3langid import langid

    langid.set_languages(_LANGUAGES)
    return langid
