"""The commands, run as a user runs them."""

import json
import subprocess
from pathlib import Path

import pytest

from factmill import Mill, Settings, UsageError
from factmill.testing import commit, issue
from tests.support import COMMAND, factmill, json_lines


def exported(*arguments):
    return [json.loads(line) for line in factmill("export", *arguments).stdout.splitlines()]


@pytest.mark.slow
def test_ingest_status_delete_and_export():
    Path("in.jsonl").write_bytes(
        json_lines([commit("a1", "Disk full")]) + b"{oops\n" + json_lines([issue("A-1", "Up")])
    )

    done = factmill("ingest", "in.jsonl", "--json", status=3)

    report = json.loads(done.stdout)
    assert (report["read"], report["accepted"], report["rejected"]) == (3, 2, 1)
    assert done.stderr.startswith("in.jsonl:2: not JSON")
    assert "facts: 2   dead letters: 1" in factmill("status").stdout

    factmill("delete", "GitLab:a1")

    assert [fact["content"] for fact in exported("facts")] == ["Up"]
    assert [artifact.get("deleted") for artifact in exported("artifacts")] == [True, None]


@pytest.mark.slow
def test_a_dead_letter_is_replayed_once_its_cause_is_gone():
    deep = commit("a1", "Deep", metadata={"a": {"b": {"c": 1}}})
    factmill("--set", "limits.depth=3", "ingest", "-", "--scope", "b", stdin=json_lines([deep, {"id": 2}]), status=3)

    assert "1 sent in again, 1 still refused" in factmill("replay", "--all-scopes", status=3).stdout

    assert [fact["scope"] for fact in exported("facts", "--all-scopes")] == ["b"]
    factmill("replay", "--scope", "b", "--discard")
    assert exported("dead-letters", "--all-scopes") == []


@pytest.mark.slow
def test_follow_streams_the_present_and_then_each_change(mill):
    mill.send(commit("a1", "First"))
    settings = mill.mill.settings
    flags = ["--data", settings.data, "--scope", mill.scope, "--set", f"topic_prefix={settings.topic_prefix}"]
    flags += ["--broker", settings.broker] if settings.broker else []
    with subprocess.Popen([*COMMAND, "export", "facts", "--follow", *flags], stdout=subprocess.PIPE) as follower:
        try:
            first = json.loads(follower.stdout.readline())
            mill.send(commit("a1", "Elsewhere", scope=mill.scope + "-b"), commit("a1", "Second"))
            changes = [json.loads(follower.stdout.readline()) for _ in range(2)]
        finally:
            follower.kill()

    assert {"id": first["id"], "scope": mill.scope, "withdrawn": True} in changes
    assert {change.get("content") for change in changes} == {"Second", None}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["ingest", "missing.jsonl"], "missing.jsonl: no such file"),
        (["export", "fact"], "choose from artifacts, facts"),
        (["delete", "PAY-12"], "'PAY-12' is not a ref"),
        (["status", "--set", "dedup.compare=title"], "bad setting dedup.compare: should be 'full' or 'headline'"),
        (["worker"], "FACTMILL_BROKER"),
    ],
)
def test_wrong_usage_is_one_line(arguments, complaint):
    [line] = factmill(*arguments, status=2).stderr.splitlines()

    assert complaint in line


def test_arguments_beat_variables_which_beat_the_file(monkeypatch):
    Path("factmill.toml").write_text('scope = "file"\ndata = "file"\ntopic_prefix = "file"\n[dedup]\nkeep_case = true')
    monkeypatch.setenv("FACTMILL_SCOPE", "variable")
    monkeypatch.setenv("FACTMILL_TOPIC_PREFIX", "variable")
    monkeypatch.setenv("FACTMILL_DEDUP_COMPARE", "headline")

    settings = Mill(scope="argument").settings

    assert (settings.scope, settings.topic_prefix, settings.data) == ("argument", "variable", Path("file"))
    assert (settings.dedup.compare, settings.dedup.keep_case) == ("headline", True)
    assert Settings.alone().scope == "default"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("scop = 'a'", "scop: is not known"),
        ("[kafka]\npartitions = 0", "kafka.partitions: should be greater"),
        ("broker = 'kafka://host'", "broker: 'kafka://host' is not host:port"),
        ("scope = ", r"factmill\.toml: Invalid value"),
    ],
)
def test_a_bad_setting_is_named(text, complaint):
    Path("factmill.toml").write_text(text)

    with pytest.raises(UsageError, match=complaint):
        Settings()
