"""From a question to a brief. There are three ways: by filter, from an artifact that it names, and by search."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from factmill.answers.evidence.labels import is_dated, name_of
from factmill.answers.evidence.protocol import Evidence, EvidenceResult, FilterValues, SourcePassage
from factmill.answers.question.budget import SelectionBudget
from factmill.answers.question.conditions import Conditions, read_conditions
from factmill.answers.research.brief import Brief, Excerpt, headline
from factmill.answers.research.by_filter import list_matches
from factmill.answers.research.excerpts import excerpt_of
from factmill.answers.research.links import CAUSAL, RELATIONS, asked_relations, disagreements, follow
from factmill.answers.research.scoring import EXPLAINS, EntryThreshold, QuestionTerms, ScoredSentence, rank, relevance
from factmill.answers.research.selection import opening_of, pick
from factmill.retrieval.query import analyse
from factmill.text.vocabulary import ISSUE_KEY, ISSUE_KEY_IN_PROSE, SHA_PREFIX
from factmill.text.words import terms, words

_CANDIDATES = 20
_MAX_SUBJECTS = 4
_MAX_FOR_AN_LLM = 10
_FOR_AN_LLM = 12
"""The margin within which a passage is worth an LLM's reading."""
_AMONG_RECORDS = 2
"""A tracker has many near misses, so the margin is narrower by this."""
_MAX_COMMENTS = 50
_ANSWERED_IN_COMMENTS = re.compile(r"\b(why|cause[sd]?|work.?around|how (do|can|to))\b", re.IGNORECASE)
_WHY = frozenset(terms("cause"))
_LIGHT = 0.4
_NO_WORD = "qqqqqqqq"
_OF_AN_AREA = 0.4
_KEY = re.compile(rf"{ISSUE_KEY.pattern}|\S*[#!]\d+|{SHA_PREFIX.pattern}|[a-z]+:\S+|\S+/\S+|\S+\.[a-z]{{1,4}}")
_COUNTING = re.compile(r"^\W*(how many|list|show|count)\b", re.IGNORECASE)
_NOT_FOR_A_LIST = re.compile(r"\W*(does|can|should|why|when|where|how(?! many| much))\b", re.IGNORECASE)
_FOR_A_FIELD = re.compile(r"^\W*(who|when)\b|\b(status|priority|assigned|version|release)\b", re.IGNORECASE)
_FOR_A_PERSON = re.compile(r"\W*(\w+ )?who(m|se)?\b", re.IGNORECASE)
_NEWEST = re.compile(r"\b(latest|newest|recent(ly)?)\b", re.IGNORECASE)
_ASKING = re.compile(
    r"^\W*(please )?(can you |could you )?(summari[sz]e|explain|describe|tell me|show me|give me|list|find)\b"
    r"|\b(what do we know|is anything known|what is known|an? (summary|overview) of|(what|which) (kind|type|sort)s? of"
    r"|(?<=what )year|(?<=how )(long|often|large|big|far|old)|(?<=what )happens"
    r"|the name (of|for|given)|an example of|another (name|word|term) for"
    r"|(called|named|known as)(?=\W*$))\b",
    re.IGNORECASE,
)
_ABOUT_A_RECORD = frozenset(
    terms(
        """status state happened issue ticket commit bug assigned assignee reported priority version release summary
        working owns"""
    )
)


