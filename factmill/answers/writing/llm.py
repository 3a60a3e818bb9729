"""A client for OpenAI-compatible chat endpoints."""

import json
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import httpx
from httpx_sse import EventSource

from factmill.answers.writing.completions import (
    USABLE_SHARE,
    ChatMessage,
    Completion,
    LlmFailed,
    OnText,
    PromptTooLong,
    Usage,
    count_message_tokens,
)
from factmill.answers.writing.llm_dialect import Dialect
from factmill.answers.writing.llm_window import OLLAMA_DEFAULT_WINDOW, OLLAMA_FINGERPRINT, loaded_window, was_cut
from factmill.errors import Unavailable, UsageError
from factmill.retries import RETRIED_STATUSES, TransientFailure, parse_retry_after, retrying_until
from factmill.settings.answers import Llm
from factmill.text.tokens import count_tokens

_ANY_MODEL = "default"
"""This is asked for when no model is set. Many servers with one model ignore the name."""
_REJECTING_STATUSES = (400, 404, 422)
_OVERFLOW_PHRASES = (
    "context_length",
    "context length",
    "context size",
    "context window",
    "too many tokens",
    "prompt is too long",
)
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError)
_NOT_A_COMPLETION = "the reply is not a chat completion"
_MAX_REASONING_TOKENS = 16_384
_MIN_TIMEOUT_SECONDS = 0.001
_MAX_REPLY_BYTES = 16 * 2**20
_MAX_QUOTED_CHARS = 200


class _Rejected(LlmFailed):
    """The endpoint refused the request as it was. `complaint` is all that it said of why."""

    def __init__(self, message: str, status: int, complaint: str) -> None:
        super().__init__(message)
        self.status = status
        self.complaint = complaint


@dataclass(frozen=True)
class _Call:
    """What a caller has asked for. It may take several requests."""

    messages: Sequence[ChatMessage]
    max_tokens: int
    sampling: Mapping[str, float]
    on_text: OnText
    ends_at: float

    @property
    def seconds_left(self) -> float:
        return max(self.ends_at - time.monotonic(), _MIN_TIMEOUT_SECONDS)


