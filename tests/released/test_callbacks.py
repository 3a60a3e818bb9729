"""What a release passed to a caller's own function is still there. The surface snapshot cannot see those objects."""

from factmill.testing import issue

CANDIDATE = "head shown passage_terms scores score places cosines duplicates via ref refs terms time"
FACT_HEAD = "number headline title passages record parent_title"
REQUEST = "text scope limit search ranking filters cursor context scorers rerank profile user relevant now"


def missing(given, names):
    return [name for name in names.split() if not hasattr(given, name)]


def test_a_scorer_gets_the_released_candidate_and_request(embedded):
    embedded.send(issue("A-1", "Leak in pool"))
    calls = []

    def scorer(candidate, request):
        calls.append((candidate, request))
        return 1

    embedded.mill.search("leak", scorers={"mine": scorer})

    candidate, request = calls[0]
    assert missing(candidate, CANDIDATE) == []
    assert missing(candidate.head, FACT_HEAD) == []
    assert missing(request, REQUEST) == []
    assert candidate.head.title == "Leak in pool"
    assert candidate.places == [0]
