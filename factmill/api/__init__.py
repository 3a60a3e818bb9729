"""The HTTP API. Thin: each route calls the application object."""
