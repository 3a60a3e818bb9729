"""The job on Faust as its docs show it: an event at a time, with RocksDB tables.

It runs at-least-once, which is the cheaper mode, since Faust's exactly-once mode leaves sends out of its transactions.
"""

import asyncio

import faust

from benchmarks.peers.job import BROKER, FOLDER, GROUP, MAX_BYTES, OUTPUTS, PREFIX, STAGES, process

asyncio.set_event_loop(asyncio.new_event_loop())
app = faust.App(
    GROUP,
    broker=f"kafka://{BROKER}",
    store="rocksdb://",
    datadir=FOLDER,
    key_serializer="raw",
    value_serializer="raw",
    producer_max_request_size=MAX_BYTES,
    producer_max_batch_size=512 * 1024,
    topic_allow_declare=False,
    topic_disable_leader=True,
    web_enabled=False,
)
named = {topic: app.topic(PREFIX + topic.name) for topic in {STAGES["normalize"][0], *OUTPUTS}}


def declare(name, source, processor):
    changelog = app.topic(f"{PREFIX}{name}-changelog")
    table = app.Table(name, key_type=bytes, value_type=bytes, changelog_topic=changelog)

    async def run(stream):
        async for event in stream.events():
            step = process(processor, event.key, event.value, int(event.message.timestamp * 1000), table.get)
            for row, stored in step.state.changes.items():
                if stored is None:
                    table.pop(row, None)
                elif row != b"n":
                    table[row] = stored
            for topic, records in step.outputs.items():
                for key, value in records:
                    await named[topic].send(key=key, value=value)

    app.agent(named[source], name=name)(run)


for name, (source, processor) in STAGES.items():
    declare(name, source, processor)
worker = app.Worker(loglevel="warning")
worker.spinner = None
worker.execute_from_commandline()
