import pytest


@pytest.fixture
def ends():
    """A harness's links of one type, as (from, to) or (from, label, to), without the sources."""

    def ends(mill, type):
        found = []
        for link in mill.relationships(type):
            start, end = (
                link.from_.partition(":")[2],
                link.to if type == "entity_mentions" else link.to.partition(":")[2],
            )
            found.append((start, link.label, end) if link.label else (start, end))
        return sorted(found)

    return ends
