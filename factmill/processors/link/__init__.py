"""link: everything that is known about one entity, and the links that follow from it."""
