"""Settings for metrics, traces and logs."""

from factmill.models.fields import Section


class TelemetrySettings(Section):
    pass
