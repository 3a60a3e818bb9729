"""Packs the best passages of a search into a token budget, by a profile."""
