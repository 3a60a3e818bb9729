"""Queries about one artifact or entity: its view, its likely duplicates and its conflicts."""
