"""From a question to a brief. There are three ways: by filter, from an artifact that it names, and by search."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from factmill.answers.briefs import Brief, Finding, headline
from factmill.answers.conditions import Conditions, read_conditions
from factmill.answers.evidence import Evidence, Filters, Passage
from factmill.answers.excerpts import excerpt
from factmill.answers.hops import CAUSAL, RELATIONS, asked_relations, disagreements, follow
from factmill.answers.labels import is_dated, label_of, name_of
from factmill.answers.listing import list_matches
from factmill.answers.selection import Appetite, Candidate, Need, pick, rank
from factmill.answers.words import count_tokens, stem, terms, words
from factmill.retrieval.query import analyse

_CANDIDATES = 20
_MOST_SUBJECTS = 4
_FOR_AN_LLM = 10
_OF_AN_AREA = 0.4
_KEY = re.compile(r"[A-Za-z][A-Za-z0-9]+-\d+|\S*[#!]\d+|[0-9a-f]{7,64}|[a-z]+:\S+|\S+/\S+|\S+\.[a-z]{1,4}")
_COUNTING = re.compile(r"^\W*(how many|list|show|count)\b", re.IGNORECASE)
_NEWEST = re.compile(r"\b(latest|newest|recent(ly)?)\b", re.IGNORECASE)
_ASKING = re.compile(
    r"^\W*(please )?(can you |could you )?(summari[sz]e|explain|describe|tell me|show me|give me|list|find)\b"
    r"|\b(what do we know|is anything known|what is known|an? (summary|overview) of|(what|which) (kind|type|sort)s? of"
    r"|(?<=what )year|(?<=how )(long|often)|the name (of|for|given)|an example of|another (name|word|term) for"
    r"|(called|named|known as)(?=\W*$))\b",
    re.IGNORECASE,
)
_ABOUT_A_RECORD = frozenset(
    terms("status state happened issue ticket commit bug assigned assignee reported priority version release summary")
)


@dataclass(frozen=True)
class Research:
    evidence: Evidence
    now: datetime
    appetite: Appetite
    min_relevance: float
    listed: int
    filters: Filters = field(default_factory=dict)
    profile: str | None = None
    reads_conditions: bool = True

    def brief(self, question: str, only_list: bool = False) -> Brief:
        subjects = [] if only_list else self._subjects(question)
        brief = self._about(subjects, question) if subjects else self._without_subject(question, only_list)
        if brief.total is None:
            brief.disagreements = disagreements(brief.findings, self.evidence)
        return brief

    def area(self, question: str, area: str) -> Brief:
        """Its own retrieval. Evidence for the question that says nothing of the area is none for the area."""
        subjects, required = self._subjects(question), self._need(area)
        brief = (
            self._about(subjects, f"{area} {question}")
            if subjects
            else self._by_search(f"{area}: {question}", Conditions(), required)
        )
        is_linked = any(finding.lead for finding in brief.findings[:1])
        if not is_linked and all(required.covered(f.passage.terms) < _OF_AN_AREA for f in brief.findings):
            brief = Brief(degraded=brief.degraded)
        return replace(brief, title=area, disagreements=disagreements(brief.findings, self.evidence))

    def _subjects(self, question: str) -> list[Passage]:
        keys = [key for key in analyse(question, self.now).analysis.keys if _KEY.fullmatch(key)]
        named = [passage for key in keys for passage in self.evidence.named(key)[:2] if passage.units]
        if named and self.filters:
            allowed = {match.ref for match in self.evidence.listing(self.filters).passages}
            named = [passage for passage in named if passage.ref in allowed]
        return list(dict.fromkeys(named))[:_MOST_SUBJECTS]

    def _without_subject(self, question: str, only_list: bool) -> Brief:
        if not self.reads_conditions:
            return self._by_search(question, Conditions())
        conditions = read_conditions(question, self.evidence, self.now)
        if only_list or _is_a_listing(question, conditions, bool(self.filters)):
            brief = list_matches(conditions, self.filters, self.evidence, self.listed, bool(_NEWEST.search(question)))
            is_exact = not conditions.rest and (conditions.allowed or conditions.is_certain)
            if brief.findings or only_list or is_exact:
                return brief
        return self._by_search(question, conditions)

    def _need(self, question: str, without: frozenset[str] = frozenset()) -> Need:
        text = _ASKING.sub(" ", question)
        wanted = {word.stem: word.text for word in words(text) if word.is_content and word.stem not in without}
        weights = dict(zip(wanted, self.evidence.rarity(list(wanted.values())), strict=True))
        return Need(question, {term: weight / sum(weights.values()) for term, weight in weights.items()})

    def _by_search(self, question: str, conditions: Conditions, required: Need | None = None) -> Brief:
        """What the question implies only adds candidates: "release 4.2" may be in a text, and not in a field."""
        asked, text = asked_relations(question)
        filters = dict(self.filters)
        if conditions.is_certain:
            filters = {name: v for name, v in conditions.filters().items() if name in ("since", "until")} | filters
            question = analyse(question, self.now).words
        searches = [self.evidence.search(question, filters, _CANDIDATES, self.profile)]
        if conditions.rest and (conditions.narrows or conditions.allowed) and conditions.filters() != filters:
            implied = conditions.filters() | filters
            if (narrow := self.evidence.search(conditions.rest, implied, _CANDIDATES, self.profile)).passages:
                searches.insert(0, narrow)
        passages = {passage: passage for found in reversed(searches) for passage in found.passages}
        if len(searches) > 1:
            passages = {p: p if p in searches[0].passages else p.scored(p.score / 2) for p in passages.values()}
        tracked = any(passage.status for passage in passages)
        need = self._need(question, frozenset(terms(conditions.noun)) if tracked else frozenset())
        if asked and tracked and terms(text):
            need = _lightened(need, frozenset(terms(question)) - frozenset(terms(text)))
        ranked = rank(need, [p for p in passages.values() if not required or required.covered(p.terms) >= _OF_AN_AREA])
        brief = Brief(filters=filters, degraded=list(dict.fromkeys(name for s in searches for name in s.degraded)))
        brief.relevance = max((candidate.relevance for candidate in ranked), default=0)
        if brief.relevance < self.min_relevance or not ranked or _lacks_a_key(question, ranked):
            return brief
        floor = max(self.min_relevance, 0.8 * brief.relevance) * 0.75
        brief.findings = self._findings(self._pick(ranked, floor))
        brief.more = list(dict.fromkeys(c.passage for c in ranked if c.relevance >= floor))[:_FOR_AN_LLM]
        self._add_hop(brief, [name for name in asked if name in CAUSAL])
        return brief

    def _add_hop(self, brief: Brief, asked: Sequence[str]) -> None:
        """What was asked about the best match follows it at once."""
        top = brief.findings[0].passage
        if asked and top.status:
            linked, _ = follow(top, asked, self.evidence, 2)
            reached = {finding.passage.ref for finding in linked}
            brief.findings[1:] = linked + [f for f in brief.findings[1:] if f.passage.ref not in reached]

    def _pick(self, ranked: Sequence[Candidate], floor: float, appetite: Appetite | None = None) -> list[Candidate]:
        passages = {candidate.passage for candidate in ranked}
        overhead = {p: count_tokens(label_of(p) + p.title + p.about * 2) if is_dated(p) else 0 for p in passages}
        appetite = appetite or self.appetite
        if ranked and is_dated(ranked[0].passage):
            appetite = replace(appetite, tokens=appetite.ceiling)
        return pick(ranked, appetite, floor, overhead)

    def _findings(self, picked: Sequence[Candidate], shown: Sequence[Passage] = ()) -> list[Finding]:
        """Thread by thread, the best first. A comment comes under what it is on."""
        threads: dict[str, dict[Passage, list[Candidate]]] = {}
        for candidate in picked:
            threads.setdefault(candidate.passage.thread, {}).setdefault(candidate.passage, []).append(candidate)
        findings = []
        for thread, passages in threads.items():
            if all(passage.parent for passage in passages) and thread not in (passage.ref for passage in shown):
                findings += [headline(parent) for parent in self.evidence.named(thread)[:1] if parent.units]
            in_order = sorted(
                passages, key=lambda passage: (bool(passage.parent), str(passage.parent and passage.created))
            )
            findings += [excerpt(passages[passage], self.appetite.ceiling) for passage in in_order]
        return findings

    def _about(self, subjects: Sequence[Passage], question: str) -> Brief:
        asked, text = asked_relations(question)
        names = frozenset(term for key in analyse(question, self.now).analysis.keys for term in terms(key))
        need = replace(self._need(text, names | _ABOUT_A_RECORD), text=question)
        share = replace(self.appetite, ceiling=self.appetite.ceiling // (2 * len(subjects)), passages=3)
        brief, missing = Brief(relevance=1), []
        for subject in subjects:
            limit = max(2, self.appetite.ceiling // (60 * len(subjects)))
            linked, total = follow(subject, asked, self.evidence, limit)
            if total > len(linked) >= limit:
                missing.append(f"{name_of(subject)} has {total:,} such links; here are {len(linked)}.")
            elif asked and not linked and asked[0] in _NONE_LINKED and not _asks_for_a_reason(question):
                missing.append(f"No source is linked as {_NONE_LINKED[asked[0]]} {name_of(subject)}.")
            own, relevance = self._own_words(subject, need, share, is_brief=bool(linked))
            others = [name for name in RELATIONS if name not in asked and (name in CAUSAL or (asked and not linked))]
            further = [] if linked else follow(subject, others, self.evidence, 2)[0]
            brief.findings += [*linked, *own, *further]
            brief.relevance = min(brief.relevance, 1 if linked else relevance, 0.6 if missing and not linked else 1)
        brief.intro = " ".join(sentence[0].upper() + sentence[1:] for sentence in missing)
        return brief

    def _own_words(
        self, subject: Passage, need: Need, appetite: Appetite, is_brief: bool
    ) -> tuple[list[Finding], float]:
        """The subject's headline, and what its text and comments say to the question."""
        title = headline(subject, in_full=True)
        if is_brief:
            return [title], 1
        comments = [c for c in self.evidence.comments(subject.ref or "", 100) if c.units]
        whole = self.evidence.search(need.text, {}, 5).passages if len(subject.text) > 3000 else ()
        ranked = rank(need, [subject, *comments, *(p for p in whole if p.ref == subject.ref and p != subject)])
        useful = [c for c in ranked if c.unit.kind != "title" and (c.has_terms or c.fits)]
        relevance = max((c.relevance for c in ranked), default=0) if need.weights else 1
        if not useful:
            opening = [c for c in ranked if c.passage == subject and c.unit.kind in ("sentence", "item")]
            latest = [c for c in ranked if c.passage in comments[:1] and c.unit.kind == "sentence"]
            useful = [
                c for part in (opening, latest) for c in sorted(part, key=lambda c: c.place)[: appetite.per_passage]
            ]
            appetite = replace(appetite, share=0)
        findings = self._findings(self._pick(useful, 0, appetite), shown=[subject])
        if findings and findings[0].passage == subject:
            return [replace(findings[0], in_full=True), *findings[1:]], max(relevance, 0.5)
        return [title, *findings], max(relevance, 0.5)


