"""Whatever happens to the workers while an input's topic grows, each of its records is processed exactly once."""

import signal

import psutil
import pytest

from factmill.application.mill import services_of
from tests.faults import saboteur
from tests.faults.workload import Workload
from tests.support import Deployment, until
from tests.topic_admin import TopicAdmin

pytestmark = pytest.mark.services

FIELDS = ("id", "source", "scope", "type", "content", "timestamp", "updated", "parent", "deleted")
MAP = {field: f"value.{field}" for field in FIELDS} | {"metadata.status": "value.status"}
EVENTS = {"name": "events", "topics": ["events"], "map": MAP}


@pytest.mark.timeout(600)
@pytest.mark.long
def test_an_input_of_7_partitions_grows_to_11_amid_killed_and_paused_workers(broker, tmp_path):
    with Deployment(broker.address, tmp_path, kafka={"timeout": 4}) as cluster:
        cluster.set_inputs(EVENTS)
        stream, admin, engine = Workload("inputs"), TopicAdmin(cluster), services_of(cluster.mill).engine

        def counts():
            return engine.stages()[0].counts

        def feed_until(condition):
            def fed():
                if len(stream.artifacts) - counts().get("accepted", 0) < 100:
                    admin.produce("events", stream.take(33))
                return condition()

            until(fed, 200)

        def work_everywhere():
            admin.produce("events", stream.take(33))
            until(lambda: counts().get("accepted", 0) >= len(stream.artifacts), 200)

        admin.create("events", 7)
        for step in saboteur.INPUT_COMMIT_STEPS:
            doomed = cluster.start_worker(saboteur.command(signal_in_input_commit={"step": step, "nth": 3}))
            feed_until(doomed.poll)
            assert doomed.returncode == -signal.SIGKILL

        pause = {"step": "offsets sent", "nth": 3, "how": "SIGSTOP"}
        zombie = cluster.start_worker(saboteur.command(signal_in_input_commit=pause))
        feed_until(lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_STOPPED)
        heir = cluster.start_worker()
        work_everywhere()
        zombie.send_signal(signal.SIGCONT)
        admin.grow("events", 11)
        feed_until(lambda: engine.workers() == 2)
        work_everywhere()
        assert zombie.poll() is None
        heir.kill()
        work_everywhere()

        stream.check(cluster.mill)
        assert counts() == {"accepted": len(stream.artifacts), "rejected": stream.broken}
        assert zombie.poll() is None
