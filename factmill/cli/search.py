"""Commands that search and serve."""

COMMANDS = ()
