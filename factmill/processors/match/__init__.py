"""match: facts that say the same, or the opposite, in nearly the same words."""
