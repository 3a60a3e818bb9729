"""Reads a question: its options, its conditions and its parts."""
