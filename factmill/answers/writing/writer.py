"""From briefs to a draft: by an LLM if there is one and it works, and else from the sources' own sentences."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief
from factmill.answers.research.excerpts import clipped
from factmill.answers.writing import markdown
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.llm import ChatMessage, Completion, LlmClient, LlmFailed, PromptTooLong
from factmill.answers.writing.llm_filter import LlmFilter
from factmill.answers.writing.template_variables import conflicts, layout_variables, prompt_variables, result
from factmill.answers.writing.templates import PromptPassage, Templates
from factmill.models.answers import Turn
from factmill.retrieval.query import analyse
from factmill.text.sentences import Unit, split_sentences
from factmill.text.tokens import count_tokens

log = logging.getLogger(__name__)

_SAMPLING = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
_QUOTE_FOREIGN = " After each sentence, copy the source's own words that it rests on, in quotation marks."
_SMALLEST_CONTEXT = 40
_TURNS_SHOWN = 3

OnDraft = Callable[[Draft], None]


@dataclass(frozen=True)
class Writer:
    templates: Templates
    llm: LlmClient | None

    def write(
        self,
        task: Task,
        briefs: Sequence[Brief],
        history: Sequence[Turn] = (),
        on_draft: OnDraft | None = None,
        deadline: float | None = None,
    ) -> Draft:
        """The first brief is for the question, and each other for a research area.

        `on_draft` gets what an LLM has written so far, once it is checked. A retry or a fallback starts over.
        """
        draft = Draft(briefs, template=self.templates.choose(task.options))
        if not any(brief.findings for brief in briefs):
            return draft
        if self.llm and task.options.llm:
            try:
                draft = self._generate(self.llm, task, draft, history, on_draft, deadline)
            except LlmFailed as failure:
                log.warning("the LLM failed, so the answer quotes its sources: %s", failure)
                draft.degraded, draft.warnings = ["llm"], [*draft.warnings, f"the LLM failed: {failure}"]
        elif task.options.synthesis_template_override or task.language != task.query_language:
            draft.warnings.append("without an LLM, the answer is in its sources' own words")
        variables = layout_variables(task, draft, with_findings=not draft.model)
        if not draft.model:
            draft.blocks = markdown.parse(
                self.templates.render(draft.template or "", "layout", variables, draft.warnings)
            )
        elif variables.main.intro:
            draft.blocks.insert(0, markdown.Block("paragraph", variables.main.intro))
        in_layout = all(conflict in markdown.write(draft.blocks) for conflict in variables.conflicts)
        variables = replace(variables, conflicts=conflicts(draft))
        closing = self.templates.render(draft.template or "", "closing", variables, draft.warnings)
        # Both sides of a conflict are shown, whatever the template.
        left_out = [conflict for conflict in variables.conflicts if conflict not in closing and not in_layout]
        draft.blocks += markdown.parse("\n\n".join([closing, *left_out]))
        return draft

    def _generate(
        self,
        llm: LlmClient,
        task: Task,
        empty: Draft,
        history: Sequence[Turn],
        on_draft: OnDraft | None,
        deadline: float | None,
    ) -> Draft:
        """A draft with no model's name if nothing that the model wrote could be kept."""
        room = llm.settings.window
        sampling = {name: value for name in _SAMPLING if (value := getattr(task.options, name)) is not None}
        model, tokens = llm.model_for(task.options.tier, task.intent), min(task.max_tokens, room // 2)
        while True:
            passages, messages, foreign = self._prompt(task, empty, history, room - tokens)

            def vetted(
                text: str, passages: list[SourcePassage] = passages, foreign: list[SourcePassage] = foreign
            ) -> Draft:
                draft = replace(empty, passages=list(passages), statements=[], unsupported=[])
                asked = " ".join([task.query, *(brief.title for brief in empty.briefs)])
                draft.blocks = LlmFilter(draft, task.options.unsupported == "mark", asked, foreign).blocks(text)
                return draft

            try:
                completion = llm.complete(messages, model, tokens, sampling, _by_sentence(vetted, on_draft), deadline)
            except PromptTooLong:
                if room < llm.settings.window // 4:
                    raise
                room, tokens = (
                    min(room, sum(count_tokens(m["content"]) for m in messages) + tokens) // 2,
                    min(tokens, room // 4),
                )
            else:
                return _kept(
                    vetted(_whole_sentences(completion.text) if completion.cut else completion.text), completion
                )

    def _prompt(
        self, task: Task, draft: Draft, history: Sequence[Turn], room: int
    ) -> tuple[list[SourcePassage], list[ChatMessage], list[SourcePassage]]:
        by_turns = zip_longest(*(brief.passages for brief in draft.briefs))
        passages = list(dict.fromkeys(passage for turn in by_turns for passage in turn if passage))
        foreign = [
            p for p in passages if analyse(f"{p.title} {p.text}"[:400], task.now).analysis.language != task.language
        ]
        results = [result(n, p, f"{p.title}\n{p.text}".strip()) for n, p in enumerate(passages, 1)]
        earlier = [
            {"role": role, "content": clipped(Unit(markdown.without_markers(text)), room // 20).text}
            for turn in history[-_TURNS_SHOWN:]
            for role, text in (("user", turn.query), ("assistant", turn.answer))
        ]
        # A template may quote the results itself, so the fixed part is measured without their text.
        bare = self._messages(task, draft, [replace(r, text="") for r in results[:1]], earlier, bool(foreign))
        results = _fitted(results, int(0.85 * room) - sum(count_tokens(message["content"]) for message in bare))
        if not results:
            raise LlmFailed("no source fits beside the prompt (setting llm.window)")
        return passages[: len(results)], self._messages(task, draft, results, earlier, bool(foreign)), foreign

    def _messages(
        self,
        task: Task,
        draft: Draft,
        results: Sequence[PromptPassage],
        earlier: Sequence[ChatMessage],
        has_foreign: bool,
    ) -> list[ChatMessage]:
        variables, options = prompt_variables(task, draft.briefs, results), task.options
        if has_foreign:
            variables = replace(variables, language_instruction=variables.language_instruction + _QUOTE_FOREIGN)
        unwanted = [
            name.replace("_", " ") for name in ("headings", "lists", "code_blocks") if not getattr(variables, name)
        ]
        instructions = options.synthesis_template_override or "\n\n".join(
            [
                self.templates.contract(variables),
                self.templates.render(draft.template or "", "prompt", variables, draft.warnings),
            ]
            + [f"Use no {' or '.join(unwanted)}."] * bool(unwanted)
        )
        # Indented, a source's text cannot pass for the start of another source or for the question.
        sources = "\n\n".join(f"[{r.n}] {r.label}\n" + re.sub(r"(?m)^(?=.)", "  ", r.text) for r in results)
        request = f"Sources:\n\n{sources}\n\nQuestion: {task.query}"
        return [{"role": "system", "content": instructions}, *earlier, {"role": "user", "content": request}]


def _fitted(results: Sequence[PromptPassage], room: int) -> list[PromptPassage]:
    """The best first. None takes more than half of the room if others wait."""
    fitted, most = [], room // 2 if len(results) > 1 else room
    for found in results:
        if (room := room - count_tokens(found.label) - 4) < _SMALLEST_CONTEXT:
            break
        fitted.append(replace(found, text=clipped(Unit(found.text), min(room, most)).text))
        room -= count_tokens(fitted[-1].text)
    return fitted


def _whole_sentences(text: str) -> str:
    """Without the last, which may be unfinished."""
    last = split_sentences(text.rpartition("\n")[2])[-1:]
    return text[: text.rfind(last[0])] if last else text


def _by_sentence(vetted: Callable[[str], Draft], on_draft: OnDraft | None) -> Callable[[str], None]:
    done = ""

    def on_text(text: str) -> None:
        nonlocal done
        if on_draft and text.count("```") % 2 == 0 and (whole := _whole_sentences(text).rstrip()) != done:
            on_draft(vetted(done := whole))

    return on_text


def _kept(draft: Draft, completion: Completion) -> Draft:
    if draft.statements:
        return replace(draft, model=completion.model, usage=completion.usage)
    warning = "nothing that the LLM wrote passed the citation check"
    fresh = Draft(draft.briefs, template=draft.template, usage=completion.usage, degraded=["llm"], support=1)
    return replace(fresh, unsupported=draft.unsupported, warnings=[*draft.warnings, warning])
