"""Commands that back up and restore."""

COMMANDS = ()
