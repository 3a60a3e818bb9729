"""A Mill opens only what a call needs, and can be closed at any time."""

import subprocess
import sys
import threading
from pathlib import Path

from factmill import Mill
from factmill.application.jobs import JobThreads, mcp_jobs
from factmill.application.mill import services_of
from factmill.testing import issue
from tests.support import until


def test_an_embedded_ingest_loads_neither_kafka_nor_the_index():
    script = """
import sys
from factmill import Mill
with Mill(data="data", embedder="none") as mill:
    mill.ingest([{"id": "a", "source": "wiki", "content": "Gateway uses mTLS"}])
print(*sorted({"aiokafka", "faust", "fastapi", "jinja2", "redis", "tantivy"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""


def test_a_search_that_comes_while_the_mill_closes_opens_it_again(monkeypatch):
    with Mill(data="data", embedder="none") as mill:
        mill.ingest([issue("A-1", "Gateway uses mTLS")])
        mill.search("gateway")
        searcher = services_of(mill).searcher
        close = searcher.close
        monkeypatch.setattr(searcher, "close", lambda: (mill.search("gateway"), close()))

        mill.close()
        mill.ingest([issue("A-2", "The gateway is in Oslo")])

        assert len(mill.search("gateway").results) == 2


def test_watches_are_listed_and_removed_though_the_templates_are_gone():
    with Mill(data="data", embedder="none") as mill:
        watch = mill.add_watch("Is the disk full?")

    with Mill(data="data", embedder="none", answers={"templates": "gone"}) as mill:
        assert [listed.id for listed in mill.watches()] == [watch.id]
        assert mill.remove_watch(watch.id)


def test_feedback_has_the_candidates_of_a_search_that_took_its_date_as_words(embedded):
    embedded.send(issue("A-1", "The outage in March 2020", timestamp="2026-01-01"))
    services = services_of(embedded.mill)

    [candidate] = services.search.candidates(services.requests.build("outage in March 2020"))

    assert candidate.ref == "youtrack:A-1"


def test_followed_folders_are_read_in_order_and_after_one_is_replaced(embedded):
    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def contents():
        return [fact.content for fact in embedded.facts()]

    write("a/docs/one.md", "First")
    write("b/docs/two.md", "Of the same name")
    is_read = threading.Event()
    paths = [Path("a/docs"), Path("b/docs")]
    jobs = JobThreads(mcp_jobs(services_of(embedded.mill), paths, False, is_read), threading.Event())
    try:
        assert is_read.wait(60)
        assert contents() == ["First"]

        write("new/one.md", "Second")
        Path("b/docs/two.md").unlink()
        Path("a/docs").rename("old")
        Path("new").rename("a/docs")
        until(lambda: contents() == ["Second"])

        write("a/docs/one.md", "Third edit")
        until(lambda: contents() == ["Third edit"])
    finally:
        jobs.close(60)
