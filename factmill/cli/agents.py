"""Commands that serve AI agents and manage learned ranking."""

COMMANDS = ()
