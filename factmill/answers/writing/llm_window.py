"""Notices a prompt that the server has cut without saying so, as Ollama does with one that is over its window."""

from typing import Any

OLLAMA_FINGERPRINT = "fp_ollama"
OLLAMA_DEFAULT_WINDOW = 4096

_USUAL_WINDOWS = [2**power for power in range(11, 18)]
_MAX_KEPT_TOKENS = 32
"""Ollama keeps a few of the prompt's first tokens besides its end."""


def loaded_window(running: Any, model: str) -> int | None:
    """Find a model's window in Ollama's reply to `/api/ps`. Older releases do not give it."""
    try:
        for loaded in running["models"]:
            if loaded["name"] in (model, f"{model}:latest"):
                return int(loaded["context_length"]) or None
    except (LookupError, TypeError, ValueError):
        pass
    return None


def was_cut(words_sent: int, prompt_tokens: int, completion_tokens: int, window: int | None) -> bool:
    """Tell from the server's token counts whether the model may have lacked some of the prompt.

    Our own estimate of the tokens is no measure for this, since it is several times too high for some languages.
    """
    if window:
        # A reply that overruns the window pushes the prompt's start out of it.
        is_overrun = prompt_tokens + completion_tokens >= window
        # Newer releases of Ollama cut a long prompt to half of the window.
        is_halved = 0 <= prompt_tokens - window // 2 <= _MAX_KEPT_TOKENS
        return is_overrun or is_halved

    # Behind a proxy the window is not known. A low count may leave out what was cached, and no cut leaves so little.
    if prompt_tokens < _USUAL_WINDOWS[0] // 2:
        return False
    fills_a_window = prompt_tokens in _USUAL_WINDOWS or prompt_tokens + 1 in _USUAL_WINDOWS
    return fills_a_window or prompt_tokens < words_sent
