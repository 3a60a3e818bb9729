"""Watches: questions that are answered again whenever their evidence changes."""
