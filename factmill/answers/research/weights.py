"""The numbers by which sentences are ordered and an answer's relevance is judged.

The weights are log-odds, rounded from a logistic fit to public questions. docs/answers.md has the method, and
`ScoredSentence.signals` has the signals that they weigh.
"""

ORDER = {"own": 1, "before": 4.3, "after": 1, "passage": 1, "phrases": 1.4, "fits": 1.8, "first": 0.4, "rank": 4}
"""What each signal adds to a sentence's score."""
ORDER_BM25 = 1.7
ORDER_COSINE = 10

RELEVANCE_BY_WORDS = {"before": 8.2, "passage": 1.8, "phrases": 0, "names_missing": -4.3, "amount": 3.75, "bias": -8.55}
"""What each signal of the best sentence adds to the odds that it bears on the question, when it has no vector."""
RELEVANCE_WITH_COSINE = {"before": 4.4, "passage": 1.6, "phrases": 2, "names_missing": -4, "amount": 1.6, "bias": -9.55}
RELEVANCE_COSINE = 13.3
SOFTNESS = 1.5
"""The odds are divided by this before they become a relevance."""

HARD_TO_READ = 4
"""What a sentence loses if it would not read well in an answer."""
SECOND_HAND = 3
"""What a commit loses beside issues. It often repeats its issue's title, and the issue also tells how things stand."""
