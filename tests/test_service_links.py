"""Kubernetes sets variables for each Service, and a Service may be named like a section of the settings."""

from pathlib import Path

import pytest

from factmill import Settings, UsageError

LINKS = {
    "SERVICE_HOST": "127.0.0.1",
    "SERVICE_PORT": "9100",
    "SERVICE_PORT_HTTP_METRICS": "9100",
    "PORT": "tcp://127.0.0.1:9100",
    "PORT_9100_TCP": "tcp://127.0.0.1:9100",
    "PORT_9100_TCP_PROTO": "tcp",
    "PORT_9100_TCP_PORT": "9100",
    "PORT_9100_TCP_ADDR": "127.0.0.1",
    "PORT_53_UDP": "udp://[::1]:53",
}


@pytest.mark.parametrize("service", ["METRICS", "SERVER", "KAFKA", "CACHE_REDIS", "CONFIDENCE"])
def test_a_services_variables_are_passed_over(monkeypatch, service):
    Path("factmill.toml").write_text("[metrics]\nport = 9200\n")
    monkeypatch.setenv("FACTMILL_METRICS_HOST", "localhost")
    without_links = Settings()
    for name, value in LINKS.items():
        monkeypatch.setenv(f"FACTMILL_{service}_{name}", value)

    assert Settings() == without_links
    assert (without_links.metrics.host, without_links.metrics.port) == ("localhost", 9200)


@pytest.mark.parametrize(("name", "value"), [("METRICS_PORT", "tcp"), ("METRICS_PROT", "9100")])
def test_a_mistake_in_a_variable_is_still_refused(monkeypatch, name, value):
    monkeypatch.setenv(f"FACTMILL_{name}", value)

    with pytest.raises(UsageError, match="bad setting metrics"):
        Settings()
