"""Estimates how many tokens a language model would count in a text."""

import re

# A vocabulary has most short words whole, with the space before them. It spells out identifiers and hashes in bits.
_SHORT_WORD = r"(?<= )[A-Za-z][a-z]{1,6}"
_BIT = r"[A-Z][a-z]{1,3}|[a-z]{1,4}|[A-Z]{1,2}|[0-9]{1,2}|\S|\n|[ \t]{2,4}"
_TOKEN = re.compile(f"{_SHORT_WORD}|{_BIT}")


def count_tokens(text: str) -> int:
    """Estimate a text's tokens without any model's vocabulary. On English it errs about a tenth high."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return len(_TOKEN.findall(text)) + extra_bytes // 2
