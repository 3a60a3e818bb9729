"""Settings for the index and ranking."""

from typing import Annotated, Literal, Self

from pydantic import Field, FilePath, field_validator, model_validator

from factmill.models.fields import Scope, Section
from factmill.settings.credentials import Credential

Weight = Annotated[float, Field(ge=0, le=100)]

_AUTHORITY = {
    **dict.fromkeys(("docs", "documentation", "official", "wiki"), 1.0),
    **dict.fromkeys(("stackoverflow", "stackoverflow.com", "file", "files"), 0.8),
    **dict.fromkeys(("youtrack", "jira", "analytics", "alertmanager"), 0.7),
    **dict.fromkeys(("github", "github.com", "gitlab", "git"), 0.6),
    "other": 0.4,
}


class EmbeddingOptions(Section):
    url: str | None = Field(
        None, pattern=r"^https?://\S+$", description="An OpenAI-compatible API, for models named `api:NAME`."
    )
    key: Credential = Field(None, description="That API's key.")
    timeout: float = Field(20, gt=0, description="Seconds to wait for that API.")
    threads: int = Field(1, ge=1, le=256, description="Threads for a local model.")
    query_prefix: str = Field("", description="Put before each query, for models that were trained with one.")
    passage_prefix: str = Field("", description="Put before each passage, likewise.")


class Passages(Section):
    size: int = Field(1000, ge=200, le=20_000, description="The longest passage, in characters.")
    overlap: int = Field(150, ge=0, description="The most characters that neighbouring passages share.")
    embedded: int = Field(32, ge=1, le=256, description="Passages per fact that get a vector. All get keywords.")

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if self.overlap * 3 > self.size:
            raise ValueError("overlap must be at most a third of size")
        return self


class Index(Section):
    scopes: tuple[Scope, ...] = Field((), description="The scopes that this node indexes. Empty: all.")
    exact_below: int = Field(
        20_000,
        ge=0,
        description="A scope with fewer vectors is searched exactly. Above it, sign bits or HNSW make a shortlist.",
    )


class Search(Section):
    limit: int = Field(20, ge=1, le=1000, description="Results, unless the caller says how many.")
    candidates: int = Field(100, ge=1, le=10_000, description="Candidates from each of the two paths.")
    fusion: Literal["linear", "rrf"] = Field("linear", description="Blend scaled scores, or reciprocal ranks.")
    dense_weight: float = Field(0.6, ge=0, le=1, description="The vectors' share in linear fusion.")
    rrf_k: int = Field(60, ge=1, description="The constant of reciprocal rank fusion.")
    min_cosine: float = Field(0.2, ge=-1, le=1, description="A fact less similar than this needs a keyword match.")
    title_weight: Weight = Field(0.3, description="What a match in the title adds, beside 1 for the text.")
    parent_weight: Weight = Field(0.3, description="What a match in the key or title of a comment's parent adds.")
    expansion: float = Field(0, ge=0, le=0.9, description="The share of the query that is taken from its top hits.")
    synonyms: FilePath | None = Field(None, description="A file with a comma-separated group of synonyms per line.")
    time_phrases: bool = Field(True, description="Read phrases such as `last week` as a filter.")
    link_weight: float = Field(0.5, ge=0, le=1, description="The share of a top hit's relevance that its links get.")
    max_tokens: int = Field(2000, ge=1, le=1_000_000, description="A context's budget, unless the caller gives one.")
    per_artifact: int = Field(3, ge=1, description="The most chunks of a context that come from one artifact.")


class Ranking(Section):
    preset: Literal["relevance", "balanced"] = Field("relevance", description="The weights to start from.")
    weights: dict[str, Weight] = Field({}, description="Weights by scorer, laid over the preset's.")
    freshness_hours: float | None = Field(
        None, gt=0, description="The age at which freshness is 1/e. Unset: 2,160 for `relevance`, 24 for `balanced`."
    )
    threshold: float | None = Field(
        None, ge=0, description="Lower scores are dropped. Unset: 0 for `relevance`, 0.5 for `balanced`."
    )
    authority: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        _AUTHORITY, description="Authority by host name or source, laid over the defaults. `other` is for the rest."
    )

    @field_validator("authority")
    @classmethod
    def _over_defaults(cls, given: dict[str, float]) -> dict[str, float]:
        return _AUTHORITY | {name.lower(): value for name, value in given.items()}


class SearchSettings(Section):
    embedder: str = Field(
        "Xenova/all-MiniLM-L6-v2",
        description="Embedding models, comma-separated: a Hugging Face name, a folder or `api:NAME`. "
        "`none` turns vectors off.",
    )
    embedding: EmbeddingOptions = EmbeddingOptions()
    passages: Passages = Passages()
    index: Index = Index()
    search: Search = Search()
    ranking: Ranking = Ranking()
