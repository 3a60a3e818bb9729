"""A client for OpenAI-compatible chat endpoints."""

import json
import random
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx

from factmill.errors import Unavailable, UsageError
from factmill.settings.answers import Llm
from factmill.text.tokens import count_tokens

_PASSING = {408, 409, 425, 429, 500, 502, 503, 504, 529}
_OVERFLOW = ("context_length", "context length", "context size", "context window", "too many tokens")
_FIRST_PAUSE = 0.25
_MAX_BYTES = 16 * 2**20

ChatMessage = dict[str, str]


class LlmFailed(Unavailable):
    """No completion could be had. The message never holds the key."""


class PromptTooLong(LlmFailed):
    """The endpoint's window is smaller than `llm.window` says, or it counts tokens differently."""


class _TransientFailure(LlmFailed):
    def __init__(self, message: str, pause: float | None = None) -> None:
        super().__init__(message)
        self.pause = pause


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0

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
    text: str
    model: str
    usage: Usage
    cut: bool
    """The model was stopped by the token limit."""


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than most answers, and `synthesize` makes a client for each call."""
    return httpx.create_ssl_context()


class LlmClient:
    """Safe to share between threads."""

    def __init__(self, settings: Llm) -> None:
        self.settings = settings
        headers = {"Authorization": f"Bearer {settings.key.get_secret_value()}"} if settings.key else {}
        self._http = httpx.Client(headers=headers, verify=_tls())

    def close(self) -> None:
        self._http.close()

    def model_for(self, tier: str | None, intent: str) -> str | None:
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
        on_text: Callable[[str], None] = lambda text: None,
        deadline: float | None = None,
    ) -> Completion:
        """Stream one completion. `on_text` gets all the text so far, which starts over on a retry.

        Raises LlmFailed once the retries or the time are used up. `deadline` is on the monotonic clock.
        """
        request: dict[str, Any] = {
            "model": model or "default",
            "messages": list(messages),
            "max_tokens": max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": self.settings.temperature,
            "top_p": self.settings.top_p,
            **{name: v for name in ("frequency_penalty", "presence_penalty") if (v := getattr(self.settings, name))},
            **sampling,
        }
        deadline = min(time.monotonic() + self.settings.timeout, deadline or float("inf"))
        attempt = 0
        while True:
            try:
                return self._attempt(request, on_text, deadline)
            except _TransientFailure as failure:
                backoff = _FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
                pause = backoff if failure.pause is None else failure.pause
                if (attempt := attempt + 1) > self.settings.retries or time.monotonic() + pause >= deadline:
                    raise LlmFailed(str(failure)) from None
                time.sleep(pause)

    def _attempt(self, request: dict[str, Any], on_text: Callable[[str], None], deadline: float) -> Completion:
        url, left = f"{self.settings.url}/chat/completions", max(deadline - time.monotonic(), 0.001)
        try:
            with self._http.stream("POST", url, json=request, timeout=left) as response:
                if response.status_code != httpx.codes.OK:
                    raise self._refusal(response, deadline)
                return self._completion(request, _chunks(response, deadline), on_text)
        except httpx.TimeoutException:
            raise LlmFailed("no answer in time (setting llm.timeout)") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _TransientFailure(f"the connection failed: {self._without_key(str(error))}") from None

    def _refusal(self, response: httpx.Response, deadline: float) -> LlmFailed:
        body = "\n".join(_lines(response, deadline))
        try:
            said = str(json.loads(body)["error"]["message"])
        except (ValueError, LookupError, TypeError):
            said = body
        message = f"HTTP {response.status_code} {' '.join(self._without_key(said).split())[:200]}".strip()
        if response.is_client_error and any(sign in body.lower() for sign in _OVERFLOW):
            return PromptTooLong(message)
        if response.status_code in _PASSING:
            return _TransientFailure(message, _retry_after(response.headers.get("retry-after", "")))
        return LlmFailed(message)

    def _completion(self, request: dict[str, Any], chunks: Iterator[Any], on_text: Callable[[str], None]) -> Completion:
        text, finish, model, counts = "", None, request["model"], dict[str, int]()
        try:
            for chunk in chunks:
                if chunk is None:
                    finish = finish or "stop"
                    break
                if chunk.get("error"):
                    raise _TransientFailure(f"the endpoint failed: {self._without_key(str(chunk['error']))[:200]}")
                counts, model = chunk.get("usage") or counts, str(chunk.get("model") or model)
                for choice in (chunk.get("choices") or [])[:1]:
                    finish = choice.get("finish_reason") or finish
                    if piece := (choice.get("delta") or choice.get("message") or {}).get("content"):
                        text += piece.encode(errors="replace").decode()
                        on_text(text)
            prompt = int(counts.get("prompt_tokens") or sum(count_tokens(m["content"]) for m in request["messages"]))
            written = int(counts.get("completion_tokens") or count_tokens(text))
        except (ValueError, TypeError, AttributeError, LookupError):
            raise _TransientFailure("the reply is not a chat completion") from None
        if finish is None:
            raise _TransientFailure("the reply broke off")
        prices = self.settings.prices.get(request["model"]) or self.settings.prices.get(model, (0, 0))
        usage = Usage(prompt, written, (prompt * prices[0] + written * prices[1]) / 1e6)
        return Completion(text, model, usage, cut=finish == "length")

    def _without_key(self, text: str) -> str:
        return text.replace(self.settings.key.get_secret_value(), "***") if self.settings.key else text


def _chunks(response: httpx.Response, deadline: float) -> Iterator[Any]:
    """Each event's JSON, and None for a proper end. Some servers ignore `stream` and send one document."""
    lines = _lines(response, deadline)
    if "event-stream" not in response.headers.get("content-type", ""):
        yield from (json.loads("\n".join(lines)), None)
        return
    for line in lines:
        if line.startswith("data:") and (data := line[5:].strip()):
            yield None if data == "[DONE]" else json.loads(data)


def _lines(response: httpx.Response, deadline: float) -> Iterator[str]:
    """httpx times each read, so a server that trickles would never time out. Its lines also end at U+2028."""
    rest, size = b"", 0
    for piece in response.iter_bytes():
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("past the deadline")
        if (size := size + len(piece)) > _MAX_BYTES:
            raise LlmFailed(f"the reply is over {_MAX_BYTES:,} bytes")
        *whole, rest = (rest + piece).split(b"\n")
        yield from (line.decode(errors="replace") for line in whole)
    yield rest.decode(errors="replace")


def _retry_after(header: str) -> float | None:
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
        except (ValueError, TypeError):
            return None
