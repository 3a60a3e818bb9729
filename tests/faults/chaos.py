"""Faults of every kind, one after another, for two workers on three brokers under a steady stream."""

import shutil
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil

from factmill import FactmillError
from factmill.application.mill import services_of
from tests.faults import saboteur
from tests.support import COMMAND, until
from tests.topic_admin import TopicAdmin

PARTITIONS = 3
_SPREAD_STAGES = ("normalize", "track", "dedup", "extract", "link")
"""Every partition of these has work, so a worker with any one partition reaches their commits."""
_VISITOR = "visitor"
_FEED = 30
_BACKLOG = 90


class Chaos:
    """Each public method but `inject` is one fault. Workers `a` and `b` stay, and a third visits to be sabotaged."""

    def __init__(self, cluster, deployment, stream, dice):
        self.injected = Counter()
        self._cluster = cluster
        self._deployment = deployment
        self._stream = stream
        self._dice = dice
        self._engine = services_of(deployment.mill).engine
        self._admin = TopicAdmin(deployment)
        self._last_handled = 0
        self._workers = {}
        for name in "ab":
            self._start(name)
        self._work_a_while()

    def inject(self, fault):
        """Cause a fault, and go on only once the workers have got over it."""
        began = time.monotonic()
        getattr(self, fault)()
        self.injected[fault] += 1
        self._work_everywhere()
        print(f"{self.injected.total():>4} {fault}: {time.monotonic() - began:.0f} s", flush=True)

    def kill_worker(self):
        name = self._dice.choice("ab")
        self._work_a_while()
        self._workers.pop(name).kill()
        self._start(name)

    def stop_worker(self):
        self._while_stopped(lambda folder: None)

    def pause_worker(self):
        paused = self._workers[self._dice.choice("ab")]
        self._feed()
        paused.send_signal(signal.SIGSTOP)
        self._work_everywhere()
        paused.send_signal(signal.SIGCONT)

    def kill_in_commit(self):
        self._visit_until_exit(saboteur.command(signal_in_commit=self._commit_step()), -signal.SIGKILL)

    def pause_in_commit(self):
        zombie = self._start(_VISITOR, saboteur.command(signal_in_commit=self._commit_step() | {"how": "SIGSTOP"}))
        self._feed_until(lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_STOPPED)
        self._work_everywhere()
        zombie.send_signal(signal.SIGCONT)
        self._work_a_while()
        self._stop(_VISITOR)

    def fail_disk(self):
        self._visit_until_exit(saboteur.command(failing_disk={}), 1)

    def deafen_consumer(self):
        deaf = self._start(_VISITOR, saboteur.command(deaf_consumer={"nth": self._dice.randrange(1, 5)}))
        self._feed_until(lambda: "has stopped moving" in deaf.log.read_text())
        self._work_a_while()
        self._stop(_VISITOR)

    def wipe_tables(self):
        self._while_stopped(lambda folder: shutil.rmtree(folder, ignore_errors=True))

    def damage_tables(self):
        def damage(folder):
            for pointer in folder.rglob("CURRENT"):
                pointer.write_text("nonsense")

        self._while_stopped(damage)

    def put_back_old_tables(self):
        """The folder changes places with what it held at the last such fault."""

        def swap(folder):
            old, spare = folder.with_suffix(".old"), folder.with_suffix(".spare")
            old.mkdir(exist_ok=True)
            folder.rename(spare)
            old.rename(folder)
            spare.rename(old)

        self._while_stopped(swap)

    def kill_leader(self):
        topic = self._dice.choice(["artifacts", "arrivals", "facts", "notes", "track-changelog", "link-changelog"])
        until(self._cluster.is_whole)
        self._while_dead(self._cluster.leader(self._deployment.prefix + topic, self._dice.randrange(PARTITIONS)))

    def kill_transaction_coordinator(self):
        group = self._dice.choice(["facts", "links"])
        transactional_id = f"{self._engine.deployment.group}-{group}-{self._dice.randrange(PARTITIONS)}"
        until(self._cluster.is_whole)
        self._while_dead(self._cluster.transaction_coordinator(transactional_id))

    def kill_group_coordinator(self):
        until(self._cluster.is_whole)
        self._while_dead(self._cluster.group_coordinator(self._engine.deployment.group))

    def kill_group_coordinator_while_another_catches_up(self):
        until(self._cluster.is_whole)
        coordinator = self._cluster.group_coordinator(self._engine.deployment.group)
        others = [broker for broker in self._cluster.brokers.values() if broker is not coordinator]
        self._while_dead(self._dice.choice(others))
        self._while_dead(coordinator)

    def restart_brokers_in_turn(self):
        for broker in self._cluster.brokers.values():
            self._feed_until(self._cluster.is_whole)
            self._feed()
            broker.stop()
            broker.start()

    def grow_input(self):
        until(self._cluster.is_whole)
        self._admin.grow("artifacts", self._admin.partitions("artifacts") + self._dice.randrange(1, 3))
        self._wait_for_changed_input()

    def recreate_input(self):
        """What is unread goes with a deleted topic, so the stream is drained first."""
        until(self._cluster.is_whole)
        self._deployment.mill.wait(240)
        self._admin.recreate("artifacts", self._dice.randrange(PARTITIONS, 8), replicas=3)
        self._wait_for_changed_input()

    def _wait_for_changed_input(self):
        """The producer of the stream names its partitions, so no broker may tell it of the topic as it was."""
        until(lambda: self._cluster.agrees_on(self._deployment.prefix + "artifacts"))

    def _commit_step(self):
        dice = self._dice
        return {
            "stage": dice.choice(_SPREAD_STAGES),
            "step": dice.choice(saboteur.COMMIT_STEPS),
            "nth": dice.randrange(1, 4),
        }

    def _start(self, name, command=COMMAND):
        worker = self._deployment.start_worker(command, FACTMILL_DATA=str(self._folder(name)))
        self._workers[name] = worker
        # With the stream running meanwhile, a start takes five times as long on two cores.
        until(lambda: "joining" in worker.log.read_text() or worker.poll())
        return worker

    def _stop(self, name):
        worker = self._workers[name]
        # Until then the worker has no handler for the signal.
        self._feed_until(lambda: "working on partitions" in worker.log.read_text())
        del self._workers[name]
        worker.terminate()
        assert worker.wait(60) == 0, worker.log.read_text()

    def _folder(self, name):
        return self._deployment.folder / name

    def _while_stopped(self, change):
        name = self._dice.choice("ab")
        self._feed()
        self._stop(name)
        change(self._folder(name))
        self._start(name)

    def _visit_until_exit(self, command, status):
        self._start(_VISITOR, command)
        visitor = self._workers.pop(_VISITOR)
        self._feed_until(visitor.poll)
        assert visitor.returncode == status, visitor.log.read_text()

    def _while_dead(self, broker):
        self._admin.produce("artifacts", self._stream.take(_BACKLOG))
        broker.kill()
        self._work_everywhere()
        broker.start()

    def _work_a_while(self):
        target = len(self._stream.artifacts) + self._dice.randrange(10, 50)
        self._feed_until(lambda: self._handled() >= target)

    def _work_everywhere(self):
        """Send more, and wait until all that was ever sent is in track's table. That takes every partition."""
        self._feed()
        until(lambda: self._handled() >= len(self._stream.artifacts), 240)

    def _feed_until(self, condition):
        def fed():
            if len(self._stream.artifacts) - self._handled() < _BACKLOG:
                self._feed()
            return condition()

        until(fed, 240)

    def _handled(self):
        for worker in self._workers.values():
            assert worker.poll() is None, worker.log.read_text()
        with suppress(FactmillError):
            [track] = [stage.counts for stage in self._engine.stages() if stage.name == "track"]
            self._last_handled = sum(track.get(outcome, 0) for outcome in ("applied", "unchanged", "stale"))
        return self._last_handled

    def _feed(self):
        self._admin.produce("artifacts", self._stream.take(_FEED))
