"""The job on Quix Streams: exactly-once, RocksDB state with changelogs, raw bytes, its default commit interval."""

from quixstreams import Application

from benchmarks.peers.job import BROKER, FOLDER, GROUP, MAX_BYTES, OUTPUTS, PREFIX, STAGES, process

app = Application(
    broker_address=BROKER,
    consumer_group=GROUP,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    state_dir=FOLDER,
    producer_extra_config={"message.max.bytes": MAX_BYTES, "linger.ms": 100},
    loglevel="WARNING",
)
raw = {"value_serializer": "bytes", "value_deserializer": "bytes"}
named = {topic: app.topic(PREFIX + topic.name, **raw) for topic in {STAGES["normalize"][0], *OUTPUTS}}


def declare(source, processor, stateful):
    def run(value, key, timestamp, headers, state=None):
        step = process(processor, key, value, timestamp, state and state.get_bytes)
        for row, stored in step.state.changes.items():
            # Quix keeps state by message key, where dedup's one counter would become a row for every fact.
            if row != b"n":
                state.set_bytes(row, stored) if stored is not None else state.delete(row)
        return [(named[topic], *record) for topic, records in step.outputs.items() for record in records]

    outputs = app.dataframe(named[source]).apply(run, metadata=True, stateful=stateful)
    outputs.update(lambda records: [app._producer.produce(to.name, value, key) for to, key, value in records])


for name, (source, processor) in STAGES.items():
    declare(source, processor, stateful=name != "normalize")
app.run()
