"""A fact's vectors, as the `vectors` topic carries them."""

from pydantic import Field

from factmill.models.fields import Frozen


class Embedding(Frozen):
    model: str
    dimensions: int
    data: str = Field(description="Base64 of little-endian float32: one unit vector for each passage, in order.")


class Vectors(Frozen):
    scope: str
    fact_id: str
    embeddings: list[Embedding] = Field(description="One for each model.")
