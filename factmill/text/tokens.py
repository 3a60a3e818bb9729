"""Estimates how many tokens a language model would count in a text."""


def count_tokens(text: str) -> int:
    """An estimate that needs no vocabulary: four ASCII characters to a token, and fewer of any other."""
    wide = len(text.encode(errors="replace")) - len(text)
    return (len(text) - wide // 2 + 3) // 4 + wide // 2
