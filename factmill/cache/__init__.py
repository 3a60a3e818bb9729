"""The cache of searches, contexts and answers.

A result carries a footprint of what it read, and the positions at which it did. It is served only after the changes
that this node has applied since those positions have been checked against the footprint. So nothing rests on a
message that says "invalidate" reaching anyone: deleting an entry only frees room and erases withdrawn text.

recording.py takes a footprint, freshness.py judges whether it is stale, and tiers.py looks results up and stores them.
"""
