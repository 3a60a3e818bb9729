"""The Model Context Protocol: five tools, on standard input and output or over HTTP."""
