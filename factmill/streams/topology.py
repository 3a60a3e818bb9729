"""The whole dataflow, declared once for both engines.

artifacts ─▶ normalize ─▶ track ─┬─▶ provenance
                 │               ├─▶ dedup ─┬─▶ content-updates
                 ▼               │          ├─▶ synthesize ─▶ knowledge, relationships
           dead-letters          │          └─▶ facts ─▶ embed ─▶ vectors
                                 │                                   ▼
                                 └─▶ versions ─▶ extract ─┬──────▶ match ─▶ relationships
                                                          │          ▼
                                                          ├──────▶ link ─▶ relationships, knowledge
                                                          └─▶ relationships
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from factmill.models.rules import Rules
from factmill.processors import topics as t
from factmill.processors.dedup.stage import dedup, recheck_support
from factmill.processors.embed import Embed, Embedder
from factmill.processors.extract.stage import Extract
from factmill.processors.link.stage import LinkStage
from factmill.processors.match.stage import Match, gather_vectors
from factmill.processors.normalize.stage import Normalize
from factmill.processors.notes import recheck_note, recheck_version
from factmill.processors.synthesize import Synthesize
from factmill.processors.track.stage import Track
from factmill.processors.track.support import Rank, leader_order
from factmill.streams.stage import Stage


@dataclass(frozen=True)
class Topology:
    rules: Rules
    stages: tuple[Stage, ...]
    """Upstream first. A stage may feed itself, to spread a large fan-out over bounded steps."""

    def __post_init__(self) -> None:
        inputs = [topic for stage in self.stages for topic in stage.inputs]
        assert len(inputs) == len(set(inputs)), "the workers are one consumer group, so a topic feeds one stage"

    @property
    def topics(self) -> list[t.Topic]:
        named = [topic for stage in self.stages for topic in (*stage.inputs, *stage.outputs)]
        return list(dict.fromkeys([*named, *t.OUTSIDE_STAGES]))


def build_topology(rules: Rules, embedders: Sequence[Embedder] = (), rank: Rank = leader_order) -> Topology:
    track = Track(rules, rank)
    embed = Embed(embedders)
    stages = [
        Stage(
            "normalize",
            inputs={t.ARTIFACTS: Normalize(rules)},
            outputs=(t.ARRIVALS,),
            transaction_group="facts",
        ),
        Stage(
            "track",
            inputs={t.ARRIVALS: track, t.RECHECKS: track.recheck},
            outputs=(t.VERSIONS, t.PROVENANCE, t.SUPPORT, t.RECHECKS),
            transaction_group="facts",
        ),
        Stage(
            "dedup",
            inputs={t.SUPPORT: dedup},
            outputs=(t.FACTS, t.CONTENT_UPDATES, t.TALLIES),
            redo={t.SUPPORT: recheck_support},
            transaction_group="facts",
        ),
        Stage(
            "synthesize",
            inputs={t.TALLIES: Synthesize(rules)},
            outputs=(t.KNOWLEDGE, t.RELATIONSHIPS),
            transaction_group="facts",
        ),
    ]
    if embedders:
        stages.append(
            Stage(
                "embed",
                inputs={t.FACTS: embed},
                outputs=(t.VECTORS,),
                batch_size=embed.batch_size,
                slow=True,
                edition=embed.edition,
            )
        )
    if rules.links.enabled:
        stages += _linking_stages(rules)
    return Topology(rules, tuple(stages))


def _linking_stages(rules: Rules) -> list[Stage]:
    return [
        Stage(
            "extract",
            inputs={t.VERSIONS: Extract(rules)},
            outputs=(t.RELATIONSHIPS, t.NOTES, t.WORDINGS),
            redo={t.VERSIONS: recheck_version},
            transaction_group="links",
        ),
        Stage(
            "match",
            inputs={t.VECTORS: gather_vectors, t.WORDINGS: Match(rules)},
            outputs=(t.RELATIONSHIPS, t.NOTES, t.WORDINGS),
            redo={t.WORDINGS: partial(recheck_note, t.WORDINGS)},
            transaction_group="links",
        ),
        Stage(
            "link",
            inputs={t.NOTES: LinkStage(rules)},
            outputs=(t.RELATIONSHIPS, t.KNOWLEDGE, t.NOTES),
            redo={t.NOTES: partial(recheck_note, t.NOTES)},
            transaction_group="links",
        ),
    ]
