"""Ranking that learns: feedback becomes judgments, judgments train a ranker, and every node follows the rankers."""
