"""The application object, and the jobs that it does over an engine."""
