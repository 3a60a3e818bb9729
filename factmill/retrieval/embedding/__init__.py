"""The models that turn text into vectors, and the reranker."""
