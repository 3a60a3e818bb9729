"""From a question and its evidence to text whose every sentence has been checked against what it cites."""
