import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from factmill import Mill, Settings
from factmill.testing import Harness
from ops.local_kafka import Broker
from tests.fakes.embeddings import EmbeddingApi
from tests.support import Deployment

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

_DATA = os.environ.get("FACTMILL_TEST_DATA")
_SERVERS = {"broker", "redis", "postgres", "prometheus", "browser"}
_BROKER_CONFIG = {"log.cleaner.backoff.ms": "2000", "group.min.session.timeout.ms": "2000"}


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, and commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Java's optimizing compiler costs a short-lived broker more CPU than it saves.
    os.environ["JDK_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=1"


def pytest_collection_modifyitems(items):
    for item in items:
        if _SERVERS & set(item.fixturenames):
            item.add_marker(pytest.mark.services)


@pytest.fixture(scope="session", autouse=True)
def _clean_environment():
    """No test sees the developer's settings, and none loads a model unless it asks for one."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FACTMILL_")]:
            patch.delenv(name)
        patch.setenv("FACTMILL_EMBEDDER", "none")
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    """The folder of public test data. A test that needs it is skipped without it, except in CI."""
    if not _DATA:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("FACTMILL_TEST_DATA is not set")
    return Path(_DATA).resolve()


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("kafka"), config=_BROKER_CONFIG)
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture
def deployment(broker, tmp_path):
    """Topics of the test's own. It starts the workers that it wants."""
    with Deployment(broker.address, tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def shared_deployment(broker, tmp_path_factory):
    """Topics and a running worker that tests share, each in a scope of its own."""
    with Deployment(broker.address, tmp_path_factory.mktemp("shared")) as deployment:
        deployment.start_worker()
        yield deployment


@pytest.fixture
def embedded():
    with Harness() as harness:
        yield harness


@pytest.fixture
def api():
    with EmbeddingApi() as server:
        yield server


@pytest.fixture
def hybrid(api):
    with Harness(**api.settings()) as harness:
        yield harness


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.services)])
def mill(request, tmp_path):
    """The contract suite: a test that takes this runs on both engines."""
    if request.param == "kafka":
        yield Harness(request.getfixturevalue("shared_deployment").mill)
    else:
        with Mill(Settings.alone(data=tmp_path / "data", embedder="none")) as mill:
            yield Harness(mill)
