from contextlib import ExitStack

import pytest

from factmill import Mill, Settings
from factmill.application.mill import services_of
from tests.cache.rig import Redis


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture
def start(tmp_path):
    """Starts nodes on one embedded store. Those with different names have an index and a disk tier each."""
    with ExitStack() as nodes:

        def start(name="a", **settings):
            own = {"scopes": ["default", "other", f"only-{name}"]}
            given = {"data": tmp_path / "data", "embedder": "none", "index": own, "watch": {"debounce": 0.05}}
            cache = {"l3_cost_ms": 0, "l3_confidence": 0, "redis_timeout": 5} | settings.pop("cache", {})
            mill = nodes.enter_context(Mill(Settings.alone(**given | settings, cache=cache)))
            services_of(mill).tiers  # noqa: B018
            return mill

        yield start


@pytest.fixture
def node(start):
    return start()
