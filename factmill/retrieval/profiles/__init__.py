"""Profiles: a token window, a way of cutting, preferences and ranking weights, for one kind of job."""
