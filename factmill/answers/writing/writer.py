"""Writes a draft from briefs: by an LLM if there is one and it works, and else from the sources' own sentences."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief
from factmill.answers.writing.blocks import Block, write_blocks
from factmill.answers.writing.completions import Completion, LlmFailed, OnText, PromptTooLong, count_message_tokens
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.llm_filter import LlmFilter
from factmill.answers.writing.prompt import Prompt, build_prompt
from factmill.answers.writing.quoting import write_conflicts
from factmill.answers.writing.template_variables import layout_variables
from factmill.answers.writing.templates import Templates, Variables
from factmill.models.answers import Turn
from factmill.text.sentences import split_sentences

if TYPE_CHECKING:
    from factmill.answers.writing.llm import LlmClient

log = logging.getLogger(__name__)

_SAMPLING_OPTIONS = {"temperature", "top_p", "frequency_penalty", "presence_penalty"}
_TRAILING_ITEM_NUMBER = re.compile(r"(?m)^ *\d{1,3}\. *\Z")

OnDraft = Callable[[Draft], None]


@dataclass(frozen=True)
class Writer:
    """Writes drafts. It is safe to share between threads."""

    templates: Templates
    llm: "LlmClient | None"

    def write(
        self,
        task: Task,
        briefs: Sequence[Brief],
        history: Sequence[Turn] = (),
        on_draft: OnDraft | None = None,
        deadline: float | None = None,
    ) -> Draft:
        """Write a checked draft. The first brief is for the question, and each other for a research area.

        `on_draft` gets what an LLM has written so far, once it is checked. A retry or a fallback starts over.
        """
        draft = Draft(briefs, template=self.templates.choose(task.options))
        if not any(brief.excerpts for brief in briefs):
            return draft
        if self.llm and task.options.llm:
            try:
                draft = self._generate(self.llm, task, draft, history, on_draft, deadline)
            except LlmFailed as failure:
                log.warning("the LLM failed, so the answer quotes its sources: %s", failure)
                draft.record_llm_failure(f"the LLM failed: {failure}")
        elif task.options.synthesis_template_override or task.language != task.query_language:
            draft.warnings.append("without an LLM, the answer is in its sources' own words")

        variables = layout_variables(task, draft, with_findings=not draft.model)
        if not draft.model:
            draft.add_rendered(self.templates.render(draft.template or "", "layout", variables, draft.warnings))
        elif variables.main.intro:
            draft.blocks.insert(0, Block("paragraph", variables.main.intro))
        self._add_closing(draft, variables)
        return draft

    def _add_closing(self, draft: Draft, variables: Variables) -> None:
        """Add the template's closing. Both sides of a conflict are shown, even if the template leaves them out."""
        body = write_blocks(draft.blocks)
        body_has_conflicts = all(conflict in body for conflict in variables.conflicts)
        # The conflicts are written again, so that they do not repeat what the body quotes.
        variables = replace(variables, conflicts=write_conflicts(draft))
        closing = self.templates.render(draft.template or "", "closing", variables, draft.warnings)
        left_out = []
        if not body_has_conflicts:
            left_out = [conflict for conflict in variables.conflicts if conflict not in closing]
        draft.add_rendered("\n\n".join([closing, *left_out]))

    def _generate(
        self,
        llm: "LlmClient",
        task: Task,
        empty: Draft,
        history: Sequence[Turn],
        on_draft: OnDraft | None,
        deadline: float | None,
    ) -> Draft:
        """Have the LLM write. A prompt that is too long is cut to the server's window if known, or else by half."""
        model = llm.model_for(task.options.tier, task.intent)
        sampling = task.options.model_dump(include=_SAMPLING_OPTIONS, exclude_none=True)
        window = llm.window_for(model)
        reply_tokens = min(task.max_tokens, window // 2)
        while True:
            prompt = build_prompt(self.templates, task, empty, history, window - reply_tokens)
            checked = partial(_checked_draft, task, empty, prompt)
            on_text = _by_sentence(checked, on_draft)
            try:
                completion = llm.complete(prompt.messages, model, reply_tokens, sampling, on_text, deadline)
            except PromptTooLong:
                known_window = llm.window_for(model)
                if known_window < window:
                    window = known_window
                    reply_tokens = min(reply_tokens, window // 2)
                    continue
                if window < known_window // 4:
                    raise
                refused_tokens = min(window, count_message_tokens(prompt.messages) + reply_tokens)
                reply_tokens = min(reply_tokens, window // 4)
                window = refused_tokens // 2
                continue
            text = _without_last_sentence(completion.text) if completion.is_cut else completion.text
            return _finished(checked(text), completion)


def _checked_draft(task: Task, empty: Draft, prompt: Prompt, text: str) -> Draft:
    """Return a new draft with as much of an LLM's text as passes the check."""
    draft = Draft(empty.briefs, passages=list(prompt.passages), template=empty.template, warnings=list(empty.warnings))
    asked = " ".join([task.query, *(brief.title for brief in empty.briefs)])
    llm_filter = LlmFilter(draft, mark=task.options.unsupported == "mark", asked=asked, foreign=prompt.foreign)
    draft.blocks = llm_filter.blocks(text)
    return draft


def _without_last_sentence(text: str) -> str:
    """Drop the last sentence of the last line, which may be unfinished."""
    last_line = text.rpartition("\n")[2]
    sentences = split_sentences(last_line)
    if not sentences:
        return text
    complete = text[: text.rfind(sentences[-1])]
    # The number of a list item ends in a full stop too, but belongs to the sentence after it.
    return _TRAILING_ITEM_NUMBER.sub("", complete)


def _by_sentence(checked: Callable[[str], Draft], on_draft: OnDraft | None) -> OnText:
    """Return a callback for a growing text, which sends a checked draft each time that a sentence is complete."""
    sent = ""

    def on_text(text: str) -> None:
        nonlocal sent
        is_inside_fence = text.count("```") % 2 == 1
        if on_draft is None or is_inside_fence:
            return
        complete = _without_last_sentence(text).rstrip()
        if complete != sent:
            sent = complete
            on_draft(checked(complete))

    return on_text


def _finished(draft: Draft, completion: Completion) -> Draft:
    """Return the LLM's draft. If none of it has passed, return an empty one, in which the sources will be quoted."""
    if draft.statements:
        return replace(draft, model=completion.model, usage=completion.usage)
    empty = Draft(
        draft.briefs,
        unsupported=draft.unsupported,
        support=1,
        template=draft.template,
        usage=completion.usage,
        warnings=draft.warnings,
    )
    empty.record_llm_failure("nothing that the LLM wrote passed the citation check")
    return empty
