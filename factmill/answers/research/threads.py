"""Puts chosen sentences in reading order. A thread is an issue or a merge request with its comments."""

from collections.abc import Sequence

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.research.brief import Excerpt, headline
from factmill.answers.research.excerpts import excerpt_of
from factmill.answers.research.options import ResearchOptions
from factmill.answers.research.scoring import ScoredSentence

MAX_COMMENTS = 50
"""Only so many of a thread's newest comments are read."""


def excerpts_by_thread(
    picked: Sequence[ScoredSentence], options: ResearchOptions, shown: SourcePassage | None = None
) -> list[Excerpt]:
    """Return the excerpts thread by thread, the best first.

    A comment comes under the headline of what it is on, unless that is the passage which is `shown` already.
    """
    threads: dict[str, dict[SourcePassage, list[ScoredSentence]]] = {}
    for sentence in picked:
        threads.setdefault(sentence.passage.thread, {}).setdefault(sentence.passage, []).append(sentence)
    excerpts = []
    for thread, passages in threads.items():
        has_only_comments = all(passage.parent for passage in passages)
        is_shown = shown is not None and shown.ref == thread
        if has_only_comments and not is_shown:
            excerpts += [headline(parent) for parent in options.evidence.named(thread)[:1] if parent.units]
        for passage in sorted(passages, key=_reading_order):
            excerpts.append(excerpt_of(passages[passage], options.budget.tokens))
    return excerpts


def _reading_order(passage: SourcePassage) -> tuple[bool, str]:
    """The issue's own passages come first, and then its comments from the oldest."""
    if passage.parent:
        return True, str(passage.created)
    return False, ""
