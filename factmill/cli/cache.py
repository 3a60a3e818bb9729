"""Commands that manage the cache and watches."""

COMMANDS = ()
