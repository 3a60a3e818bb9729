"""What the linking stages look for."""

from pydantic import Field

from factmill.models.fields import Section


class Links(Section):
    enabled: bool = Field(
        True, description="Find entities and links. Turned on later, linking catches up with what was ingested."
    )


class LinkRules(Section):
    links: Links = Links()

    def link_shape(self) -> dict[str, object]:
        """Those of these settings that stored state is built on, by name."""
        return {}
