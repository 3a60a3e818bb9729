"""The ceiling for aiokafka: copy each artifact to `facts` once, in batches, with no processing and no transaction."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks.peers.job import BROKER, GROUP, PREFIX
from factmill.streams.kafka.sending import send_all


async def copy():
    consumer = AIOKafkaConsumer(
        PREFIX + "artifacts", bootstrap_servers=BROKER, group_id=GROUP, auto_offset_reset="earliest"
    )
    async with AIOKafkaProducer(bootstrap_servers=BROKER, max_batch_size=2**20) as producer, consumer:
        while True:
            fetched = await consumer.getmany(timeout_ms=500)
            by_partition = {
                TopicPartition(PREFIX + "facts", place.partition): [(record.key, record.value) for record in records]
                for place, records in fetched.items()
            }
            await send_all(producer, by_partition)


asyncio.run(copy())
