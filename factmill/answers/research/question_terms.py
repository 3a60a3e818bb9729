"""Weighs the words of a question by how rare they are in the evidence."""

import re

from factmill.answers.evidence.protocol import Evidence
from factmill.answers.research.scoring import QuestionTerms
from factmill.text.words import words

_LIGHT_WEIGHT = 0.4
_UNSEEN_WORD = "qqqqqqqq"
"""No source has this word, so its rarity is the highest there is."""
_ASKING = re.compile(
    r"^\W*(please )?(can you |could you )?(summari[sz]e|explain|describe|tell me|show me|give me|list|find)\b"
    r"|\b(what do we know|is anything known|what is known|an? (summary|overview) of|(what|which) (kind|type|sort)s? of"
    r"|(?<=what )year|(?<=how )(long|often|large|big|far|old)|(?<=what )happens"
    r"|the name (of|for|given)|an example of|another (name|word|term) for"
    r"|(called|named|known as)(?=\W*$))\b",
    re.IGNORECASE,
)


def weigh_question(
    question: str, evidence: Evidence, without: frozenset[str] = frozenset(), light: frozenset[str] = frozenset()
) -> QuestionTerms:
    """Weigh a question's terms. The stems in `without` are left out, and those in `light` count for less."""
    said = [word for word in words(_ASKING.sub(" ", question)) if word.is_content and word.stem not in without]
    max_rarity, *rarities = evidence.rarity([_UNSEEN_WORD, *(word.text for word in said)])
    weights = {}
    for word, rarity in zip(said, rarities, strict=True):
        weights[word.stem] = rarity * _LIGHT_WEIGHT if word.stem in light else rarity
    total = sum(weights.values())
    shares = {term: weight / total for term, weight in weights.items()}
    names = frozenset(word.stem for word in said if word.is_capitalized and word.start > 0)
    return QuestionTerms(question, shares, names, amount=total / max_rarity)
