"""Turns a question and its evidence into text whose every sentence is checked against what it cites.

Start at answerer.py.
"""
