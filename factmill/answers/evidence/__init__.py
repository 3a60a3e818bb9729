"""The one interface through which an answer reads facts, and its implementations."""
