"""A client for OpenAI-compatible chat endpoints."""

import json
import random
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import httpx
from httpx_sse import EventSource
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from factmill.errors import Unavailable, UsageError
from factmill.retries import last_failure, parse_retry_after
from factmill.settings.answers import Llm
from factmill.text.tokens import count_tokens

_RETRIED_STATUSES = {408, 409, 425, 429, 500, 502, 503, 504, 529}
_OVERFLOW_PHRASES = ("context_length", "context length", "context size", "context window", "too many tokens")
_BACKOFF = wait_exponential(multiplier=0.25)
_JITTER = 0.25
_MIN_TIMEOUT_SECONDS = 0.001
_MAX_REPLY_BYTES = 16 * 2**20
_MAX_QUOTED_CHARS = 200
_TOKENS_PER_PRICE = 1e6

ChatMessage = dict[str, str]
OnText = Callable[[str], None]


class LlmFailed(Unavailable):
    """No completion could be had. The message never holds the key."""


class PromptTooLong(LlmFailed):
    """The endpoint's window is smaller than `llm.window` says, or it counts tokens differently."""


class _TransientFailure(LlmFailed):
    """A request failed in a way that may pass. `retry_after` is the wait in seconds that the endpoint asked for."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Usage:
    """The tokens that one or more completions took, and what they cost."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0

    @classmethod
    def priced(cls, prompt_tokens: int, completion_tokens: int, prices: Sequence[float]) -> "Usage":
        """Return the usage with its cost. `prices` are for a million prompt and a million completion tokens."""
        prompt_price, completion_price = prices
        cost = (prompt_tokens * prompt_price + completion_tokens * completion_price) / _TOKENS_PER_PRICE
        return cls(prompt_tokens, completion_tokens, cost)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cost + other.cost,
        )

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True)
class Completion:
    """All that a model wrote in reply to one request."""

    text: str
    model: str
    usage: Usage
    is_cut: bool
    """The model was stopped by the token limit."""


@dataclass
class _PartialCompletion:
    """What the chunks of a reply have said so far."""

    model: str
    text: str = ""
    finish_reason: str | None = None
    token_counts: dict[str, int] = field(default_factory=dict)

    def add(self, chunk: Any, on_text: OnText) -> None:
        self.token_counts = chunk.get("usage") or self.token_counts
        self.model = str(chunk.get("model") or self.model)
        if not chunk.get("choices"):
            return
        choice = chunk["choices"][0]
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        message = choice.get("delta") or choice.get("message") or {}
        content = message.get("content")
        if content:
            # JSON can hold a lone surrogate, which could not be stored or sent on.
            self.text += content.encode(errors="replace").decode()
            on_text(self.text)


@cache
def _tls_context() -> ssl.SSLContext:
    """Loading the certificates takes longer than most answers, and `synthesize` makes a client for each call."""
    return httpx.create_ssl_context()