_NONE_LINKED = {"fixes": "fixing", "reverts": "reverting", "blocks": "blocking", "references": "mentioning"}
_NONE_LINKED |= {"causes": "causing", "near_duplicate": "a near-duplicate of"}


def _asks_for_a_reason(question: str) -> bool:
    return bool(re.search(r"\b(why|when)\b", question, re.IGNORECASE))


def _is_a_listing(question: str, conditions: Conditions, has_filters: bool) -> bool:
    if not conditions.rest:
        return bool(conditions.narrows or conditions.noun or has_filters)
    is_denied = any(word.is_negation for word in words(conditions.rest))
    return bool(conditions.noun and not is_denied and (conditions.narrows or _COUNTING.match(question)))


def _lightened(need: Need, light: frozenset[str]) -> Need:
    """A link may say what the text does not, so the word for it counts for less."""
    weights = {term: weight * (0.4 if term in light else 1) for term, weight in need.weights.items()}
    return Need(need.text, {term: weight / sum(weights.values()) for term, weight in weights.items()})


def _lacks_a_key(question: str, ranked: Sequence[Candidate]) -> bool:
    """A question about PAY-99 is not answered by what is known of other issues."""
    keys = [stem(key) for key in re.findall(r"\b[A-Z][A-Z0-9]+-\d+\b", question)]
    return bool(keys) and not any(key in candidate.passage.terms for candidate in ranked for key in keys)
