"""The saved index: sharing it, resuming it, and surviving a kill."""

import time
from types import SimpleNamespace

import pytest

from factmill import Mill, Settings, UsageError
from factmill.application.mill import services_of
from factmill.processors.topics import FACTS
from factmill.retrieval.index.keywords import KeywordWriter
from factmill.retrieval.index.records import CatalogWriter
from factmill.testing import deleted
from tests.marks import KAFKA_IS_LONG
from tests.search.reading import note
from tests.serving import serve_command
from tests.stores import age_store
from tests.support import factmill, index_of, json_lines, published, until


@pytest.fixture
def settings(tmp_path):
    return Settings.alone(data=tmp_path / "data", embedder="none")


def found(mill, query, **options):
    return sorted(hit.provenance.artifact_id for hit in mill.search(query, **options).results)


def test_two_mills_share_an_index_and_either_may_leave(settings):
    with Mill(settings) as second:
        with Mill(settings) as first:
            first.ingest([note("a", "disk a")])
            assert found(first, "disk") == found(second, "disk") == ["a"]
            second.ingest([note("b", "disk b")])
            assert found(second, "disk") == ["a", "b"]
        second.ingest([deleted("notes", "a")])
        assert found(second, "disk") == ["b"]


def test_a_node_resumes_from_its_saved_index(settings, monkeypatch):
    with Mill(settings) as mill:
        mill.ingest([note("a", "disk a")])
        mill.search("disk")
    written = []
    write_fact = CatalogWriter._write_fact

    def noted_write(writer, scope, fact_id, value, old):
        written.append(value)
        write_fact(writer, scope, fact_id, value, old)

    monkeypatch.setattr(CatalogWriter, "_write_fact", noted_write)

    with Mill(settings) as mill:
        mill.ingest([note("b", "disk b")])
        assert found(mill, "disk") == ["a", "b"]

    assert [b"disk b" in value for value in written] == [True]


def test_an_index_older_than_the_deletions_is_built_again(settings, caplog):
    with Mill(settings) as mill:
        mill.ingest([note("a", "disk a"), note("b", "disk b")])
        mill.search("disk")
    with Mill(settings) as mill:
        mill.ingest([deleted("notes", "a")])
        age_store(settings.data, days=8)
        mill.ingest([note("c", "disk c")])
        assert all(record.value for record in published(mill, FACTS))

        assert found(mill, "disk") == ["b", "c"]
    assert "no longer has every deletion" in caplog.text


@pytest.mark.slow
def test_a_failed_write_is_reported_and_made_up_for(settings, monkeypatch):
    def full(writer):
        raise ValueError("No space left on device")

    with Mill(settings) as mill, Mill(settings) as sender:
        mill.ingest([note("a", "disk a")])
        mill.search("disk")
        with monkeypatch.context() as patch:
            patch.setattr(KeywordWriter, "commit", full)
            sender.ingest([note("b", "disk b")])
            until(lambda: "index" in mill.search("disk").degraded)

        until(lambda: found(mill, "disk") == ["a", "b"] and "index" not in mill.search("disk").degraded)


def test_a_damaged_index_is_built_again(settings):
    for damaged in ("catalog.db", "keywords/*/meta.json", None):
        with Mill(settings) as mill:
            mill.ingest([note("a", "disk a")])
            assert found(mill, "disk") == ["a"]
        if damaged:
            [file] = settings.data.glob(f"index/*/{damaged}")
            file.write_bytes(b"\xff" * 5000)


def test_the_index_in_use_stays_though_the_disks_clock_is_far_behind(settings, monkeypatch):
    monkeypatch.setattr("factmill.retrieval.index.folder.time", SimpleNamespace(time=lambda: time.time() + 10**7))

    with Mill(settings) as mill:
        mill.ingest([note("a", "disk a")])
        assert found(mill, "disk") == ["a"]


def test_a_node_may_serve_only_some_scopes(settings):
    with Mill(Settings.alone(data=settings.data, embedder="none", index={"scopes": ["a"]})) as mill:
        mill.ingest([note("1", "disk", scope="a"), note("2", "disk", scope="b")])

        assert found(mill, "disk", scope="a") == ["1"]
        assert index_of(mill, "a")._rows("SELECT DISTINCT scope FROM facts") == [("a",)]
        with pytest.raises(UsageError, match="does not index 'b'"):
            mill.search("disk", scope="b")


def test_a_listener_hears_of_a_change_once_it_is_searchable(embedded):
    mill = embedded.mill
    heard = []
    services_of(mill).wait_for_index()
    services_of(mill).follower.listen(
        lambda changes, positions: heard.append(({c.kind for c in changes}, found(mill, "disk")))
    )

    embedded.send(note("a", "disk"))

    assert {"fact", "provenance"} <= {kind for kinds, _ in heard for kind in kinds}
    assert all(results == ["a"] for kinds, results in heard if "fact" in kinds)


@pytest.mark.slow
def test_the_commands_work_beside_a_server_which_embeds(api):
    env = {"FACTMILL_EMBEDDER": "api:words", "FACTMILL_EMBEDDING_URL": api.url}
    with serve_command(env) as (server, http):
        http.post("/v1/artifacts", json=note("a", "red automobile"))
        until(lambda: http.post("/v1/search", json={"query": "car"}).json()["results"])
        factmill("ingest", "-", stdin=json_lines([note("b", "red \x1b[2J bicycle")]))

        printed = factmill("search", "red", "bicycle", env=env).stdout
        assert printed.startswith("1. notes:b") and "notes:a" in printed and "\x1b" not in printed
        assert "red automobile" in factmill("context", "car", "--max-tokens", 50, env=env).stdout
        server.terminate()
        assert server.wait() == 0


@pytest.mark.slow
def test_any_other_address_needs_tokens():
    assert "server.tokens" in factmill("serve", "--host", "0.0.0.0", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("mill", KAFKA_IS_LONG, indirect=True)
def test_a_killed_node_catches_up_by_itself(mill, tmp_path):
    settings = mill.mill.settings
    env = {"FACTMILL_DATA": str(tmp_path / "data")}
    if settings.broker:
        env |= {"FACTMILL_BROKER": settings.broker, "FACTMILL_TOPIC_PREFIX": settings.topic_prefix}
        env |= {"FACTMILL_KAFKA_PARTITIONS": str(settings.kafka.partitions)}

    for turn in range(3):
        with serve_command(env) as (server, http):
            mill.send(*[note(n, f"disk {n} turn{turn}") for n in range(900)], deleted("notes", turn))
            body = {"query": f"turn{turn}", "scope": mill.scope}
            if turn:
                until(lambda: http.post("/v1/search", json=body).json()["results"])  # noqa: B023
            mill.mill.ingest([note(n, f"torn {n}") for n in range(500, 900)], scope=mill.scope)
            server.kill()
    mill.send()

    with Mill(settings.model_copy(update={"data": tmp_path / "data"})) as node:
        assert found(node, "disk", limit=1000, scope=mill.scope) == sorted(str(n) for n in range(500) if n != 2)
        assert len(found(node, "torn", limit=1000, scope=mill.scope)) == 400
        assert found(node, "turn0 turn1", scope=mill.scope) == []
