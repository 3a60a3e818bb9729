"""`Mill`, and the services behind it. Start at mill.py; services.py builds the rest."""
