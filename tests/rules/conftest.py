import pytest

from tests.rules.store import Store
from tests.support import Deployment


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.services)])
def store(request, tmp_path):
    """A store of the test's own on each engine, since a change of rules concerns all of its scopes."""
    if request.param == "embedded":
        with Store({"data": str(tmp_path / "data"), "embedder": "none"}) as store:
            yield store
        return
    with Deployment(request.getfixturevalue("broker").address, tmp_path) as deployment:
        deployment.start_worker()
        with Store(deployment.settings, deployment) as store:
            yield store
