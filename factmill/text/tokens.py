"""Estimates how many tokens a language model would count in a text."""

import re

_TOKEN = re.compile(r"[A-Z][a-z]{1,3}|[a-z]{1,4}|[A-Z]{1,2}|[0-9]{1,2}|\S|\n|[ \t]{2,4}")


def count_tokens(text: str) -> int:
    """Estimate a text's tokens. The estimate needs no model's vocabulary, and errs high for the common ones."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return len(_TOKEN.findall(text)) + extra_bytes // 2
