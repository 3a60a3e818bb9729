"""The numbers by which sentences are ordered and an answer's relevance is judged.

The weights are log-odds, rounded from logistic fits. docs/answer-quality.md has the method.
"""

# For trackers, research areas, a caller's contexts and the refusal of plain prose. These were fitted to SQuAD, and
# scoring.py has their signals.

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

CONTENDER_MARGIN = 2.5
"""A unit of a document that scores within this of the best is quoted, however few of the question's words it has."""
PREFERENCE_MARGIN = 4
"""Within this of the best score, a document comes before a commit, and a definition before a mention."""

# For documents. `python -m benchmarks.fit_documents` prints all that follows. The signals that order units are in
# scoring.py and document_ranking.py, and the others in document_relevance.py.
DOCUMENT_ORDER_BY_WORDS = {
    "before": 4.85,
    "after": 3.45,
    "passage": 0.63,
    "phrases": 0.59,
    "fits": 0.91,
    "rank": 4.56,
    "bm25": 1.85,
    "passage_cosine": 7.91,
    "heading": 2.06,
    "length": 0.01,
    "hard_to_read": -1.69,
    "record": -2.95,
    "short_item": -1.2,
    "code": -0.79,
    "code_for_steps": 2.11,
    "option_for_steps": 1.52,
    "number_for_value": 2.65,
    "row_for_value": 0.87,
    "default": 3.85,
}
DOCUMENT_ORDER_BY_MEANING = {
    "before": 2.7,
    "after": 2.77,
    "passage": 1.61,
    "phrases": 0.55,
    "fits": 0.8,
    "rank": 2.17,
    "bm25": 0.42,
    "passage_cosine": 3.45,
    "heading": 1.57,
    "length": 0.48,
    "hard_to_read": -1.19,
    "record": -2.44,
    "short_item": -1.08,
    "code": -0.65,
    "code_for_steps": 0.91,
    "option_for_steps": 1.75,
    "number_for_value": 1.72,
    "row_for_value": 1.31,
    "default": 3.04,
    "cosine": 7.9,
}
ANSWERABLE_BY_MEANING = {
    "lacks_a_name": -1.81,
    "missing": -1.97,
    "before": 0.75,
    "amount": 1.55,
    "has_background": 0.94,
    "wants_value": -0.97,
    "cosine": 2.24,
    "meaning_missing": -0.7,
    "meaning_unseen": -7.07,
    "missing_helps": 7.35,
    "bias": -0.35,
}
RIGHT_BY_MEANING = {
    "lacks_a_name": -1.33,
    "missing": -0.24,
    "before": -0.06,
    "unseen": -0.18,
    "lead": 4.32,
    "cosine": 4.42,
    "meaning_missing": -0.51,
    "meaning_unseen": -3.65,
    "bias": -4.73,
}
ANSWERABLE_BY_WORDS = {
    "lacks_a_name": -1.87,
    "missing": -0.12,
    "before": 2.97,
    "amount": 2.38,
    "has_background": 1.18,
    "unseen": -2.56,
    "bias": -2.79,
}
RIGHT_BY_WORDS = {"lacks_a_name": -1.71, "missing": 0.35, "before": 3.32, "unseen": -1.54, "lead": 2.76, "bias": -3.68}

# For threads. `python -m benchmarks.fit_threads` prints all that follows. The signals are in thread_ranking.py and
# thread_quotes.py.
THREAD_ORDER_BY_MEANING = {
    "bm25": 2.67,
    "amount": 5.49,
    "in_opening": 1.75,
    "in_thread": 2.62,
    "of_title": 3.11,
    "phrases": 2.53,
    "name_missing": -2.2,
    "has_asked": 1.06,
    "is_commit": -1.53,
    "other_component": -3.68,
    "cosine": 8.39,
}
THREAD_ORDER_BY_WORDS = {
    "bm25": 3.96,
    "amount": 7.53,
    "in_opening": 1.99,
    "in_thread": 2.71,
    "of_title": 5.81,
    "phrases": 2.71,
    "name_missing": -2.18,
    "has_asked": 1.27,
    "is_commit": -1.58,
    "other_component": -4.1,
}
QUOTE_ORDER = {
    "reason": {
        "plain_statement": 1.84,
        "strong_cue": 3.24,
        "weak_cue": 1.41,
        "after_cue": 1.64,
        "lacks_one": -1.4,
        "procedure": -1.95,
        "on_subject": 1.36,
        "length": 1.02,
        "after_resolution": -1.59,
        "fragment": -1.8,
        "in_comment": 0.11,
        "by_assignee": 1.23,
        "closing_comment": 1.92,
    },
    "workaround": {
        "plain_statement": 2.01,
        "strong_cue": 2.11,
        "weak_cue": 1.78,
        "after_cue": 2.14,
        "lacks_one": -1.33,
        "procedure": -1.47,
        "on_subject": 1.34,
        "length": 1.34,
        "after_resolution": -1.75,
        "fragment": -2.08,
        "in_comment": 1.24,
        "by_assignee": -0.08,
        "closing_comment": 0.0,
    },
}
THREAD_ANSWERABLE_BY_WORDS = {
    "amount": 2.14,
    "in_thread": 4.79,
    "all_in_title": 1.6,
    "of_title": 4.77,
    "lead": 1.85,
    "jargon_missing": -1.29,
    "bias": -5.56,
}
THREAD_RIGHT_BY_WORDS = {
    "amount": 3.4,
    "in_thread": 2.69,
    "all_in_title": 1.44,
    "of_title": 3.64,
    "lead": 4.11,
    "jargon_missing": -1.21,
    "bias": -7.63,
}
THREAD_ANSWERABLE_BY_MEANING = {
    "amount": 1.51,
    "in_thread": 3.79,
    "all_in_title": 1.41,
    "of_title": 2.34,
    "lead": 2.65,
    "jargon_missing": -0.98,
    "cosine": 5.23,
    "bias": -7.47,
}
THREAD_RIGHT_BY_MEANING = {
    "amount": 3.63,
    "in_thread": 1.29,
    "all_in_title": 1.18,
    "of_title": 0.61,
    "lead": 3.93,
    "jargon_missing": -0.84,
    "cosine": 7.06,
    "bias": -9.64,
}
QUOTE_RIGHT = {"lead": 1.29, "strong_cue": 0.82, "plain_statement": 1.23, "bias": 0.66}
