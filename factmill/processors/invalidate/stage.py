"""invalidate: tell a cache to evict a key once a record that it read has another etag.

A registration says which etags the cache saw. If one is not the current etag it fires at once, so it does not matter
whether a change reaches this stage before the registration or after it. A stage that lags may fire needlessly.
"""

from collections.abc import Sequence

import msgspec

from factmill.processors.etags import etag_of
from factmill.processors.invalidate.messages import FanOut, Registration, read_message
from factmill.processors.invalidate.names import ARTIFACT_PREFIX, FACT_PREFIX, Names
from factmill.processors.invalidate.seeding import FactEtags
from factmill.processors.messages import Tick
from factmill.processors.step import Record, Step


class _UpdatedEtag(msgspec.Struct, gc=False):
    etag: str | msgspec.UnsetType | None = msgspec.UNSET


_read_update = msgspec.json.Decoder(_UpdatedEtag).decode


def follow_facts(records: Sequence[Record], step: Step) -> None:
    """Take the facts' etags from content updates. Those of the first release have none, and are left to the seed."""
    names = Names(step)
    facts = FactEtags(names, step.state)
    step.state.prefetch(FACT_PREFIX + (record.key or b"") for record in records)
    for record in records:
        etag = _read_update(record.value or b"").etag
        if etag is not msgspec.UNSET:
            facts.update(record.key or b"", etag)
    names.save()


def follow_artifacts(records: Sequence[Record], step: Step) -> None:
    """Take the artifacts' etags from their enriched records."""
    names = Names(step)
    step.state.prefetch(ARTIFACT_PREFIX + (record.key or b"") for record in records)
    for record in records:
        names.set_etag(record.key or b"", etag_of(record.value) if record.value else None)
    names.save()


def apply_messages(records: Sequence[Record], step: Step) -> None:
    """Apply what the stage has sent itself, and the records of its ticks and its seed."""
    names = Names(step)
    facts = FactEtags(names, step.state)
    for record in records:
        key = record.key or b""
        message = read_message(record.value or b"")
        if isinstance(message, Registration):
            names.register(key, message, record.timestamp)
        elif isinstance(message, FanOut):
            names.fan_out(key, message.after)
        elif isinstance(message, Tick):
            names.expire(record.timestamp, message.limit)
        else:
            facts.seed(key, message)
    names.save()
