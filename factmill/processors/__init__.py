"""The pure stages: records and a view of state go in, records and state changes come out.

Nothing here does I/O, reads a clock or knows which engine runs it.
"""
