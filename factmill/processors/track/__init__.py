"""The track stage keeps the current version of each artifact."""
