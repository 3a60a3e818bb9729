def search(harness, query="", **options):
    return harness.mill.search(query, scope=harness.scope, **options)


def ids(harness, query="", **options):
    """The artifacts that a search cites, in order."""
    return [hit.provenance.artifact_id for hit in search(harness, query, **options).results]


def note(name, text, **fields):
    return {"id": name, "source": "notes", "content": text} | fields
