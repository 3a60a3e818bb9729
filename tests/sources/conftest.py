import pytest


@pytest.fixture
def ingest(embedded, tmp_path):
    """Write a file and ingest it."""

    def write_and_ingest(name, data, **hints):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return embedded.mill.ingest_paths(tmp_path / name, **hints)

    return write_and_ingest
