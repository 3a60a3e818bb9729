"""Questions, and the answers and reports that come back."""

import json
import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from factmill.models.fields import Frozen, Scope, Section
from factmill.models.plans import AnswerPlan, Strategy
from factmill.models.search import REACH, CacheTier

MAX_QUESTION = 100_000
"""This is above what people paste. A long question is condensed before it is searched for."""
MAX_CONTEXTS = 500
MAX_CONTEXT = 1_000_000
MAX_AREAS = 20


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


_lowered = BeforeValidator(_lower)
Query = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_QUESTION)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Format = Annotated[Literal["markdown", "plain", "json"], _lowered]
Style = Literal["concise", "thorough", "conversational", "balanced"]


class AnswerOptions(Section):
    """How to answer. What is left unset comes from the intent, or from the settings."""

    intent: Annotated[Name, _lowered] | None = Field(None, description="search, research, chat or any other name.")
    format: Format = "markdown"
    style: Style | None = None
    max_tokens: int | None = Field(None, ge=16, le=32_000, description="For the text, without its Sources list.")
    language: Name | None = Field(None, description="What an LLM writes in. Unset: the question's language.")
    citations: bool | None = Field(None, description="Show markers and sources. The text is checked either way.")
    citation_mode: Literal["inline", "afterwards"] = Field(
        "inline", description="Whether an LLM writes the markers, or the check adds them."
    )
    unsupported: Literal["drop", "mark"] = Field("drop", description="What becomes of a sentence that fails the check.")
    headings: bool | None = None
    lists: bool = True
    code_blocks: bool = True
    cite_source: bool = Field(True, description="Name the source in the Sources list.")
    cite_page: bool = True
    cite_section: bool = True
    llm: bool = Field(True, description="False quotes the sources even when an LLM is set.")
    tier: Name | None = Field(None, description="One of `llm.tiers`.")
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    synthesis_template: Name | None = None
    workflow_type: Annotated[Name, _lowered] | None = Field(None, description="`research` is as `force_research`.")
    force_research: bool = False
    synthesis_style: Annotated[Name, _lowered] | None = Field(None, description="concise, comprehensive, with_facts.")
    research_areas: list[Name] = Field(default_factory=list, max_length=MAX_AREAS)
    synthesis_template_override: str | None = Field(None, max_length=20_000, description="An LLM's prompt, verbatim.")


class _Request(AnswerOptions):
    query: Query

    @model_validator(mode="before")
    @classmethod
    def _flatten_options(cls, given: Any) -> Any:
        """Options may stand beside the query or in a map of their own."""
        if isinstance(given, dict) and isinstance(given.get("options"), dict):
            return given["options"] | {name: value for name, value in given.items() if name != "options"}
        return given


class Question(_Request):
    """A question about the facts of one scope."""

    scope: Scope | None = None
    filters: dict[str, Any] = Field(
        default_factory=dict, description="As in a search. They beat those that the question implies."
    )
    limit: int | None = Field(None, ge=1, le=1000, description="How many matches an answer by filter shows.")
    session: Name | None = Field(None, description="Keep the turn under this name, and read follow-ups against it.")
    user: Name | None = Field(None, description="Who asks, so that the ranking learned for them is used.")
    profile: Name | None = Field(
        None, description="Ranks the evidence. Unset: each part of a compound question gets its own."
    )
    strategy: Strategy = Field("auto", description="Whether a compound question is split, and how its parts run.")
    deadline: float | None = Field(None, gt=0, le=3600, description="Seconds after which what is finished is returned.")
    explain: bool = Field(False, description="Add the `plan`, with its estimated cost and each part's timing.")

    @field_validator("filters")
    @classmethod
    def _check_text(cls, filters: dict[str, Any]) -> dict[str, Any]:
        """Refuse what cannot be encoded, since the filters are quoted back in the answer."""
        if re.search("[\ud800-\udfff]", json.dumps(filters, ensure_ascii=False, default=str)):
            raise ValueError("has a lone surrogate, which is not text")
        return filters


class ReportRequest(Question):
    workflow: Name | None = Field(None, description="`name` or `name@version`. Unset: a template lays out the report.")
    inputs: dict[str, str] = Field({}, description="Values for the workflow's inputs.")


