"""Settings for files, webhooks and vendors' APIs."""

from factmill.models.fields import Section


class SourceSettings(Section):
    pass
