"""Builds the messages for an LLM, with as many sources as fit its window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief
from factmill.answers.research.excerpts import clipped
from factmill.answers.writing.blocks import indented
from factmill.answers.writing.completions import USABLE_SHARE, ChatMessage, LlmFailed, count_message_tokens
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.markdown import without_markers
from factmill.answers.writing.template_variables import prompt_passage, prompt_variables
from factmill.answers.writing.templates import PromptPassage, Templates, Variables
from factmill.models.answers import Turn
from factmill.retrieval.query import analyse
from factmill.text.sentences import Unit
from factmill.text.tokens import count_tokens

_QUOTE_FOREIGN = " After each sentence, copy the source's own words that it rests on, in quotation marks."
_MIN_PASSAGE_TOKENS = 40
_MARKER_TOKENS = 4
_MAX_TURNS = 3
_HISTORY_DIVISOR = 20
"""Each earlier question or answer may take one part in this many of the prompt."""
_LANGUAGE_SAMPLE_CHARS = 400


@dataclass(frozen=True)
class Prompt:
    """The messages of one request, and the sources in them."""

    messages: list[ChatMessage]
    passages: list[SourcePassage]
    """The source `[n]` is the nth of these."""
    foreign: list[SourcePassage]
    """The passages that are in another language than the answer."""


def build_prompt(templates: Templates, task: Task, draft: Draft, history: Sequence[Turn], max_tokens: int) -> Prompt:
    """Return a prompt of at most `max_tokens` for the draft's briefs. Raises LlmFailed if no source fits."""
    passages = _interleaved_passages(draft.briefs)
    foreign = [passage for passage in passages if _is_foreign(passage, task)]
    earlier_messages = _history_messages(history, max_tokens // _HISTORY_DIVISOR)

    def messages_with(results: Sequence[PromptPassage]) -> list[ChatMessage]:
        instructions = _instructions(templates, task, draft, results, has_foreign=bool(foreign))
        return [
            {"role": "system", "content": instructions},
            *earlier_messages,
            {"role": "user", "content": _sources_and_question(results, task.query)},
        ]

    results = [
        prompt_passage(number, passage, f"{passage.title}\n{passage.text}".strip())
        for number, passage in enumerate(passages, 1)
    ]
    # A template may quote the results itself, so the fixed part is measured without their text.
    fixed_tokens = count_message_tokens(messages_with([replace(results[0], text="")]))
    fitted = _fit(results, int(USABLE_SHARE * max_tokens) - fixed_tokens)
    if not fitted:
        raise LlmFailed("no source fits beside the prompt (setting llm.window)")
    return Prompt(messages_with(fitted), passages[: len(fitted)], foreign)


def _interleaved_passages(briefs: Sequence[Brief]) -> list[SourcePassage]:
    """Return each brief's best passage, then each one's second best, and so on, so that a cut leaves out no area."""
    rounds = zip_longest(*(brief.passages for brief in briefs))
    return list(dict.fromkeys(passage for passage in chain.from_iterable(rounds) if passage))


def _is_foreign(passage: SourcePassage, task: Task) -> bool:
    sample = f"{passage.title} {passage.text}"[:_LANGUAGE_SAMPLE_CHARS]
    return analyse(sample, task.now).analysis.language != task.language


def _history_messages(history: Sequence[Turn], tokens_each: int) -> list[ChatMessage]:
    messages = []
    for turn in history[-_MAX_TURNS:]:
        messages.append({"role": "user", "content": _clip(without_markers(turn.query), tokens_each)})
        messages.append({"role": "assistant", "content": _clip(without_markers(turn.answer), tokens_each)})
    return messages


def _instructions(
    templates: Templates, task: Task, draft: Draft, results: Sequence[PromptPassage], has_foreign: bool
) -> str:
    if task.options.synthesis_template_override:
        return task.options.synthesis_template_override
    variables = prompt_variables(task, draft.briefs, results)
    if has_foreign:
        variables = replace(variables, language_instruction=variables.language_instruction + _QUOTE_FOREIGN)
    paragraphs = [
        templates.contract(variables),
        templates.render(draft.template or "", "prompt", variables, draft.warnings),
    ]
    unwanted = _unwanted_blocks(variables)
    if unwanted:
        paragraphs.append(f"Use no {' or '.join(unwanted)}.")
    return "\n\n".join(paragraphs)


def _unwanted_blocks(variables: Variables) -> list[str]:
    allowed = {"headings": variables.headings, "lists": variables.lists, "code blocks": variables.code_blocks}
    return [name for name, is_allowed in allowed.items() if not is_allowed]


def _sources_and_question(results: Sequence[PromptPassage], query: str) -> str:
    # A source's text is indented, so that it cannot pass for the start of another source or for the question.
    sources = "\n\n".join(f"[{result.n}] {result.label}\n{indented(result.text, spaces=2)}" for result in results)
    return f"Sources:\n\n{sources}\n\nQuestion: {query}"


def _fit(results: Sequence[PromptPassage], max_tokens: int) -> list[PromptPassage]:
    """Return the first results, cut to fit. None takes more than half of the tokens if there are others."""
    max_each = max_tokens // 2 if len(results) > 1 else max_tokens
    tokens_left = max_tokens
    fitted = []
    for result in results:
        tokens_left -= count_tokens(result.label) + _MARKER_TOKENS
        if tokens_left < _MIN_PASSAGE_TOKENS:
            break
        text = _clip(result.text, min(tokens_left, max_each))
        fitted.append(replace(result, text=text))
        tokens_left -= count_tokens(text)
    return fitted


def _clip(text: str, max_tokens: int) -> str:
    return clipped(Unit(text), max_tokens).text
