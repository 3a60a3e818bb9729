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

extract, match, link ─▶ enrich ─▶ enriched
content-updates, enriched, dependencies ─▶ invalidate ─▶ invalidations

Those are the stages, which workers run. Workers also run the settings' inputs, each of which does normalize's work.

the user's own topics ─▶ input ─▶ track, dead-letters

A query node runs the rest: the index follower and three responders.

facts, provenance, relationships, vectors, flushes ─▶ index follower ─▶ the node's search index
questions ─▶ answer responder ─▶ answers
feedback ─▶ feedback responder ─▶ judgments ─▶ trainer ─▶ rankers
watches, watch-states ─▶ watch monitor ─▶ watch-checks ─▶ watch responder ─▶ answers, watch-states

`factmill sink` is a process of its own.

enriched, facts, relationships, flushes ─▶ sink ─▶ SQL tables
"""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from factmill.errors import FactmillError
from factmill.models.hook_rules import EXTRACT_HOOKS
from factmill.models.records import Origin
from factmill.models.rules import Rules, Shape
from factmill.processors import topics as t
from factmill.processors.dedup.stage import add_etag, dedup, recheck_support
from factmill.processors.embed import Embed, Embedder, blank_row, is_comment
from factmill.processors.enrich.details import recheck_detail
from factmill.processors.enrich.stage import gather_details
from factmill.processors.extract.stage import Extract
from factmill.processors.invalidate import seeding
from factmill.processors.invalidate.names import FACT_PREFIX
from factmill.processors.invalidate.pairs import next_tick
from factmill.processors.invalidate.registrations import split_registrations
from factmill.processors.invalidate.stage import apply_messages, follow_artifacts, follow_facts
from factmill.processors.link.stage import LinkStage, conclude_again
from factmill.processors.match.stage import Match, gather_vectors, judge_again
from factmill.processors.normalize.transforming import normalize_for
from factmill.processors.notes import recheck_note, recheck_version
from factmill.processors.step import Outgoing, Record
from factmill.processors.synthesize import Synthesize, relate_again
from factmill.processors.track.stage import Track, describe_again
from factmill.processors.track.support import Rank, leader_order
from factmill.streams.engine import Compute, Engine
from factmill.streams.hooks_in_force import hooks_in_force
from factmill.streams.manifest import Manifest
from factmill.streams.stage import Stage
from factmill.streams.sweeps import InputSweep, Seed, TableSweep, basis_of
from factmill.streams.ticks import Ticks

DOWNSTREAM_STAGES = frozenset({"enrich", "invalidate"})
"""The other stages read nothing that these write, so they can run without them."""

_WITH_ETAGS = "etags"
"""This is the basis of a sweep that no rule bears on, and that a store from before the etags needs once."""


@dataclass(frozen=True)
class Topology:
    """The stages that some rules call for."""

    rules: Rules
    stages: tuple[Stage, ...]
    """Upstream stages come first. A stage may feed itself, to spread a large fan-out over bounded steps."""
    embedders: Sequence[Embedder] = ()
    number: int = 0
    """The number of the manifest that the rules are from."""
    obstacle: str | None = None
    """Why this process cannot run the stages under these rules. It may still send and read."""
    postponed: frozenset[str] = frozenset()
    """The stages with these names are left out until their topics exist."""

    def __post_init__(self) -> None:
        inputs = [topic for stage in self.stages for topic in stage.inputs]
        assert len(inputs) == len(set(inputs)), "the workers are one consumer group, so a topic feeds one stage"

    @property
    def topics(self) -> list[t.Topic]:
        named = [topic for stage in self.stages for topic in (*stage.inputs, *stage.outputs)]
        return list(dict.fromkeys([*named, *t.OUTSIDE_STAGES]))

    @property
    def user_inputs(self) -> list[t.Topic]:
        """The user's inputs, but for those of a postponed stage."""
        return [topic for topic in self.topics if topic in t.USER_INPUTS]

    @property
    def shape(self) -> Shape:
        return self.rules.shape()

    def stage(self, name: str) -> Stage:
        return next(stage for stage in self.stages if stage.name == name)

    def under(self, manifest: Manifest) -> "Topology":
        """Return the same stages under the rules that a manifest puts in force."""
        hooks, lacking_hook = hooks_in_force(manifest.shape, self.rules.hooks.extract)
        rules = self.rules.with_shape(manifest.shape).with_extract_hooks(hooks)
        topology = self
        if rules.shape() != self.shape or manifest.first_shape or self.obstacle:
            first_rules = rules.with_shape(manifest.first_shape)
            topology = build_topology(rules, self.embedders, first_rules=first_rules, postponed=self.postponed)
        return replace(topology, number=manifest.number, obstacle=manifest.why_too_new(self.shape) or lacking_hook)

    def postponing(self, names: Collection[str]) -> "Topology":
        """Return all the stages that the rules call for, but for those with these names."""
        return build_topology(self.rules, self.embedders, postponed=frozenset(names))

    def require_runnable(self) -> None:
        """Raise FactmillError if this process must not run the stages."""
        if self.obstacle:
            raise FactmillError(self.obstacle)


