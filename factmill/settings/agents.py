"""Settings for profiles, coordination and learning."""

from factmill.models.fields import Section


class AgentSettings(Section):
    pass
