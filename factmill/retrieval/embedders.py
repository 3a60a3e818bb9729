"""The embedding models that the settings name."""

from factmill.processors.embed import Embedder
from factmill.settings import Settings


def load_embedders(settings: Settings) -> list[Embedder]:
    """Cheap: a model is fetched and loaded on first use."""
    return []