@dataclass(frozen=True)
class Research:
    evidence: Evidence
    now: datetime
    budget: SelectionBudget
    min_relevance: float
    listed: int
    filters: FilterValues = field(default_factory=dict)
    profile: str | None = None
    reads_conditions: bool = True
    adds_links: bool = True
    """An account of an artifact has its fixes, blockers and causes, though they were not asked for."""
    for_llm: bool = False

    def brief(self, question: str, only_list: bool = False) -> Brief:
        subjects = [] if only_list else self._subjects(question)
        brief = self._about(subjects, question) if subjects else self._without_subject(question, only_list)
        if brief.total is None:
            brief.disagreements = disagreements(brief.findings, self.evidence)
            brief.findings = _preferred_first(brief)
        return brief

    def area(self, question: str, area: str) -> Brief:
        """Its own retrieval. Evidence for the question that says nothing of the area is none for the area."""
        subjects, required = self._subjects(question), self._question_terms(area)
        brief = (
            self._about(subjects, f"{area} {question}")
            if subjects
            else self._by_search(f"{area}: {question}", Conditions(), required)
        )
        is_linked = any(excerpt.lead for excerpt in brief.findings[:1])
        if not is_linked and all(required.covered(f.passage.terms) < _OF_AN_AREA for f in brief.findings):
            brief = Brief(degraded=brief.degraded)
        return replace(brief, title=area, disagreements=disagreements(brief.findings, self.evidence))

    def _subjects(self, question: str) -> list[SourcePassage]:
        keys = [key for key in analyse(question, self.now).analysis.keys if _KEY.fullmatch(key)]
        named = [passage for key in keys for passage in self.evidence.named(key)[:2] if passage.units]
        if named and self.filters:
            allowed = {match.ref for match in self.evidence.listing(self.filters).passages}
            named = [passage for passage in named if passage.ref in allowed]
        return list(dict.fromkeys(named))[:_MAX_SUBJECTS]

    def _without_subject(self, question: str, only_list: bool) -> Brief:
        if not self.reads_conditions:
            return self._by_search(question, Conditions())
        conditions = read_conditions(question, self.evidence, self.now)
        if only_list or _is_a_listing(question, conditions, bool(self.filters)):
            brief = list_matches(conditions, self.filters, self.evidence, self.listed, bool(_NEWEST.search(question)))
            is_exact = not conditions.rest and (conditions.allowed or conditions.is_certain)
            if brief.findings or only_list or is_exact:
                return brief
        if conditions.certainty == "likely":
            # The period is a filter, as it is in search. If that leaves no answer, a text may be about that date.
            brief = self._by_search(question, replace(conditions, certainty="certain"))
            if brief.findings:
                return brief
        return self._by_search(question, conditions)

    def _question_terms(
        self, question: str, without: frozenset[str] = frozenset(), light: frozenset[str] = frozenset()
    ) -> QuestionTerms:
        said = [word for word in words(_ASKING.sub(" ", question)) if word.is_content and word.stem not in without]
        unknown, *rarities = self.evidence.rarity([_NO_WORD, *(word.text for word in said)])
        weights = {
            w.stem: rarity * (_LIGHT if w.stem in light else 1) for w, rarity in zip(said, rarities, strict=True)
        }
        total, names = (
            sum(weights.values()),
            frozenset(word.stem for word in said if word.is_capitalized and word.start),
        )
        return QuestionTerms(
            question, {term: weight / total for term, weight in weights.items()}, names, total / unknown
        )

    def _by_search(self, question: str, conditions: Conditions, required: QuestionTerms | None = None) -> Brief:
        """What the question implies only adds candidates: "release 4.2" may be in a text, and not in a field."""
        asked, text = asked_relations(question)
        filters, in_full = dict(self.filters), bool(_FOR_A_PERSON.match(question))
        if conditions.is_certain:
            filters = {name: v for name, v in conditions.filters().items() if name in ("since", "until")} | filters
            question = analyse(question, self.now).words
        searches = self._searches(question, filters, conditions)
        passages = {passage: passage for found in reversed(searches) for passage in found.passages}
        if len(searches) > 1:
            passages = {p: p if p in searches[0].passages else p.scored(p.score / 2) for p in passages.values()}
        tracked = any(passage.status for passage in passages)
        # A link may say what no text does, so the word for it counts for less.
        light = frozenset(terms(question)) - frozenset(terms(text))
        question_terms = (
            self._question_terms(question, frozenset(terms(conditions.noun)), light)
            if tracked
            else self._question_terms(question)
        )
        ranked = rank(
            question_terms, [p for p in passages.values() if not required or required.covered(p.terms) >= _OF_AN_AREA]
        )
        if has_comments := tracked and _ANSWERED_IN_COMMENTS.search(question) and not filters and not required:
            ranked = self._with_comments(question_terms, ranked)
        brief = Brief(filters=filters, degraded=list(dict.fromkeys(name for s in searches for name in s.degraded)))
        # An area's evidence has to be about the area, and need only touch on the question.
        brief.relevance = max(
            relevance(question_terms, ranked),
            relevance(required, rank(required, [ranked[0].passage])) if required and ranked else 0,
        )
        if not ranked or (not question_terms.weights and self.reads_conditions) or _lacks_a_key(question, ranked):
            return brief
        margin = self.budget.margin - _AMONG_RECORDS * is_dated(ranked[0].passage)
        is_refused, min_score = brief.relevance < self.min_relevance, ranked[0].score - margin
        if self.for_llm and not is_refused:
            brief.more, min_score_read = _for_an_llm(ranked)
            min_score = min(min_score, min_score_read)
        # Comments and areas are weighed in a second round, which a passage may alter without being used itself.
        if not required and not has_comments:
            _report_threshold(
                searches, EntryThreshold.of(question_terms, ranked, math.inf if is_refused else min_score)
            )
        if is_refused:
            return brief
        picked = pick(ranked, replace(self.budget, margin=margin, in_full=in_full))
        # However long an answer in prose is, it opens with what a short one would say.
        opening = [] if is_dated(ranked[0].passage) else opening_of(picked)
        labelled = [c.passage for c in opening if is_dated(c.passage)]
        rest = [c for c in picked if c not in opening and c.passage not in labelled]
        brief.findings = [replace(f, in_full=in_full) for f in self._excerpts(opening) + self._excerpts(rest)]
        self._add_hop(brief, [name for name in asked if name in CAUSAL])
        is_unanswered = not any(
            f.lead or "blocks" in asked_relations(f"{f.passage.title} {f.passage.text}")[0] for f in brief.findings
        )
        if tracked and "blocks" in asked and is_unanswered:
            # What merely mentions a release would be read as what blocks it.
            return Brief(filters=filters, degraded=brief.degraded)
        return brief

    def _searches(self, question: str, filters: FilterValues, conditions: Conditions) -> list[EvidenceResult]:
        """Search for the whole question. A search under the filters that it implies comes first, if that finds any."""
        searches = [self.evidence.search(question, filters, _CANDIDATES, self.profile)]
        if conditions.rest and (conditions.narrows or conditions.allowed) and conditions.filters() != filters:
            implied = {**conditions.filters(), **filters}
            if (narrow := self.evidence.search(conditions.rest, implied, _CANDIDATES, self.profile)).passages:
                searches.insert(0, narrow)
        return searches

    def _with_comments(self, question_terms: QuestionTerms, ranked: Sequence[ScoredSentence]) -> list[ScoredSentence]:
        """A comment that gives the reason or the way round seldom repeats the words of the problem."""
        passages = list(dict.fromkeys(sentence.passage for sentence in ranked))
        for issue in [passage for passage in passages if passage.status][:3]:
            comments = self.evidence.comments(issue.ref or "", _MAX_COMMENTS)
            passages[:0] = [replace(c, score=issue.score, similarity=issue.similarity) for c in comments]
        return rank(question_terms, list(dict.fromkeys(passages)))

    def _add_hop(self, brief: Brief, asked: Sequence[str]) -> None:
        """What was asked about the best match follows it at once."""
        top = brief.findings[0].passage
        if asked and top.status:
            linked, _ = follow(top, asked, self.evidence, 2)
            reached = {excerpt.passage.ref for excerpt in linked}
            brief.findings[1:] = linked + [f for f in brief.findings[1:] if f.passage.ref not in reached]

    def _excerpts(self, picked: Sequence[ScoredSentence], shown: Sequence[SourcePassage] = ()) -> list[Excerpt]:
        """Thread by thread, the best first. A comment comes under what it is on."""
        threads: dict[str, dict[SourcePassage, list[ScoredSentence]]] = {}
        for sentence in picked:
            threads.setdefault(sentence.passage.thread, {}).setdefault(sentence.passage, []).append(sentence)
        excerpts = []
        for thread, passages in threads.items():
            if all(passage.parent for passage in passages) and thread not in (passage.ref for passage in shown):
                excerpts += [headline(parent) for parent in self.evidence.named(thread)[:1] if parent.units]
            in_order = sorted(
                passages, key=lambda passage: (bool(passage.parent), str(passage.parent and passage.created))
            )
            excerpts += [excerpt_of(passages[passage], self.budget.tokens) for passage in in_order]
        return excerpts

    def _about(self, subjects: Sequence[SourcePassage], question: str) -> Brief:
        asked, text = asked_relations(question)
        names = frozenset(term for key in analyse(question, self.now).analysis.keys for term in terms(key))
        question_terms = replace(
            self._question_terms(question if _asks_for_a_reason(question) else text, names | _WHY | _ABOUT_A_RECORD),
            text=question,
        )
        share = replace(self.budget, tokens=self.budget.tokens // (2 * len(subjects)), passages=3)
        is_in_label = not question_terms.weights and not asked and bool(_FOR_A_FIELD.search(question))
        kind = "commit" if re.search(r"(?i)\b(which|what) commits?\b", question) else None
        brief, missing = Brief(relevance=1), []
        for subject in subjects:
            limit = max(2, self.budget.tokens // (60 * len(subjects)))
            linked, total = follow(subject, asked, self.evidence, limit, kind)
            if total > len(linked) >= limit:
                missing.append(f"{name_of(subject)} has {total:,} such links; here are {len(linked)}.")
            elif asked and not linked and RELATIONS[asked[0]].participle and not _asks_for_a_reason(question):
                missing.append(f"No source is linked as {RELATIONS[asked[0]].participle} {name_of(subject)}.")
            own, found = self._own_words(subject, question_terms, share, is_brief=bool(linked) or is_in_label)
            others = [
                name
                for name in RELATIONS
                if name not in asked and (name in CAUSAL or (name == "references" and "fixes" in asked))
            ]
            further = [] if linked or not self.adds_links else follow(subject, others, self.evidence, 2)[0]
            brief.findings += [*linked, *own, *further]
            brief.relevance = min(brief.relevance, 1 if linked else found, 0.6 if missing and not linked else 1)
        brief.intro = " ".join(sentence[0].upper() + sentence[1:] for sentence in missing)
        return brief

    def _own_words(
        self, subject: SourcePassage, question_terms: QuestionTerms, budget: SelectionBudget, is_brief: bool
    ) -> tuple[list[Excerpt], float]:
        """The subject's headline, and what its text and comments say to the question."""
        title = headline(subject, in_full=True)
        if is_brief:
            return [title], 1
        comments = [c for c in self.evidence.comments(subject.ref or "", _MAX_COMMENTS) if c.units]
        whole = self.evidence.search(question_terms.text, {}, 5).passages if len(subject.text) > 3000 else ()
        ranked = rank(
            question_terms, [subject, *comments, *(p for p in whole if p.ref == subject.ref and p != subject)]
        )
        useful = [c for c in ranked if c.unit.kind != "title" and c.is_readable]
        useful = [c for c in useful if c.signals["own"] or c.signals["fits"]]
        found = relevance(question_terms, ranked)
        if not useful:
            useful, budget = (
                _gist(subject, ranked, budget.per_passage, self.adds_links),
                replace(budget, margin=math.inf),
            )
        excerpts = self._excerpts(pick(useful, budget), shown=[subject])
        if excerpts and excerpts[0].passage == subject:
            return [replace(excerpts[0], in_full=True), *excerpts[1:]], max(found, 0.5)
        return [title, *excerpts], max(found, 0.5)


def _report_threshold(searches: Sequence[EvidenceResult], threshold: EntryThreshold) -> None:
    for search in searches:
        search.on_threshold(threshold)


def _for_an_llm(ranked: Sequence[ScoredSentence]) -> tuple[list[SourcePassage], float]:
    """The passages that are worth its reading, and the score that another would need to be among them."""
    min_score, best = ranked[0].score - _FOR_AN_LLM, dict[SourcePassage, float]()
    for sentence in ranked:
        if sentence.score < min_score:
            break
        best.setdefault(sentence.passage, sentence.score)
        if len(best) == _MAX_FOR_AN_LLM:
            return list(best), sentence.score
    return list(best), min_score


def _gist(
    subject: SourcePassage, ranked: Sequence[ScoredSentence], sentences: int, with_reason: bool
) -> list[ScoredSentence]:
    """How the text begins, the first comment that gives a reason or a way round, and the last that says anything."""
    prose = sorted(
        (c for c in ranked if c.unit.kind in ("sentence", "item") and c.is_readable), key=lambda c: c.position
    )
    talk = sorted(
        (c for c in prose if c.passage != subject and _is_a_sentence(c.unit.text)), key=lambda c: str(c.passage.created)
    )
    telling = [c for c in talk if EXPLAINS.search(c.unit.text)][:1]
    if not with_reason:
        talk, telling = [c for c in talk if c not in telling], []
    last = [c for c in talk if c.passage == talk[-1].passage and c not in telling][:1]
    opening = [c for c in prose if c.passage == subject][:sentences]
    return [*opening[:1], *telling, *opening[1:], *last]


def _is_a_sentence(text: str) -> bool:
    """Not a line of a tester's set-up, such as "SDK build: 4.0.0"."""
    return not text.isascii() or ":" not in text or any(not word.is_content for word in words(text))


def _preferred_first(brief: Brief) -> list[Excerpt]:
    """A disputed value is never given bare, nor before the one that is preferred."""
    excerpts = list(brief.findings)
    for found in (found for found in brief.disagreements if found.label != "status"):
        refs = [found.preferred.passage.ref, found.other.passage.ref]
        if positions := [at for at, excerpt in enumerate(excerpts) if excerpt.passage.ref in refs]:
            sides = [
                next((f for f in excerpts if f.passage.ref == s.passage.ref), s) for s in (found.preferred, found.other)
            ]
            excerpts = [excerpt for excerpt in excerpts if excerpt not in sides]
            excerpts[positions[0] : positions[0]] = [replace(side, is_disputed=True) for side in sides]
    return excerpts


def _asks_for_a_reason(question: str) -> bool:
    return bool(re.search(r"\b(why|when)\b", question, re.IGNORECASE))


def _is_a_listing(question: str, conditions: Conditions, has_filters: bool) -> bool:
    if _NOT_FOR_A_LIST.match(question):
        return False
    if not conditions.rest:
        return bool(conditions.narrows or conditions.noun or has_filters)
    is_denied = any(word.is_negation for word in words(conditions.rest))
    return bool(conditions.noun and not is_denied and (conditions.narrows or _COUNTING.match(question)))


def _lacks_a_key(question: str, ranked: Sequence[ScoredSentence]) -> bool:
    """A question about PAY-99 is not answered by what is known of other issues."""
    keys = [word.stem for word in words(question) if ISSUE_KEY_IN_PROSE.fullmatch(word.text)]
    return bool(keys) and not any(key in sentence.passage.terms for sentence in ranked for key in keys)
