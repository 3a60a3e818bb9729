"""The normalize stage decodes and validates input, and masks its secrets."""
