"""The embedded engine: every stage in this process, with one SQLite transaction per batch."""
