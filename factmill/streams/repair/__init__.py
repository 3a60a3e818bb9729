"""Repair, as both engines do it: copy what the store holds, derive everything again, and write the differences."""
