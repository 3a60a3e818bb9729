"""The Compose file, the alerts, the dashboards and their docs agree with each other and with the code."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from factmill import Settings
from factmill.telemetry import metrics
from factmill.telemetry.instruments import CollectedMetric
from ops.grafana import generate
from ops.local_stack import COMPOSE, read_services
from tests.ops.dashboards import metric_queries
from tests.support import ROOT

VARIABLES = {"STACK_TOKEN": "0123456789abcdef"}
ALERTS = ROOT / "ops/prometheus/alerts.yml"
SERVICES = read_services(VARIABLES)


def metric_names():
    kept = {each.name for each in vars(metrics).values() if isinstance(each, CollectedMetric)}
    counted = {each.name + "_total" * (each.type == "counter") for each in metrics.REGISTRY.collect()}
    return {name for name in kept | counted if name.startswith("factmill_")}


def test_compose_reads_its_file_as_the_local_stack_does(prometheus):
    command = ["docker-compose", "--file", COMPOSE, "config"]
    shown = subprocess.run(command, env={"PATH": os.environ["PATH"], **VARIABLES}, capture_output=True, check=True)
    # Since version 2, Compose spells `1m` as `1m0s`.
    services = yaml.safe_load(re.sub(rb"(?<=\dm)0s\b", b"", shown.stdout))["services"]

    assert services.keys() == SERVICES.keys()
    for name, service in services.items():
        for part in ("command", "entrypoint", "environment", "healthcheck", "deploy", "restart"):
            assert service.get(part) == SERVICES[name].get(part)


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_pinned_restarted_checked_and_on_loopback(name):
    service = SERVICES[name]

    # A whole version of PostgreSQL has two parts.
    is_pinned = re.search(r":v?\d+\.\d+\.\d+|^postgres:\d+\.\d+", service["image"])
    assert is_pinned or service["image"] == SERVICES["worker"]["image"]
    assert service["restart"] == "unless-stopped"
    assert "healthcheck" in service or name == "demo"
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


@pytest.mark.parametrize("name", ["worker", "node", "sink"])
def test_every_variable_is_a_setting(name, monkeypatch):
    """An unknown variable would be passed over in silence."""
    for variable, value in SERVICES[name]["environment"].items():
        if variable == "PGPASSWORD":  # The PostgreSQL driver reads this one.
            continue
        monkeypatch.setenv(variable, value)
        setting = variable.removeprefix("FACTMILL_").lower()
        section, _, entry = setting.partition("_")
        assert setting in Settings.model_fields or entry in Settings.model_fields[section].annotation.model_fields
    monkeypatch.delenv("FACTMILL_CONFIG")
    assert Settings().metrics.port == 9464


@pytest.mark.parametrize("name", ["worker", "node", "sink"])
def test_a_service_reads_the_mounted_settings_and_is_probed_for_readiness(name):
    service = SERVICES[name]
    mounted = {target: source for source, target, *_ in (volume.split(":") for volume in service["volumes"])}

    assert Settings(config=ROOT / mounted[service["environment"]["FACTMILL_CONFIG"]]).log.format == "json"
    assert "/readyz" in service["healthcheck"]["test"][-1]


def test_one_service_builds_the_image_and_the_others_never_pull_it():
    [builder] = [service for service in SERVICES.values() if "build" in service]
    others = [SERVICES[name] for name in ("node", "sink", "demo")]

    assert {(service["image"], service["pull_policy"]) for service in others} == {(builder["image"], "never")}


def test_the_image_installs_every_dependency_before_it_copies_the_source():
    before, _, after = (ROOT / "ops/Dockerfile").read_text().partition("COPY factmill factmill")
    extras = re.search(r"list_dependencies\.py ([a-z ]+) > dependencies\.txt", before)[1].split()
    command = [sys.executable, "ops/list_dependencies.py", *extras]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert set(listed) >= {*project["dependencies"], *project["optional-dependencies"]["sink"]}
    assert "--requirement dependencies.txt" in before
    assert re.findall(r"pip install (.*)", after) == ["--no-cache-dir --no-deps ."]


def test_the_image_is_not_root_and_has_what_it_copies():
    dockerfile = (ROOT / "ops/Dockerfile").read_text()
    copied = {path for paths in re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.M) for path in paths.split()}

    assert re.search(r"^USER [1-9]\d*$", dockerfile, re.M)
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / path).exists() for path in copied)


def test_the_alerts_pass_their_tests(prometheus):
    subprocess.run(["promtool", "check", "config", ALERTS.with_name("prometheus.yml")], check=True)
    subprocess.run(["promtool", "test", "rules", *ALERTS.parent.glob("*.test.yml")], check=True)


def test_every_alert_has_a_test_and_a_runbook_entry():
    alerts = re.findall(r"alert: (\w+)", ALERTS.read_text())

    assert re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), re.M) == alerts
    assert re.findall(r"runbook\.md#(\w+)", ALERTS.read_text()) == [alert.lower() for alert in alerts]
    assert re.findall(r"- alertname: (\w+)", ALERTS.with_name("alerts.test.yml").read_text()) == alerts


def test_every_aggregation_in_a_rule_keeps_the_deployment():
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    expressions = "\n".join(rule["expr"] for rule in group["rules"])
    groupings = re.findall(r"\b(?:sum|max|min|avg|count|group)\b ?(by \(\w+|\()", expressions)

    assert set(groupings) == {"by (deployment"}


def test_the_runbook_names_only_panels_that_exist():
    named = re.findall(r"\*\*(.+?)\*\*", (ROOT / "docs/runbook.md").read_text())

    assert named
    assert set(named) <= metric_queries().keys()


def test_alerts_name_only_real_metrics_and_the_docs_name_them_all():
    def named(text):
        return {name.removesuffix("_bucket") for name in re.findall(r"factmill_\w+", text)}

    assert named(ALERTS.read_text()) <= metric_names()
    assert named((ROOT / "docs/metrics.md").read_text()) == metric_names()


@pytest.mark.parametrize("name", generate.DASHBOARDS)
def test_the_dashboards_are_current(name):
    assert json.loads((generate.FOLDER / f"{name}.json").read_text()) == json.loads(generate.render(name)), "make docs"
