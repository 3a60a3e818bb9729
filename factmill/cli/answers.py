"""Commands that answer questions."""

import logging
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli import late
from factmill.cli.flags import (
    FilterFlag,
    FormatFlag,
    LanguageFlag,
    LimitFlag,
    MaxTokensFlag,
    NoLlmFlag,
    OptionFlag,
    ProfileFlag,
    QuestionArgument,
    SessionFlag,
    SinceFlag,
    TemplateFlag,
    UntilFlag,
    UserFlag,
    answer_options,
    read_filters,
)
from factmill.cli.options import JsonFlag, open_mill, pairs_of
from factmill.cli.output import counted, print_json, printable, say, warn
from factmill.errors import UsageError

if TYPE_CHECKING:
    from factmill.models.answers import Answer, Event
    from factmill.models.plans import AnswerPlan


def ask(
    query: QuestionArgument,
    intent: Annotated[str | None, typer.Option(metavar="NAME", help="search, research or chat.")] = None,
    strategy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For a compound question: auto, single, parallel or hierarchical."),
    ] = None,
    profile: ProfileFlag = None,
    deadline: Annotated[float | None, typer.Option(metavar="SECONDS", help="Then return what is finished.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show the plan, its cost and each part's timing.")] = False,
    user: UserFlag = None,
    output_format: FormatFlag = None,
    template: TemplateFlag = None,
    max_tokens: MaxTokensFlag = None,
    limit: LimitFlag = None,
    language: LanguageFlag = None,
    session: SessionFlag = None,
    no_llm: NoLlmFlag = False,
    filters: FilterFlag = None,
    since: SinceFlag = None,
    until: UntilFlag = None,
    more: OptionFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer a question from the facts, with citations that are checked."""
    named = {
        "intent": intent,
        "synthesis_template": template,
        "max_tokens": max_tokens,
        "limit": limit,
        "language": language,
        "session": session,
        "strategy": strategy,
        "profile": profile,
        "user": user,
        "deadline": deadline,
        "explain": explain or None,
    }
    options = answer_options(named, output_format, no_llm, more, as_json)
    if not as_json:
        _leave_warnings_to_the_answer()
    live = _LivePrinter()
    is_for_a_reader = sys.stdout.isatty() and not as_json and options["format"] != "json"
    on_event = live.show if is_for_a_reader else None
    with open_mill() as mill:
        answer = mill.ask(" ".join(query), filters=read_filters(filters, since, until), on_event=on_event, **options)
    _show(answer, as_json, live.shown)


def report(
    query: QuestionArgument,
    template: TemplateFlag = None,
    style: Annotated[str | None, typer.Option(metavar="NAME", help="concise, comprehensive or with_facts.")] = None,
    areas: Annotated[
        list[str] | None, typer.Option("--area", metavar="TEXT", help="A research area, with a retrieval of its own.")
    ] = None,
    workflow: Annotated[str | None, typer.Option(metavar="NAME[@VERSION]", help="Run this workflow.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="A value for the workflow.")
    ] = None,
    output_format: FormatFlag = None,
    max_tokens: MaxTokensFlag = None,
    limit: LimitFlag = None,
    language: LanguageFlag = None,
    session: SessionFlag = None,
    no_llm: NoLlmFlag = False,
    filters: FilterFlag = None,
    since: SinceFlag = None,
    until: UntilFlag = None,
    more: OptionFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a cited report, from a template or a workflow."""
    named = {
        "synthesis_template": template,
        "synthesis_style": style,
        "research_areas": areas,
        "workflow": workflow,
        "inputs": dict(pairs_of("--input", inputs)),
        "max_tokens": max_tokens,
        "limit": limit,
        "language": language,
        "session": session,
    }
    options = answer_options(named, output_format, no_llm, more, as_json)
    if not as_json:
        _leave_warnings_to_the_answer()
    with open_mill() as mill:
        _show(mill.report(" ".join(query), filters=read_filters(filters, since, until), **options), as_json)


def history(
    query: Annotated[list[str] | None, typer.Argument(metavar="[QUERY]", help="Only turns that match.")] = None,
    session: Annotated[str | None, typer.Option(metavar="NAME", help="Only this session.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Erase the session.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show or search the questions and answers that sessions have kept."""
    with open_mill() as mill:
        if forget:
            if not session or query:
                raise UsageError("--forget takes --session NAME, and no query")
            warn(f"Erased {counted(mill.forget(session), 'turn')}.")
            return
        turns = mill.history(" ".join(query or []), session=session)
    if as_json:
        print_json([turn.model_dump(mode="json") for turn in turns])
        return
    for turn in turns:
        say(f"{turn.time:%Y-%m-%d %H:%M} {turn.session}: {turn.query}\n\n{turn.answer}\n")
        say("".join(f"  {ref}\n" for ref in turn.refs))


def templates(as_json: JsonFlag = False) -> None:
    """List the templates and workflows, and report every problem in a workflow file."""
    with open_mill() as mill:
        answerer = late.services_of(mill).answerer
        names = answerer.template_names()
        workflows = answerer.workflows()
    problems = workflows.problems()
    if as_json:
        print_json({"templates": names, "workflows": workflows.names(), "problems": problems})
    else:
        say(f"Templates: {', '.join(names)}\nWorkflows: {', '.join(workflows.names())}")
    for problem in problems:
        warn(problem)
    if problems:
        raise typer.Exit(1)


class _LivePrinter:
    """Prints an LLM's sentences as they pass the check."""

    def __init__(self) -> None:
        self.shown = ""

    def show(self, event: "Event") -> None:
        if event.type != "output":
            return
        if event.data["restart"]:
            print("\n")
            self.shown = ""
        print(printable(event.data["text"]), end="", flush=True)
        self.shown += event.data["text"]


def _leave_warnings_to_the_answer() -> None:
    """The writer logs that an LLM failed, and the answer has the same warning, so it would be printed twice."""
    logging.getLogger("factmill.answers.writing.writer").setLevel(logging.ERROR)


def _show(answer: "Answer", as_json: bool, shown: str = "") -> None:
    if as_json:
        print_json(answer)
        return
    if answer.answer.startswith(shown):
        say(answer.answer.removeprefix(shown))
    else:
        say(f"\n\n{answer.answer}")
    for warning in answer.metadata.warnings:
        warn(f"Note: {warning}.")
    if answer.plan:
        _explain(answer.plan)


def _explain(plan: "AnswerPlan") -> None:
    cost = plan.estimate
    warn(f"\nPlan: {plan.strategy}, because {plan.reason}.")
    calls = f"{counted(cost.retrievals, 'retrieval')}, {counted(cost.llm_calls, 'LLM call')}"
    price = f" costing {cost.cost:g}" if cost.cost else ""
    warn(f"Estimate: {calls}, at most {cost.tokens:,} tokens{price}.")
    for part in plan.parts:
        after = f" after {', '.join(part.depends_on)}" if part.depends_on else ""
        timing = f"{part.started_ms:,.0f} ms + {part.duration_ms:,.0f} ms"
        warn(f"  {part.id}{after} ({part.profile}): {part.status}, {timing}  {part.query}")


COMMANDS = (ask, report, history, templates)
