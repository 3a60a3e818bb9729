"""Files, repositories and other systems, turned into artifacts."""
