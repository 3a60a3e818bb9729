"""The manual's commands, run as they are written. Those of `make`, Docker and promtool have tests of their own."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest

from factmill import Mill, Settings
from tests.fakes.github import GitHubSite
from tests.fakes.jira import JiraServer
from tests.fakes.trackers import TOKEN, Trackers
from tests.sources import payloads
from tests.support import ROOT, exports, sample
from tests.topic_admin import TopicAdmin

pytestmark = pytest.mark.slow

_NEXT = "-- next block --"


def text_of(page):
    """With one change: a free port, since something else may have 8080."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        return (ROOT / f"docs/{page}.md").read_text().replace("8080", str(free.getsockname()[1]))


def blocks(text):
    """Each block of commands, with the lines that the page shows it printing."""
    found = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.DOTALL)
    return [(commands, shown.splitlines()) for commands, shown in found]


def run(commands, env=None):
    """In one shell that stops at the first failure. Returns what each block printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "no_proxy": "localhost"} | (env or {})
    script, log = f"echo '{_NEXT}'\n".join(commands) + "wait\n", Path("shell.log")
    with log.open("wb") as out:
        shell = subprocess.Popen(["bash", "-ec", script], env=env, stdout=out, stderr=out, process_group=0)
    try:
        assert shell.wait(280) == 0, log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return log.read_text().split(_NEXT)


def test_the_tutorial_prints_what_it_says():
    page = blocks(text_of("tutorial"))

    printed = run([commands for commands, _ in page])

    assert sum(len(shown) for _, shown in page) > 10
    for (commands, shown), output in zip(page, printed, strict=True):
        assert [line for line in shown if line not in output] == [], f"{commands}\n{output}"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("search", "Checkout times out"),
        ("links", "Fixed by"),
        ("answers", "Erased 2 turns"),
        ("reports", "release_notes@"),
        ("search-quality", "nDCG@10"),
        ("contexts", "code_analyzer"),
        ("compound", "Plan: hierarchical"),
        ("learning", "Model: none"),
        ("rules", "Applied 1 change"),
    ],
)
def test_a_page_s_commands_work_on_the_sample(page, expected):
    shutil.copytree(ROOT / "factmill/sample", "factmill/sample")
    Path("FOLDER").mkdir()
    Path("FOLDER/artifacts.jsonl").write_bytes(b"\n".join(sample("week.jsonl")))
    Path("FOLDER/queries.jsonl").write_text('{"id": "q1", "text": "checkout times out"}')
    Path("FOLDER/qrels.tsv").write_text("q1\tPAY-12\t1")
    with Mill(Settings.alone(embedder="none")) as mill:
        mill.ingest(sample("week.jsonl"))

    assert expected in "".join(run([commands for commands, _ in blocks(text_of(page))]))


def test_the_http_page_s_requests_are_answered():
    serve, requests = (commands for commands, _ in blocks(text_of("http")))
    ready = f"curl -s --retry 60 --retry-delay 1 --retry-connrefused localhost:{serve.split()[-1]}/readyz\n"

    _, printed = run([f"{serve.strip()} &\n{ready}", requests + "kill $!\n"])

    assert '"accepted":1' in printed
    assert printed.count('"content":"Checkout times out"') == 2


def test_the_cache_is_flushed_and_a_watch_is_followed_and_removed():
    [(flush, _)] = blocks(text_of("cache"))
    [(watch, _)] = blocks(text_of("watches"))
    # What a reader does: wait for the first answer, and press Ctrl-C.
    interrupted = "--follow >followed &\nuntil grep 'found nothing' followed; do sleep 0.1; done; kill -INT $!; wait $!"

    printed = "".join(run(["set -m\n" + flush, watch.replace("--follow", interrupted)]))

    assert "Flushed the cache of every scope" in printed
    assert "Removed blockers" in printed


def test_the_sync_page_reads_every_tracker():
    text = text_of("sync")
    [settings] = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    Path("factmill.toml").write_text(textwrap.dedent(settings))
    with Trackers() as trackers, GitHubSite() as github, JiraServer(is_cloud=True) as jira:
        trackers.issues[1], trackers.youtrack["PAY-1"] = payloads.gitlab_issue(1), payloads.youtrack_issue(1)
        for name in ("acme/pay", "ada/tools"):
            github.add(name).add_issue(1, 1)
        jira.add_project("PAY")
        jira.add_issue("PAY-1", 1)
        env = {}
        for service, site in {"GITHUB": github, "GITLAB": trackers, "JIRA": jira, "YOUTRACK": trackers}.items():
            env |= {f"FACTMILL_{service}_URL": site.url, f"FACTMILL_{service}_TOKEN": TOKEN}
        others = "factmill sync gitlab\nfactmill sync youtrack\nfactmill export provenance\n"

        _, printed = run([*(commands for commands, _ in blocks(text)), others], env)

    for ref in ("github:acme/pay#1", "github:ada/tools#1", "gitlab:acme/pay#1", "jira:PAY-1", "youtrack:PAY-1"):
        assert f'"ref":"{ref}"' in printed


def test_the_backup_page_leaves_four_equal_stores(deployment):
    back_up, restore, move, rebuild = (commands for commands, _ in blocks(text_of("backup")))
    deployment.start_worker()
    with Mill(Settings.alone(embedder="none")) as original:
        original.ingest([*sample("week.jsonl"), *sample("later.jsonl")])

        run([back_up, restore])
        run([move, rebuild], deployment.env)

        assert exports(deployment.mill) == exports(original)
        for folder in ("restored", "rebuilt"):
            with Mill(Settings.alone(data=folder, embedder="none")) as copy:
                assert exports(copy) == exports(original)


def test_the_inputs_page_goes_from_a_topic_to_facts(deployment):
    text = text_of("inputs").replace("support.tickets", f"{deployment.prefix}tickets")
    [record] = re.findall(r"```json\n(.*?)```", text, re.DOTALL)
    [settings] = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    Path("factmill.toml").write_text(settings)
    admin = TopicAdmin(deployment)
    admin.create("tickets", 1)
    admin.send("tickets", {"key": "T-1", "value": record})
    page = blocks(text)

    printed = run([commands for commands, _ in page], deployment.env)

    for (commands, shown), output in zip(page, printed, strict=True):
        assert shown
        assert [line for line in shown if line not in output] == [], f"{commands}\n{output}"
