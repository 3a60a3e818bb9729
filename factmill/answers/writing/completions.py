"""What is sent to a language model and what comes back. llm.py has the client, which is slow to import."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from factmill.errors import Unavailable
from factmill.text.tokens import count_tokens

USABLE_SHARE = 0.85
"""Our token count is an estimate, so the rest of the window is kept free."""

_TOKENS_PER_PRICE = 1e6

ChatMessage = dict[str, str]
OnText = Callable[[str], None]


class LlmFailed(Unavailable):
    """No completion could be had. The message never holds the key."""


class PromptTooLong(LlmFailed):
    """The endpoint's window is smaller than `llm.window` says, or it counts tokens differently."""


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


def count_message_tokens(messages: Iterable[ChatMessage]) -> int:
    """Estimate the tokens of a prompt."""
    return sum(count_tokens(message["content"]) for message in messages)
