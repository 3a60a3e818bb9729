"""Watches: questions that are answered again whenever their evidence changes.

service.py adds and removes them. runner.py keeps them answered: on each node a monitor finds the watches that are
stale and sends a check for each, and one node's evaluator answers it. registry.py holds what both of them read.
"""
