"""Turns briefs into a draft, checks its citations, and renders it as an answer."""