@dataclass
class _PartialCompletion:
    """What the chunks of a reply have said so far."""

    model: str
    max_text_tokens: int | None
    """The text is cut here, if the endpoint's limit is higher in order to leave room for reasoning."""
    text: str = ""
    is_text_cut: bool = False
    has_reasoned: bool = False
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
        if message.get("reasoning") or message.get("reasoning_content"):
            self.has_reasoned = True
        content = message.get("content")
        if content and not self.is_text_cut:
            # JSON can hold a lone surrogate, which could not be stored or sent on.
            self.text += content.encode(errors="replace").decode()
            self._cut_to_limit()
            on_text(self.text)

    @property
    def lacked_room_to_reason(self) -> bool:
        return self.finish_reason == "length" and (self.has_reasoned or not self.text)

    def _cut_to_limit(self) -> None:
        if self.max_text_tokens is None:
            return
        tokens = count_tokens(self.text)
        if tokens > self.max_text_tokens:
            self.text = self.text[: len(self.text) * self.max_text_tokens // tokens]
            self.is_text_cut = True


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
        self._dialects: dict[str | None, Dialect] = {}

    def close(self) -> None:
        self._http.close()

    def model_for(self, tier: str | None, intent: str) -> str | None:
        """Return the model of the tier, or else of the intent, or else the default. Raises UsageError."""
        tiers = self.settings.tiers
        if tier and tier not in tiers:
            raise UsageError(f"unknown tier {tier!r}; llm.tiers has {', '.join(sorted(tiers)) or 'none'}")
        return tiers.get(tier or intent, self.settings.model)

    def window_for(self, model: str | None) -> int:
        """Return the tokens that a model can hold: `llm.window`, or fewer if the server is known to allow fewer."""
        return self._window(self._dialect(model))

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
        ends_at = time.monotonic() + self.settings.timeout
        if deadline:
            ends_at = min(ends_at, deadline)
        retrying = retrying_until(ends_at, self.settings.retries, rate_limit_retries=self.settings.retries)
        try:
            return retrying(self._complete_in_dialect, _Call(messages, max_tokens, sampling, on_text, ends_at), model)
        except TransientFailure as failure:
            raise LlmFailed(str(failure)) from None

    def _dialect(self, model: str | None) -> Dialect:
        return self._dialects.setdefault(model, Dialect(model or _ANY_MODEL))

    def _window(self, dialect: Dialect) -> int:
        return min(self.settings.window, dialect.window or self.settings.window)

    def _complete_in_dialect(self, call: _Call, model: str | None) -> Completion:
        """Ask again for as long as each reply tells of something to change in the request."""
        dialect = self._dialect(model)
        while True:
            gave_room_to_reason = dialect.reasons
            request = self._request(call, dialect)
            try:
                partial = self._send(request, call, dialect)
            except _Rejected as rejection:
                if not model and rejection.status == httpx.codes.NOT_FOUND:
                    self._find_only_model(dialect, request["model"], rejection, call)
                elif rejection.status == httpx.codes.NOT_FOUND or not dialect.learn(request, rejection.complaint):
                    raise
                continue
            if partial.lacked_room_to_reason and not gave_room_to_reason:
                dialect.reasons = True
                continue
            return self._completion(request, partial, dialect)

    def _request(self, call: _Call, dialect: Dialect) -> dict[str, Any]:
        limit = call.max_tokens
        if dialect.reasons:
            room = int(USABLE_SHARE * self._window(dialect)) - count_message_tokens(call.messages)
            limit = max(limit, min(room, limit + _MAX_REASONING_TOKENS))
        optional = {"stream_options": {"include_usage": True}, **self._default_sampling(), **call.sampling}
        return {
            "model": dialect.model,
            "messages": list(call.messages),
            dialect.limit_name: limit,
            "stream": True,
            **dialect.accepted(optional, chosen={*self.settings.model_fields_set, *call.sampling}),
        }

    def _default_sampling(self) -> dict[str, float]:
        sampling = {"temperature": self.settings.temperature, "top_p": self.settings.top_p}
        if self.settings.frequency_penalty:
            sampling["frequency_penalty"] = self.settings.frequency_penalty
        if self.settings.presence_penalty:
            sampling["presence_penalty"] = self.settings.presence_penalty
        return sampling

    def _find_only_model(self, dialect: Dialect, unknown: str, rejection: _Rejected, call: _Call) -> None:
        """No model is set, and the server does not know the name that was tried. Raises unless it has just one."""
        try:
            names = [str(listed["id"]) for listed in self._get(f"{self.settings.url}/models", call)["data"]]
        except (LookupError, TypeError):
            raise rejection from None
        if len(names) > 1:
            raise LlmFailed(f"set llm.model to one of {', '.join(names)[:_MAX_QUOTED_CHARS]}")
        if not names or names == [unknown]:
            raise rejection
        dialect.model = names[0]

    def _get(self, url: str, call: _Call) -> Any:
        """Return a JSON document of the endpoint's server, or None if it cannot be had."""
        try:
            with self._http.stream("GET", url, timeout=call.seconds_left) as response:
                return json.loads(_decode(_bounded_body(response, call.ends_at)))
        except (httpx.HTTPError, ValueError):
            return None

    def _send(self, request: dict[str, Any], call: _Call, dialect: Dialect) -> _PartialCompletion:
        url = f"{self.settings.url}/chat/completions"
        try:
            with self._http.stream("POST", url, json=request, timeout=call.seconds_left) as response:
                body = _bounded_body(response, call.ends_at)
                if response.status_code != httpx.codes.OK:
                    raise self._status_error(response, _decode(body))
                return self._read_reply(_chunks(response, body), call, dialect)
        except httpx.TimeoutException:
            raise LlmFailed("no answer in time (setting llm.timeout)") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TransientFailure(f"the connection failed: {self._without_key(str(error))}") from None

    def _status_error(self, response: httpx.Response, body: str) -> Unavailable:
        status = response.status_code
        explanation = " ".join(self._without_key(_explanation(body)).split())
        message = f"HTTP {status} {explanation[:_MAX_QUOTED_CHARS]}".strip()
        if response.is_client_error and any(phrase in body.lower() for phrase in _OVERFLOW_PHRASES):
            return PromptTooLong(message)
        if status in RETRIED_STATUSES:
            return TransientFailure(message, parse_retry_after(response.headers.get("retry-after", "")))
        if status in _REJECTING_STATUSES:
            return _Rejected(message, status, explanation)
        return LlmFailed(message)

    def _read_reply(self, chunks: Iterator[Any], call: _Call, dialect: Dialect) -> _PartialCompletion:
        partial = _PartialCompletion(dialect.model, call.max_tokens if dialect.reasons else None)
        try:
            for number, chunk in enumerate(chunks):
                if chunk is None:
                    partial.finish_reason = partial.finish_reason or "stop"
                    break
                if chunk.get("error"):
                    explanation = self._without_key(str(chunk["error"]))
                    raise TransientFailure(f"the endpoint failed: {explanation[:_MAX_QUOTED_CHARS]}")
                if number == 0 and chunk.get("system_fingerprint") == OLLAMA_FINGERPRINT:
                    self._require_fit_in_ollama(call, dialect)
                partial.add(chunk, call.on_text)
        except _MALFORMED:
            raise TransientFailure(_NOT_A_COMPLETION) from None
        if partial.finish_reason is None:
            raise TransientFailure("the reply broke off")
        return partial

    def _require_fit_in_ollama(self, call: _Call, dialect: Dialect) -> None:
        """Ollama tells a model's window only while it is loaded, so this is asked once the reply has begun."""
        server = (self.settings.url or "").removesuffix("/v1")
        assumed = self.settings.window if "window" in self.settings.model_fields_set else OLLAMA_DEFAULT_WINDOW
        dialect.window = loaded_window(self._get(f"{server}/api/ps", call), dialect.model) or assumed
        if count_message_tokens(call.messages) + call.max_tokens > dialect.window:
            raise PromptTooLong(f"the prompt is over Ollama's window of {dialect.window:,} tokens")

    def _completion(self, request: dict[str, Any], partial: _PartialCompletion, dialect: Dialect) -> Completion:
        try:
            usage = self._usage(request, partial)
        except _MALFORMED:
            raise TransientFailure(_NOT_A_COMPLETION) from None
        words_sent = sum(len(message["content"].split()) for message in request["messages"])
        is_counted = bool(partial.token_counts.get("prompt_tokens"))
        if is_counted and was_cut(words_sent, usage.prompt_tokens, usage.completion_tokens, dialect.window):
            raise PromptTooLong(f"the endpoint cut the prompt to {usage.prompt_tokens:,} tokens")
        if partial.lacked_room_to_reason and not partial.text:
            raise LlmFailed("the model used all its tokens before it wrote anything (setting llm.window)")
        is_cut = partial.is_text_cut or partial.finish_reason == "length"
        return Completion(partial.text, partial.model, usage, is_cut)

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


def _explanation(body: str) -> str:
    """Return an error's message. Older releases of vLLM do not nest it under `error`."""
    try:
        document = json.loads(body)
        return str(document.get("error", document)["message"])
    except _MALFORMED:
        return body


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
