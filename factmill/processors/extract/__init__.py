"""extract: what one artifact names and claims, read from that artifact alone."""
