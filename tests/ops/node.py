from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from factmill import Mill, Settings
from tests.serving import client_of
from tests.support import until


@contextmanager
def serving(**settings):
    with Mill(Settings.alone(data="data", embedder="none", **settings)) as mill, client_of(mill) as client:
        until(client.app.state.ready.is_set)
        client.mill = mill
        yield client


def samples(text):
    """Values by name and then the labels' values, such as `samples(text)["factmill_links", "references"]`."""
    return {
        (sample.name, *sample.labels.values()) if sample.labels else sample.name: sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