class LlmClient:
    """Asks one endpoint for completions. It is safe to share between threads."""

    def __init__(self, settings: Llm) -> None:
        self.settings = settings
        headers = {}
        if settings.key:
            headers["Authorization"] = f"Bearer {settings.key.get_secret_value()}"
        self._http = httpx.Client(headers=headers, verify=_tls_context())

    def close(self) -> None:
        self._http.close()

    def model_for(self, tier: str | None, intent: str) -> str | None:
        """Return the model of the tier, or else of the intent, or else the default. Raises UsageError."""
        tiers = self.settings.tiers
        if tier and tier not in tiers:
            raise UsageError(f"unknown tier {tier!r}; llm.tiers has {', '.join(sorted(tiers)) or 'none'}")
        return tiers.get(tier or intent, self.settings.model)

    def complete(
        self,
        messages: Sequence[ChatMessage],
        model: str | None,
        max_tokens: int,
        sampling: Mapping[str, float],
        on_text: OnText = lambda text: None,
        deadline: float | None = None,
    ) -> Completion:
        """Stream one completion. `on_text` gets all the text so far, which starts over on a retry.

        Raises LlmFailed once the retries or the time are used up. `deadline` is on the monotonic clock.
        """
        request = {
            "model": model or "default",
            "messages": list(messages),
            "max_tokens": max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
            **self._default_sampling(),
            **sampling,
        }
        ends_at = time.monotonic() + self.settings.timeout
        if deadline:
            ends_at = min(ends_at, deadline)

        def stop(state: RetryCallState) -> bool:
            is_out_of_time = time.monotonic() + state.upcoming_sleep >= ends_at
            return is_out_of_time or state.attempt_number > self.settings.retries

        retrying = Retrying(retry=retry_if_exception_type(_TransientFailure), wait=_wait, stop=stop, reraise=True)
        return retrying(self._complete_once, request, on_text, ends_at)

    def _default_sampling(self) -> dict[str, float]:
        sampling = {"temperature": self.settings.temperature, "top_p": self.settings.top_p}
        if self.settings.frequency_penalty:
            sampling["frequency_penalty"] = self.settings.frequency_penalty
        if self.settings.presence_penalty:
            sampling["presence_penalty"] = self.settings.presence_penalty
        return sampling

    def _complete_once(self, request: dict[str, Any], on_text: OnText, deadline: float) -> Completion:
        url = f"{self.settings.url}/chat/completions"
        timeout = max(deadline - time.monotonic(), _MIN_TIMEOUT_SECONDS)
        try:
            with self._http.stream("POST", url, json=request, timeout=timeout) as response:
                body = _bounded_body(response, deadline)
                if response.status_code != httpx.codes.OK:
                    raise self._status_error(response, _decode(body))
                return self._read_completion(request, _chunks(response, body), on_text)
        except httpx.TimeoutException:
            raise LlmFailed("no answer in time (setting llm.timeout)") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _TransientFailure(f"the connection failed: {self._without_key(str(error))}") from None

    def _status_error(self, response: httpx.Response, body: str) -> LlmFailed:
        try:
            explanation = str(json.loads(body)["error"]["message"])
        except (ValueError, LookupError, TypeError):
            explanation = body
        one_line = " ".join(self._without_key(explanation).split())
        message = f"HTTP {response.status_code} {one_line[:_MAX_QUOTED_CHARS]}".strip()
        if response.is_client_error and any(phrase in body.lower() for phrase in _OVERFLOW_PHRASES):
            return PromptTooLong(message)
        if response.status_code in _RETRIED_STATUSES:
            return _TransientFailure(message, parse_retry_after(response.headers.get("retry-after", "")))
        return LlmFailed(message)

    def _read_completion(self, request: dict[str, Any], chunks: Iterator[Any], on_text: OnText) -> Completion:
        partial = _PartialCompletion(request["model"])
        try:
            for chunk in chunks:
                if chunk is None:
                    partial.finish_reason = partial.finish_reason or "stop"
                    break
                if chunk.get("error"):
                    explanation = self._without_key(str(chunk["error"]))
                    raise _TransientFailure(f"the endpoint failed: {explanation[:_MAX_QUOTED_CHARS]}")
                partial.add(chunk, on_text)
            usage = self._usage(request, partial)
        except (ValueError, TypeError, AttributeError, LookupError):
            raise _TransientFailure("the reply is not a chat completion") from None
        if partial.finish_reason is None:
            raise _TransientFailure("the reply broke off")
        return Completion(partial.text, partial.model, usage, is_cut=partial.finish_reason == "length")

    def _usage(self, request: dict[str, Any], partial: _PartialCompletion) -> Usage:
        """Return the endpoint's token counts, or our own estimates where it gives none."""
        prompt_tokens = partial.token_counts.get("prompt_tokens") or count_message_tokens(request["messages"])
        completion_tokens = partial.token_counts.get("completion_tokens") or count_tokens(partial.text)
        prices = self.settings.prices.get(request["model"]) or self.settings.prices.get(partial.model, (0, 0))
        return Usage.priced(int(prompt_tokens), int(completion_tokens), prices)

    def _without_key(self, text: str) -> str:
        if self.settings.key:
            return text.replace(self.settings.key.get_secret_value(), "***")
        return text


def count_message_tokens(messages: Iterable[ChatMessage]) -> int:
    """Estimate the tokens of a prompt."""
    return sum(count_tokens(message["content"]) for message in messages)


def _wait(state: RetryCallState) -> float:
    retry_after = last_failure(state, _TransientFailure).retry_after
    if retry_after is not None:
        return retry_after
    return _BACKOFF(state) * random.uniform(1 - _JITTER, 1 + _JITTER)


def _bounded_body(response: httpx.Response, deadline: float) -> Iterator[bytes]:
    """Yield the body as it arrives. httpx times each read alone, so a server that trickles would never time out."""
    size = 0
    for piece in response.iter_bytes():
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("past the deadline")
        size += len(piece)
        if size > _MAX_REPLY_BYTES:
            raise LlmFailed(f"the reply is over {_MAX_REPLY_BYTES:,} bytes")
        yield piece


def _decode(body: Iterator[bytes]) -> str:
    return b"".join(body).decode(errors="replace")


def _chunks(response: httpx.Response, body: Iterator[bytes]) -> Iterator[Any]:
    """Yield the JSON of each chunk of a reply, and None for a proper end."""
    if "event-stream" not in response.headers.get("content-type", ""):
        # Some servers ignore `stream` and send one document.
        yield json.loads(_decode(body))
        yield None
        return
    for event in _event_source(body).iter_sse():
        data = event.data.strip()
        if data == "[DONE]":
            yield None
        elif data:
            yield json.loads(data)


def _event_source(body: Iterator[bytes]) -> EventSource:
    """Hand a bounded body to httpx-sse, which reads only from a response of the exact content type.

    A chunk is always one line, and some servers leave out the blank line that ends an event, so every line gets one.
    """
    spaced = (piece.replace(b"\n", b"\n\n") for piece in chain(body, [b"\n"]))
    return EventSource(httpx.Response(httpx.codes.OK, headers={"content-type": "text/event-stream"}, content=spaced))
