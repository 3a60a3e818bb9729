"""Query analysis, indexes, fusion, ranking and assembly."""
