"""Alertmanager's notifications, which Grafana's follow. Each time that an alert fires is one artifact."""

from factmill.models.intake_rules import Admission
from factmill.processors.vendors.drafts import ArtifactDraft, ArtifactDrafts, draft, just_after, known
from factmill.processors.vendors.part import Missing, PayloadPart

SOURCE = "alertmanager"
_FNV_BASIS = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3


def read(item: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    """Return the drafts in a payload, or None if it is not Alertmanager's. Raises Missing."""
    if item.has("alerts") and item.has_any("receiver", "groupKey", "commonLabels", "status"):
        return [_alert(alert, item["status"].text) for alert in item["alerts"]]
    if item.has("labels", "startsAt"):
        return [_alert(item, None)]
    return None


def _alert(alert: PayloadPart, group_status: str | None) -> ArtifactDraft:
    labels = alert["labels"].pairs
    notes = alert["annotations"].pairs
    began = alert["startsAt"].time
    if not labels:
        raise Missing(f"`{alert['labels'].path}` is missing")
    if not began:
        raise Missing(f"`{alert['startsAt'].path}` is missing")
    fingerprint = alert["fingerprint"].text or _fingerprint(labels)
    status = "firing"
    ended = None
    if (alert["status"].text or group_status) == "resolved":
        status = "resolved"
        # While it fires, endsAt is the year 1 or a guess. Some senders leave it so when it has resolved.
        ended = max(alert["endsAt"].time or began, just_after(began) or began)
    name = labels.pop("alertname", "Alert")
    pairs = [f"{label}={value}" for label, value in labels.items()]
    content = {"title": notes.pop("summary", name), "alert": f"{name} is {status}", "labels": pairs}
    metadata = known(alert=name, status=status, priority=labels.get("severity"), labels=pairs)
    alert_id = f"{fingerprint}-{began:%Y%m%dT%H%M%SZ}"
    url = alert["generatorURL"].text
    return draft(SOURCE, "alert", alert_id, notes | content, metadata, made=began, changed=ended, url=url)


def _fingerprint(labels: dict[str, str]) -> str:
    """Hash the labels as Prometheus does, so that senders with and without the field agree."""
    digest = _FNV_BASIS
    for byte in b"".join(text.encode() + b"\xff" for pair in labels.items() for text in pair):
        digest = (digest ^ byte) * _FNV_PRIME % 2**64
    return f"{digest:016x}"
