"""Commands for running on Kafka."""

from factmill.application.heap import keep_heap_small
from factmill.cli import late
from factmill.cli.options import JsonFlag, load_settings
from factmill.cli.output import log_to_stderr, print_json, say
from factmill.errors import UsageError


def worker() -> None:
    """Run the stages on Kafka. Start as many as you like."""
    settings = load_settings()
    if not settings.broker:
        raise UsageError("a worker needs Kafka: set FACTMILL_BROKER or --broker. Embedded, `ingest` runs the stages")

    keep_heap_small()
    log_to_stderr(long_running=True)
    late.run_worker(settings, late.build_topology(settings, late.load_embedders(settings)))


def topics(as_json: JsonFlag = False) -> None:
    """List the topics that factmill needs, for clusters where it may not create them."""
    settings = load_settings()
    wanted = late.wanted_topics(late.build_topology(settings, late.load_embedders(settings)), settings.kafka.partitions)
    named = {settings.topic_prefix + topic.name: needs for topic, needs in wanted.items()}
    if as_json:
        print_json([{"topic": name, "partitions": count, "config": config} for name, (count, config) in named.items()])
        return
    for name, (count, config) in named.items():
        say(f"--topic {name} --partitions {count} " + " ".join(f"--config {key}={config[key]}" for key in config))


COMMANDS = (worker, topics)
