"""The query node's saved index, and how it follows the topics.

catalog.db        facts, passages, supporters, links and vectors, with a journal of what changed
keywords/         a tantivy index for each scope, so that one tenant's words do not shift another's scores
graphs/           an HNSW graph for each large scope and model
query-vectors.db  the vectors that queries have computed for facts that had none

Any number of processes may open one index. Whichever holds its lock writes it, and all of them read the journal.
"""
