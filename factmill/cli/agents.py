"""Commands that serve AI agents and manage learned ranking."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli.heap import keep_heap_small
from factmill.cli.options import Json, load_settings, open_mill
from factmill.cli.output import counted, log_to_stderr, print_json, say

if TYPE_CHECKING:
    from factmill.models.feedback import LearningStatus

_SHOWN_WEIGHTS = 8


def mcp(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH...]", help="Ingest these, and again whenever they change.", show_default=False),
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Also take a git repository's source files.")] = False,
) -> None:
    """Serve MCP on standard input and output."""
    from factmill.api.mcp.stdio import serve_stdio

    keep_heap_small()
    log_to_stderr(long_running=True)
    with open_mill() as mill:
        serve_stdio(mill, paths or [], code)


def profiles(as_json: Json = False) -> None:
    """List the context profiles."""
    from factmill.retrieval.profiles.catalog import Profiles

    settings = load_settings()
    known = Profiles(settings.profiles)
    listed = {name: profile for name in known.names() if (profile := known.get(name))}
    if as_json:
        print_json({name: profile.model_dump(mode="json") for name, profile in listed.items()})
        return
    say(f"{'default':<16}{settings.search.max_tokens:,} tokens; the index's own passages, by relevance")
    for name, profile in listed.items():
        likes = ", ".join([*profile.prefers, *profile.types]) or "nothing"
        say(f"{name:<15} {profile.tokens[0]:,} to {profile.tokens[2]:,} tokens; by {profile.chunking}; prefers {likes}")


def learning(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="This user's own model.")] = None,
    roll_back: Annotated[bool, typer.Option("--roll-back", help="Return to the model before, or to none.")] = False,
    as_json: Json = False,
) -> None:
    """Show the ranking model that feedback has trained, or roll it back."""
    with open_mill() as mill:
        status = mill.roll_back_ranking(user=user) if roll_back else mill.learning(user=user)
    if as_json:
        print_json(status)
    else:
        _show(status)


def _show(status: "LearningStatus") -> None:
    say(f"Model: version {status.version}" if status.version else "Model: none")
    for name, weight in sorted(status.weights.items(), key=lambda entry: -abs(entry[1]))[:_SHOWN_WEIGHTS]:
        say(f"  {weight:+.3f}  {name}")
    say(
        f"Feedback: {counted(status.feedback, 'record')} on {status.queries:,} "
        + ("query" if status.queries == 1 else "queries")
    )
    if trial := status.last_trial:
        verdict = "promoted" if trial.promoted else "rejected"
        say(f"Last trial: {trial.time:%Y-%m-%d %H:%M} UTC, {verdict}: {trial.reason}")
        say(f"  DCG {trial.gain:+.1%} on {trial.held_out:,} held-out queries; certainty {trial.certainty:.1f}")
    figures = {
        "Reciprocal rank of the first choice": status.reciprocal_rank,
        "Mean rating": status.rating,
        f"Drift, in standard deviations of {status.drifted_feature}": status.drift,
        "Users with a model of their own": status.users or None,
    }
    for name, value in figures.items():
        if value is not None:
            say(f"{name}: {value:g}")


COMMANDS = (mcp, profiles, learning)