class GivenContext(Frozen):
    """A passage that the caller supplies."""

    text: str | None = Field(None, max_length=MAX_CONTEXT)
    metadata: dict[str, Any] = Field(
        {}, description="Read if present: source, ref, id, title, url, page, section, status, timestamp, confidence."
    )
    error: str | None = Field(None, description="Why fetching it failed. It is then dropped.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"text": given} if isinstance(given, str) else given


class SynthesisRequest(_Request):
    """A question about the caller's own contexts."""

    contexts: list[GivenContext] = Field([], max_length=MAX_CONTEXTS)
    scope: Scope | None = Field(None, description="Only for access: nothing is read from it.")


class Citation(Frozen):
    """What the marker `[n]` stands for."""

    n: int
    fact_id: str | None = Field(description="Null for a caller's own context.")
    ref: str | None
    artifact_id: str | None
    source: str
    url: str | None
    page: int | str | None
    section: str | None
    quote: str = Field(description="Exactly as the source has it, markup included.")
    quotes: list[str] = Field(description="Every stretch of the passage that is cited; `quote` is the first.")
    title: str | None
    status: str | None
    time: datetime | None


class Conflict(Frozen):
    """Two sources that disagree. Both are cited."""

    label: str
    preferred: str = Field(description="A ref, or the name of a caller's own context.")
    other: str
    reason: str
    citations: list[int] = Field(description="The `n` of each, in that order.")


class ConfidenceParts(Frozen):
    relevance: float = Field(0, description="How much of the question the evidence covers.")
    support: float = Field(0, description="The share of the draft that passed the check.")
    source_confidence: float = 0
    corroboration: float = Field(0, description="0 for one artifact, rising with each other one that is behind it.")
    open_conflicts: int = 0


class Dropped(Frozen):
    """A context or a sentence that was left out."""

    reason: str = Field(description="A stable code.")
    detail: str
    context: int | None = Field(None, description="Its place among the caller's contexts, from 0.")


QuestionKind = Literal["artifact", "thread", "list", "count", "group", "trend", "metric", "search", "chat", "compound"]


class QuestionReading(Frozen):
    """How a question was read."""

    kind: QuestionKind = Field(description="The way in which it was answered.")
    filters: dict[str, Any] = Field({}, description="The values, periods and ranges that its words stand for.")
    order: str | None = Field(None, description="Such as `oldest` or `newest`.")
    group: str | None = Field(None, description="What the matches are counted by.")
    limit: int | None = Field(None, description="How many matches or groups it asks for.")
    subject: str | None = Field(None, description="The artifact, the metric or the words that it is about.")
    asked: str | None = Field(None, description="What it wants to know of that, such as `fix` or `status`.")
    unused: list[str] = Field([], description="Words that carry meaning, and that the answer does not account for.")
    corrected: dict[str, str] = Field({}, description="Each misspelt word, with what it was read as.")


class ChartPoint(Frozen):
    label: str = Field(description="A group's value, a period, or a reading's time.")
    value: float = Field(description="A count, or a reading in the base of its unit.")
    text: str = Field(description="The value as it is written.")


class ChartSeries(Frozen):
    """The figures behind a grouped count, a trend or a metric."""

    name: str
    points: list[ChartPoint] = Field(description="Of many readings, both ends and each stretch's lowest and highest.")
    total_points: int = Field(description="How many groups or readings the points were chosen from.")


class AnswerMetadata(Frozen):
    intent: str
    max_tokens: int
    tokens_used: int = Field(description="Prompt and completion with an LLM; else an estimate of the text's own.")
    latency_ms: float
    language: str
    template: str | None = None
    model: str | None = Field(None, description="Null unless an LLM wrote the text.")
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = Field(0, description="In the unit of `llm.prices`.")
    filters: dict[str, Any] = Field({}, description="What the question was read as, with the caller's own.")
    reading: QuestionReading | None = Field(None, description="How the question was read.")
    total: int | None = Field(None, description="For an answer by filter, how many match in all.")
    series: list[ChartSeries] = Field([], description="For a `group`, a `trend` or a `metric`, what to draw.")
    dropped_contexts: list[Dropped] = []
    unsupported: list[Dropped] = Field([], description="Why each sentence that failed the check did.")
    warnings: list[str] = []


class Answer(Frozen):
    """Text whose every sentence has been checked against what it cites."""

    answer: str
    citations: list[Citation]
    confidence: float
    confidence_parts: ConfidenceParts
    low_confidence: bool
    refused: bool
    num_contexts_used: int
    format: Format
    conflicts: list[Conflict]
    degraded: list[str] = Field(description="What was unavailable.")
    cache: CacheTier = "miss"
    positions: dict[str, dict[int, int]] = Field({}, description=REACH)
    metadata: AnswerMetadata
    query_id: str | None = Field(None, description="Send it with feedback on this answer.")
    plan: AnswerPlan | None = Field(None, description="Only with `explain`.")


class NodeResult(Frozen):
    """What one node of a workflow did."""

    id: str
    type: str
    status: Literal["done", "failed", "skipped", "timed_out"]
    attempts: int = 0
    passages: int = 0
    output: str | None = Field(None, description="What a synthesize node wrote, in markdown, without markers.")
    error: str | None = None
    tokens_used: int = 0
    cost: float = 0
    started_ms: float = Field(0, description="Since the run began.")
    duration_ms: float = 0


class Report(Answer):
    """An answer that a template laid out, or that a workflow made."""

    workflow: str | None = Field(None, description="`name@version`.")
    nodes: list[NodeResult] = Field([], description="In the order of the plan.")


class Event(Frozen):
    """A step on the way to an answer or a report."""

    type: Literal["started", "progress", "output", "tokens", "completed"]
    node: str | None = None
    data: dict[str, Any] = {}


class Turn(Frozen):
    """One question of a session, and its answer."""

    session: str
    time: datetime
    query: str
    answer: str
    refs: list[str]
    fact_ids: list[str]
