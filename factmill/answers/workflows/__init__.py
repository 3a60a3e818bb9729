"""Workflows: YAML definitions, compiled to plans, whose independent nodes run at once."""
