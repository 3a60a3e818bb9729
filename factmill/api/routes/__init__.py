"""The routes, a module for each subject. Each module has a `router`, which api/app.py lists.

A route asks for `ReadAccess`, `WriteAccess` or `AdminAccess` (api/access.py). One that asks for `OpenMill` is open to
anyone who can reach the port, and has to authenticate its callers itself.
"""
