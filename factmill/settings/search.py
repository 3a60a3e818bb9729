"""Settings for the index, ranking and the server."""

from pydantic import Field

from factmill.models.fields import Section


class SearchSettings(Section):
    embedder: str = Field("Xenova/all-MiniLM-L6-v2", description="The embedding model. `none` turns vectors off.")
