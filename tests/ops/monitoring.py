"""Setting a local stack up for a test, and asking its Prometheus."""

import re
import shutil

import httpx
import yaml
from confluent_kafka.admin import AdminClient, NewTopic

from tests.ops.dashboards import metric_queries
from tests.support import ROOT

INPUT_TOPIC = "support.tickets"

_SECONDS = {"m": 60, "h": 3600}


def project_with_input(folder):
    """Copy the files that Compose mounts, and add an input to the settings as a user would."""
    for name in ("prometheus", "postgres"):
        shutil.copytree(ROOT / "ops" / name, folder / "ops" / name)
    settings = (ROOT / "ops/factmill.toml").read_text()
    (folder / "ops/factmill.toml").write_text(f'{settings}\n[[inputs]]\nname = "support"\ntopics = ["{INPUT_TOPIC}"]\n')
    return folder


def create_input_topic(stack):
    admin = AdminClient({"bootstrap.servers": stack.broker.address})
    admin.create_topics([NewTopic(INPUT_TOPIC, 1)])[INPUT_TOPIC].result()


def speed_up_alerts(project, factor, scrape_seconds):
    """Divide every duration in the rules. A threshold in seconds is written there as `N * 60`."""

    def shortened(duration):
        return f"{int(duration[1]) * _SECONDS[duration[2]] * 1000 // factor}ms"

    rules = project / "ops/prometheus/alerts.yml"
    text = re.sub(r"\b(\d+)([mh])\b", shortened, rules.read_text())
    rules.write_text(re.sub(r"\* 60\b", f"* 60 / {factor}", text))
    file = project / "ops/prometheus/prometheus.yml"
    config = yaml.safe_load(file.read_text())
    config["global"] = {"scrape_interval": f"{scrape_seconds}s", "evaluation_interval": "500ms"}
    file.write_text(yaml.safe_dump(config))


class Prometheus:
    def __init__(self, stack, rate_interval):
        self._client = httpx.Client(base_url=stack.url("prometheus"), timeout=60, trust_env=False)
        self._rate_interval = rate_interval
        self._panels = metric_queries()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._client.close()

    def series(self, query, deployment="factmill"):
        """Each result's labels and value."""
        query = query.replace("$__rate_interval", self._rate_interval).replace("$deployment", deployment)
        reply = self._client.get("/api/v1/query", params={"query": query}).raise_for_status()
        return [(each["metric"], float(each["value"][1])) for each in reply.json()["data"]["result"]]

    def panel(self, title):
        """What a panel with one query shows now, by the values of each line's labels."""
        [query] = self._panels[title]
        return {" ".join(labels.values()): value for labels, value in self.series(query)}

    def alerts(self):
        """Those that are pending or firing."""
        return self._client.get("/api/v1/alerts").raise_for_status().json()["data"]["alerts"]