def build_topology(
    rules: Rules,
    embedders: Sequence[Embedder] = (),
    rank: Rank = leader_order,
    first_rules: Rules | None = None,
    postponed: frozenset[str] = frozenset(),
) -> Topology:
    """Declare the stages. `embed` runs only if there is an embedder, and extract to enrich only if linking is on.

    `first_rules` are those that any rows of format 1 were derived under. No stage may write to a topic that is new
    with a `postponed` one, and a stage that begins to do so must have another basis, so that it sweeps.
    """
    first_rules = first_rules or rules
    shape = rules.shape()
    normalize = normalize_for(rules)
    track = Track(rules, rank)
    embed = Embed(embedders)
    stages = [
        Stage(
            "normalize",
            inputs={t.ARTIFACTS: normalize},
            outputs=(t.ARRIVALS,),
            is_restricted=normalize.must_withhold,
            transaction_group="facts",
        ),
        Stage(
            "track",
            inputs={t.ARRIVALS: track, t.RECHECKS: track.recheck},
            outputs=(t.VERSIONS, t.PROVENANCE, t.SUPPORT, t.RECHECKS),
            sweep=TableSweep(basis_of(shape, "dedup", "confidence"), t.RECHECKS, b"a", describe_again),
            ticks=Ticks(t.RECHECKS, track.expiry.next_tick) if rules.retention else None,
            transaction_group="facts",
        ),
        Stage(
            "dedup",
            inputs={t.SUPPORT: dedup},
            outputs=(t.FACTS, t.CONTENT_UPDATES, t.TALLIES),
            redo={t.SUPPORT: recheck_support},
            sweep=TableSweep(_WITH_ETAGS, t.SUPPORT, b"f", add_etag),
            transaction_group="facts",
        ),
        Stage(
            "synthesize",
            inputs={t.TALLIES: Synthesize(rules, first_rules)},
            outputs=(t.KNOWLEDGE, t.RELATIONSHIPS),
            sweep=TableSweep(basis_of(shape, "related_sources"), t.TALLIES, b"t", relate_again),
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
                can_wait=is_comment,
                edition=embed.edition,
                blank_row=blank_row,
            )
        )
    if rules.links.enabled:
        stages += _linking_stages(rules, first_rules, shape, feeds_enrich="enrich" not in postponed)
    stages.append(_invalidate_stage(rules))
    running = tuple(stage for stage in stages if stage.name not in postponed)
    return Topology(rules, running, embedders, postponed=postponed)


