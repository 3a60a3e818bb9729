import json
import os

from confluent_kafka import Consumer, Producer

broker = {"bootstrap.servers": os.environ["FACTMILL_BROKER"]}
prefix = os.environ.get("FACTMILL_TOPIC_PREFIX", "factmill.")

producer = Producer(broker)
for source, id in [("gitlab", "shop!31"), ("youtrack", "OPS-2")]:
    artifact = {"id": id, "source": source, "content": "Gateway uses mTLS", "updated": "2026-03-01T10:00:00Z"}
    producer.produce(prefix + "artifacts", json.dumps(artifact))
producer.flush()

consumer = Consumer(broker | {"group.id": "example", "auto.offset.reset": "earliest", "enable.auto.commit": False})
consumer.subscribe([prefix + "facts"])  # confluent-kafka reads committed records by default
while True:
    message = consumer.poll(1)
    if message and not message.error() and message.value():  # a null value withdraws a fact
        fact = json.loads(message.value())
        if fact["content"] == "Gateway uses mTLS" and fact["supporter_count"] == 2:
            break
consumer.close()
print(fact["content"], fact["sources"])  # Gateway uses mTLS {'gitlab': 1, 'youtrack': 1}
