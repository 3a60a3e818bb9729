"""The whole dataflow, declared once for both engines.

artifacts ─▶ normalize ─▶ track ─┬─▶ dedup ─┬─▶ facts, content-updates
                 │               │          └─▶ synthesize ─▶ knowledge, relationships
                 ▼               └─▶ versions, provenance
           dead-letters
"""

from dataclasses import dataclass

from factmill.models.rules import Rules
from factmill.processors import topics as t
from factmill.processors.dedup import dedup, recheck_support
from factmill.processors.normalize import Normalize
from factmill.processors.synthesize import Synthesize
from factmill.processors.track import Rank, Track, leader_order
from factmill.streams.stage import Stage


@dataclass(frozen=True)
class Topology:
    rules: Rules
    stages: tuple[Stage, ...]
    """Upstream first. A stage may feed itself, to spread a large fan-out over bounded steps."""

    @property
    def topics(self) -> list[t.Topic]:
        named = [topic for stage in self.stages for topic in (*stage.inputs, *stage.outputs)]
        return list(dict.fromkeys([*named, t.DEAD_LETTERS, t.REPLAYED]))


def build_topology(rules: Rules, rank: Rank = leader_order) -> Topology:
    track = Track(rules, rank)
    stages = (
        Stage(
            "normalize",
            inputs={t.ARTIFACTS: Normalize(rules)},
            outputs=(t.ARRIVALS,),
        ),
        Stage(
            "track",
            inputs={t.ARRIVALS: track, t.RECHECKS: track.recheck},
            outputs=(t.VERSIONS, t.PROVENANCE, t.SUPPORT, t.RECHECKS),
        ),
        Stage(
            "dedup",
            inputs={t.SUPPORT: dedup},
            outputs=(t.FACTS, t.CONTENT_UPDATES, t.TALLIES),
            redo={t.SUPPORT: recheck_support},
        ),
        Stage(
            "synthesize",
            inputs={t.TALLIES: Synthesize(rules)},
            outputs=(t.KNOWLEDGE, t.RELATIONSHIPS),
        ),
    )
    return Topology(rules, stages)