def _linking_stages(rules: Rules, first_rules: Rules, shape: Shape, feeds_enrich: bool) -> list[Stage]:
    def basis(*settings: str) -> str:
        return basis_of(shape | {"feeds_enrich": feeds_enrich}, "feeds_enrich", *settings)

    extract = Extract(rules, feeds_enrich)
    extract_basis = basis("dedup", "confidence", "links.patterns", "links.names", EXTRACT_HOOKS)
    details = (t.DETAILS,) if feeds_enrich else ()
    return [
        Stage(
            "extract",
            inputs={t.VERSIONS: extract},
            outputs=(t.RELATIONSHIPS, t.NOTES, t.WORDINGS, *details),
            redo={t.VERSIONS: recheck_version},
            sweep=InputSweep(extract_basis, t.VERSIONS, extract.read_again),
            transaction_group="links",
        ),
        Stage(
            "match",
            inputs={t.VECTORS: gather_vectors, t.WORDINGS: Match(rules, feeds_enrich)},
            outputs=(t.RELATIONSHIPS, t.NOTES, t.WORDINGS, *details),
            redo={t.WORDINGS: partial(recheck_note, t.WORDINGS)},
            sweep=TableSweep(basis("confidence", "links.cosine"), t.WORDINGS, b"f", judge_again),
            transaction_group="links",
        ),
        Stage(
            "link",
            inputs={t.NOTES: LinkStage(rules, first_rules, feeds_enrich)},
            outputs=(t.RELATIONSHIPS, t.KNOWLEDGE, t.NOTES, *details),
            redo={t.NOTES: partial(recheck_note, t.NOTES)},
            sweep=TableSweep(basis("confidence"), t.NOTES, b"h", conclude_again),
            transaction_group="links",
        ),
        Stage(
            "enrich",
            inputs={t.DETAILS: gather_details},
            outputs=(t.ENRICHED,),
            redo={t.DETAILS: recheck_detail},
            transaction_group="links",
        ),
    ]


def _invalidate_stage(rules: Rules) -> Stage:
    return Stage(
        "invalidate",
        inputs={
            t.CONTENT_UPDATES: follow_facts,
            t.ENRICHED: follow_artifacts,
            t.DEPENDENCIES: partial(split_registrations, rules.limits),
            t.REGISTRATIONS: apply_messages,
        },
        outputs=(t.INVALIDATIONS, t.REGISTRATIONS),
        sweep=Seed(
            source=t.FACTS,
            stands_in_for=t.CONTENT_UPDATES,
            opening=seeding.OPENING,
            record_for=seeding.seed_etag,
            closing=seeding.CLOSING,
            table_sweep=TableSweep(_WITH_ETAGS, t.REGISTRATIONS, FACT_PREFIX, seeding.seed_check),
        ),
        ticks=Ticks(t.REGISTRATIONS, next_tick),
        transaction_group="facts",
    )


@dataclass(frozen=True)
class TopicResponder:
    """A loop on a query node that commits its outputs for each record of a topic, exactly once.

    Unlike a stage it has no table, and it may read the index. application/jobs.py starts each of them.
    """

    name: str
    input: t.Topic
    outputs: tuple[t.Topic, ...]

    def run(self, engine: Engine, compute: Compute, stop: threading.Event) -> None:
        """Respond to each record with `compute`, until `stop` is set."""

        def checked(record: Record, origin: Origin) -> list[tuple[t.Topic, Outgoing]]:
            outputs = compute(record, origin)
            assert all(topic in self.outputs for topic, _ in outputs), f"{self.name} wrote to an undeclared topic"
            return outputs

        engine.respond(self.name, self.input, checked, stop)


ANSWER_RESPONDER = TopicResponder("answer", t.QUESTIONS, outputs=(t.ANSWERS, t.DEAD_LETTERS))
FEEDBACK_RESPONDER = TopicResponder("feedback", t.FEEDBACK, outputs=(t.JUDGMENTS, t.DEAD_LETTERS))
WATCH_RESPONDER = TopicResponder("watch", t.WATCH_CHECKS, outputs=(t.ANSWERS, t.WATCH_STATES, t.DEAD_LETTERS))

INDEX_INPUTS = (t.FACTS, t.PROVENANCE, t.RELATIONSHIPS, t.VECTORS, t.FLUSHES)
"""The index follower, in retrieval/follower.py, copies these topics into the search index."""
