"""The dedup stage turns the artifacts that say the same into one fact."""
