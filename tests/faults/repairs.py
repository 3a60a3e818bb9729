"""A deployment that loses topics under a steady stream, and what must hold once it has been repaired."""

import json
import os
import subprocess

from factmill.processors.topics import CONTENT_UPDATES
from factmill.testing import Harness
from tests.faults import saboteur
from tests.faults.workload import Workload, assert_same, check_content_updates
from tests.support import exports, published, until
from tests.topic_admin import TopicAdmin

KILLED = -9


class Losing:
    """It keeps one worker, which is started again on the same folder after each repair."""

    def __init__(self, deployment, name):
        self.move_to(deployment)
        self.stream = Workload(name, things=40)
        self.has_history = True
        self.mill.status()
        self.worker = deployment.start_worker()
        self.produce(200)
        self.mill.wait(240)

    def move_to(self, deployment):
        self.deployment = deployment
        self.mill = deployment.mill
        self.admin = TopicAdmin(deployment)

    def produce(self, count):
        """A stock producer goes on whatever the deployment's health."""
        self.admin.produce("artifacts", self.stream.take(count))

    def lose(self, *topics):
        """Delete topics while work is on its way through the stages."""
        self.produce(60)
        for topic in topics:
            self.admin.delete(topic)
        self.has_history &= "content-updates" not in topics
        self.produce(20)

    def repair(self):
        """Returns the kind of each loss, by the topic's name without the prefix."""
        report = self.mill.apply(repair=True).repair
        return {loss.name.removeprefix(self.deployment.prefix): loss.kind for loss in report.lost}

    def start_sabotaged_repair(self, **fault):
        command = [*saboteur.command(signal_in_repair=fault), "apply", "--repair"]
        return subprocess.Popen(command, env=os.environ | self.deployment.env, stderr=subprocess.PIPE, text=True)

    def repair_until_killed(self, nth):
        """Returns False if the repair finished before its nth write."""
        repair = self.start_sabotaged_repair(nth=nth)
        _, errors = repair.communicate(timeout=240)
        assert repair.returncode in (0, KILLED), errors
        return repair.returncode == KILLED

    def go_on_and_check(self):
        """Edit and delete what was there before the loss, and compare the results with an undisturbed run's."""
        assert self.worker.wait(120) == 1
        self.worker = self.deployment.start_worker()
        self.produce(80)
        self.check()

    def check(self):
        # A stage may be between two batches when the lags are read.
        until(lambda: self._is_settled() and self._is_settled(), 240)
        self.check_results()

    def check_results(self):
        mill = self.mill
        with Harness(**self._models()) as calm:
            calm.send(*self.stream.artifacts)
            calm.mill.embed()
            assert_same(exports(mill), exports(calm.mill))
            expected = calm.mill.status()
        status = mill.status()
        assert (status.faults, status.artifacts, status.facts) == ([], expected.artifacts, expected.facts)
        if self.has_history:
            check_content_updates(mill)

    def seqs(self):
        return {json.loads(update.value)["seq"] for update in published(self.mill, CONTENT_UPDATES)}

    def _is_settled(self):
        assert self.worker.poll() is None, self.worker.log.read_text()
        self.mill.wait(240)
        return self.mill.status().health == "ok"

    def _models(self):
        return {name: value for name, value in self.deployment.settings.items() if name in ("embedder", "embedding")}
