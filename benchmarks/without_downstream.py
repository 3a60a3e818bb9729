"""The command line without the enrich and invalidate stages, and without what the other stages do for them."""

from benchmarks.stages_only import run
from factmill.streams.topology import DOWNSTREAM_STAGES, build_topology

if __name__ == "__main__":
    *other_defaults, _ = build_topology.__defaults__
    build_topology.__defaults__ = (*other_defaults, DOWNSTREAM_STAGES)
    run()
