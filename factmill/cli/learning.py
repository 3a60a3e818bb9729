"""The command that shows the learned ranking, or rolls it back."""

from typing import TYPE_CHECKING, Annotated

import typer

from factmill.cli.options import JsonFlag, open_mill
from factmill.cli.output import counted, print_json, say

if TYPE_CHECKING:
    from factmill.models.feedback import LearningStatus

_SHOWN_WEIGHTS = 8


def learning(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="This user's own model.")] = None,
    roll_back: Annotated[bool, typer.Option("--roll-back", help="Return to the model before, or to none.")] = False,
    as_json: JsonFlag = False,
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
    queries = "query" if status.queries == 1 else "queries"
    say(f"Feedback: {counted(status.feedback, 'record')} on {status.queries:,} {queries}")
    trial = status.last_trial
    if trial:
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


COMMANDS = (learning,)
