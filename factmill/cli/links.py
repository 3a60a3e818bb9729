"""Commands that follow links."""

COMMANDS = ()
