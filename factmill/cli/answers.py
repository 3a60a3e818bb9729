"""Commands that answer questions."""

COMMANDS = ()
