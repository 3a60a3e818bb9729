"""Finds the excerpts that answer a question, and returns them as a brief."""
