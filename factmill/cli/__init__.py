"""The commands. They import the application inside their bodies, so that `--help` is quick."""
