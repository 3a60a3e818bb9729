"""The command line, with an `ingest` that builds no search index, so that its CPU time is that of the stages."""

import sys

from factmill.cli.indexing import ImportIndexer
from factmill.cli.main import main

COMMAND = [sys.executable, "-m", "benchmarks.stages_only"]


def run():
    ImportIndexer.note_batch = lambda *arguments: None
    main()


if __name__ == "__main__":
    run()
