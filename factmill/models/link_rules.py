"""What the linking stages look for."""

from factmill.models.fields import Section


class LinkRules(Section):
    def link_shape(self) -> dict[str, object]:
        """Those of these settings that stored state is built on, by name."""
        return {}
