"""factmill, with a fault planted in it: `python saboteur.py <fault as JSON> <command> ...`."""

import json
import os
import signal
import sys
import time
from itertools import count

COMMIT_STEPS = ("begun", "partly sent", "sent", "committed", "stored")
INPUT_COMMIT_STEPS = ("sent", "offsets sent", "committed")


def command(**fault):
    return [sys.executable, __file__, json.dumps(fault)]


def _after(owner, name, applies, strike):
    original = getattr(owner, name)

    async def followed(*arguments, **options):
        result = await original(*arguments, **options)
        if applies(*arguments):
            strike()
        return result

    setattr(owner, name, followed)


def signal_in_commit(stage, step, nth=3, how="SIGKILL"):
    """Send ourselves a signal just after a step of one of the stage's commits."""
    from aiokafka import AIOKafkaProducer

    from factmill.streams.kafka import partition_task, sending, transaction_group

    calls = count(1)

    def strike():
        if next(calls) == nth:
            os.kill(os.getpid(), getattr(signal, how))

    carriers, transact = {}, transaction_group.transact

    async def watched(producer, outgoing, timeout):
        carriers[producer] = any(tp.topic.endswith(f".{stage}-changelog") for tp in outgoing)
        return await transact(producer, outgoing, timeout)

    def is_its_producer(producer, *_):
        return carriers.get(producer)

    transaction_group.transact = watched

    if step == "stored":
        _after(partition_task.PartitionTask, "_store", lambda own, *_: own.stage.name == stage, strike)
        return
    if step == "partly sent":
        whole = sending.send_all

        async def in_halves(producer, outgoing):
            ends = await whole(producer, dict(list(outgoing.items())[1::2]))
            if is_its_producer(producer):
                strike()
            return ends | await whole(producer, dict(list(outgoing.items())[::2]))

        sending.send_all = in_halves
        return
    owner, name = {
        "begun": (AIOKafkaProducer, "begin_transaction"),
        "sent": (sending, "send_all"),
        "committed": (AIOKafkaProducer, "commit_transaction"),
    }[step]
    _after(owner, name, is_its_producer, strike)


def signal_in_input_commit(step, nth, how="SIGKILL"):
    """Send ourselves a signal just after a step of one of the commits in which an input writes arrivals."""
    from aiokafka import AIOKafkaProducer

    from factmill.streams.kafka import sending
    from factmill.streams.kafka.inputs import positions

    calls = count(1)

    def strike():
        if next(calls) == nth:
            os.kill(os.getpid(), getattr(signal, how))

    carriers, transact = {}, positions.transact

    async def watched(producer, outgoing, *rest):
        carriers[producer] = any(tp.topic.endswith(".arrivals") for tp in outgoing)
        return await transact(producer, outgoing, *rest)

    positions.transact = watched
    owner, name = {
        "sent": (sending, "send_all"),
        "offsets sent": (AIOKafkaProducer, "send_offsets_to_transaction"),
        "committed": (AIOKafkaProducer, "commit_transaction"),
    }[step]
    _after(owner, name, lambda producer, *_: carriers.get(producer), strike)


def torn_commit(first):
    """Break the guarantee: commit only dedup's "state", or only its "outputs", and die before the other."""
    from factmill.streams.kafka import transaction_group

    whole = transaction_group.transact

    async def torn(producer, outgoing, timeout):
        if not any(tp.topic.endswith(".facts") for tp in outgoing):
            return await whole(producer, outgoing, timeout)
        half = {tp: records for tp, records in outgoing.items() if tp.topic.endswith("changelog") == (first == "state")}
        await whole(producer, half, timeout)
        return os.kill(os.getpid(), signal.SIGKILL)

    transaction_group.transact = torn


def poison(word):
    """A bug in dedup, which strikes after it has made changes of its own."""
    from factmill.processors.dedup import stage as dedup

    apply = dedup._apply

    def buggy(support, *rest):
        changed = apply(support, *rest)
        if word in support.ref:
            raise ZeroDivisionError("a bug")
        return changed

    dedup._apply = buggy


def failing_disk():
    from factmill.streams.kafka import table

    get = table.Table.get

    def failing(self, key):
        if not key.startswith(b"\x00"):
            self._db.close()
        return get(self, key)

    table.Table.get = failing


def deaf_consumer(nth, for_good=False):
    """The consumer stops fetching after its nth fetch, and says nothing. With `for_good`, so does each later one."""
    from factmill.streams.kafka import faust_hooks

    fetch, calls = faust_hooks._Thread.fetch, count(1)
    struck = []

    async def deafened(self, *arguments):
        consumer = self._consumer
        is_deaf = consumer in struck or (struck and for_good)
        if is_deaf:
            consumer._fetcher._fetch_task.cancel()
        fetches = await fetch(self, *arguments)
        if is_deaf:
            # A request that was already on its way may still bring records.
            return {}
        if fetches and next(calls) == nth:
            struck.append(consumer)
        return fetches

    faust_hooks._Thread.fetch = deafened


def slow_batches(stage, seconds):
    """Each batch of a stage holds up the event loop, as a large one does."""
    from factmill.streams.stage import Stage

    run = Stage.run

    def slowed(self, *arguments):
        if self.name == stage:
            time.sleep(seconds)
        run(self, *arguments)

    Stage.run = slowed


def short_sweep_steps(records):
    """Make a sweep of a small store take many commits."""
    from factmill.streams.embedded import batch
    from factmill.streams.kafka import partition_task

    batch._SWEEP_RECORDS = partition_task._SWEEP_RECORDS = records


def killed_ingest(nth):
    """Die with a batch's writes made, some of them spilled to the file, and not yet committed."""
    from factmill.streams.embedded.batch import Batch

    save, calls = Batch.save, count(1)

    def fatal(self, *arguments):
        self._db.execute("PRAGMA cache_size = 10")
        save(self, *arguments)
        if next(calls) == nth:
            os.kill(os.getpid(), signal.SIGKILL)

    Batch.save = fatal


def signal_in_repair(nth, how="SIGKILL"):
    """Send ourselves a signal at a repair's nth chance: after each write, and before each commit."""
    from factmill.streams.kafka import admin, repair, repair_store, sending

    chances = count(1)

    def strike():
        if next(chances) == nth:
            os.kill(os.getpid(), getattr(signal, how))

    _after(repair, "append_to_log", lambda *_: True, strike)
    _after(admin.Admin, "create", lambda *_: True, strike)
    _after(sending, "send_all", lambda *_: True, strike)
    _after(repair_store, "transact", lambda *_: True, strike)
    _after(admin.Admin, "commit", lambda *_: True, strike)


if __name__ == "__main__":
    from factmill.cli.main import main

    for fault, details in json.loads(sys.argv.pop(1)).items():
        globals()[fault](**details)
    main()
