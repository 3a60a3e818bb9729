"""The command that keeps SQL tables current."""

import signal
import threading
from typing import Annotated

import typer

from factmill.application.heap import keep_heap_small
from factmill.cli import late
from factmill.cli.options import open_mill
from factmill.cli.output import log_to_stderr
from factmill.errors import UsageError, advice_to_install


def sink(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:///FILE.")
    ],
    once: Annotated[bool, typer.Option("--once", help="Stop when the tables have caught up.")] = False,
) -> None:
    """Keep tables of every scope's artifacts, facts, links and entities current in PostgreSQL or SQLite."""
    try:
        database = late.database_at(url)
    except ModuleNotFoundError as error:
        advice = advice_to_install("sink")
        raise UsageError(f"the sink needs {error.name}: {advice}") from None
    keep_heap_small()
    log_to_stderr(long_running=True)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with open_mill() as mill:
        late.run_sink(late.services_of(mill).engine, database, mill.settings.metrics, once, stop)


COMMANDS = (sink,)
