"""Settings for answers and reports."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from factmill.models.fields import Section
from factmill.settings.credentials import Credential

Dollars = Annotated[float, Field(ge=0)]


class Llm(Section):
    url: str | None = Field(
        None, description="An OpenAI-compatible endpoint, up to and with `/v1`. Unset: answers quote their sources."
    )
    model: str | None = Field(None, description="The model to ask for. A server with one model needs none.")
    key: Credential = Field(None, description="Sent as the bearer token.")
    tiers: dict[str, str] = Field(
        {}, description="Models by tier. A tier named after an intent, such as `research`, serves that intent."
    )
    prices: dict[str, tuple[Dollars, Dollars]] = Field(
        {}, description="By model, what a million tokens cost: `[prompt, completion]`."
    )
    window: int = Field(8192, ge=512, description="Tokens that the model can hold. Contexts are cut to fit.")
    timeout: float = Field(60, gt=0, description="Seconds for one completion, with its retries.")
    retries: int = Field(2, ge=0, le=10, description="Further tries after a failure that may pass.")
    temperature: float = Field(0.3, ge=0, le=2, description="Sampling temperature.")
    top_p: float = Field(0.9, gt=0, le=1, description="Nucleus sampling.")
    frequency_penalty: float = Field(0, ge=-2, le=2, description="Sent unless 0.")
    presence_penalty: float = Field(0, ge=-2, le=2, description="Sent unless 0.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if not url:
            return None
        if not url.startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url.rstrip("/").removesuffix("/chat/completions")

    @model_validator(mode="after")
    def _needs_url(self) -> Self:
        if (self.model or self.tiers) and not self.url:
            raise ValueError("a model is set, but no url (FACTMILL_LLM_URL)")
        return self


class Answers(Section):
    refusal: str = Field(
        "I found nothing in the sources that answers this.", min_length=1, description="What a refusal says."
    )
    min_relevance: float = Field(0.5, ge=0, le=1, description="Evidence that is less relevant than this is refused.")
    min_confidence: float = Field(0.7, ge=0, le=1, description="Under this, an answer is marked as low in confidence.")
    min_contexts: int = Field(2, ge=0, description="With fewer contexts, an answer is marked as low in confidence.")
    listed: int = Field(20, ge=1, le=1000, description="How many matches an answer by filter shows.")
    templates: Path | None = Field(
        None, description="A folder of templates (`*.md.j2`) and workflows (`*.yaml`), laid over the built-in ones."
    )
    history: int = Field(200, ge=1, description="Turns kept for each session.")


class AnswerSettings(Section):
    llm: Llm = Llm()
    answers: Answers = Answers()
