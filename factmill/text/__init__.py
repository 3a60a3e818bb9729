"""Pure functions on text, shared by the stages, the index and the answers."""
