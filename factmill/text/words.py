"""Words as an answer sees them: what they stem to, and whether they are numbers, names or negations."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from factmill.text.stems import snowball

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W_{_CJK}]"
_WORD = re.compile(
    rf"[A-Z][A-Z0-9]+-\d+(?!{_LETTER})|\d+(?:[.,]\d+)+|{_LETTER}+(?:['’]{_LETTER}+)?|[{_CJK}]",
)
_HUMP = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")
_CLAUSE_END = re.compile(r"[,;:()—]|[.!?]\s")

PRONOUN = re.compile(r"\b(he|she|it|they|his|her|its|their|this|these)\b", re.IGNORECASE)
NEGATIONS = frozenset(
    """not no never none nor neither cannot without nobody nothing unable
    nicht kein keine keinen nie ohne pas jamais sans nunca não не нет без 不 没 未 无""".split()  # noqa: SIM905
)
FUNCTION_WORDS = frozenset(
    """a about above according across additionally after again against all along also although am among an and another
    any anything are around as at be because been before being below between both but by can could did do does doing
    done down during each either else even ever few for from further furthermore had has have having he her here hers
    him his how however i if in indeed instead into is it its itself just like many may me meanwhile might more
    moreover most much must my now of off on once only onto or other others our out over overall own per please quite
    rather same shall she should since so some something still such than that the their theirs them themselves then
    there therefore these they this those though through thus to too toward towards under until up upon us very via was
    we well were what whatever when where whereas whether which while who whom whose why will with within would yes yet
    you your
    der die das den dem ein eine ist sind war und von zu mit für im wie wer wann warum welche wo wurde
    le la les un une des du de est sont et en que qui quoi quel quelle pourquoi comment quand
    el los las es y por qué cuál cómo cuándo quién para con del
    и в на с по что как кто когда почему какой какая это 的 了 是 吗 什 么 为 在""".split()  # noqa: SIM905
)
_NUMBER_WORDS = {
    word: str(value)
    for value, word in enumerate("zero one two three four five six seven eight nine ten eleven twelve".split())  # noqa: SIM905
} | {"twenty": "20", "thirty": "30", "forty": "40", "fifty": "50", "hundred": "100", "thousand": "1000"}
_MAGNITUDES = frozenset({"million", "billion", "trillion"})
# The stemmer knows nothing of irregular verbs, and a question is in another tense than its answer: "did it begin".
_VERB_FORMS = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
choose chose chosen, come came, die died dying death, draw drew drawn, drive drove driven, fall fell fallen,
fight fought, find found, freeze froze frozen, get got, give gave given, go went gone, grow grew grown,
hang hung, hide hid hidden, hold held, keep kept, know knew known, lead led, leave left, lose lost loss,
make made, mean meant, meet met, pay paid, rise rose risen, run ran, say said, see saw seen, sell sold,
send sent, show shown, speak spoke spoken, spend spent, take took taken, teach taught, tell told,
think thought, throw threw thrown, win won, write wrote written, fail failure failures"""
_IRREGULAR = {form: forms[0] for forms in map(str.split, _VERB_FORMS.split(",")) for form in forms[1:]}


class Word(NamedTuple):
    text: str
    stem: str
    start: int
    clause: int
    """Rises at each comma, bracket and the like."""

    @property
    def is_negation(self) -> bool:
        return self.stem == "not"

    @property
    def is_content(self) -> bool:
        return self.stem not in FUNCTION_WORDS and not self.is_negation

    @property
    def is_exact(self) -> bool:
        """A number, a version, a key or a hash, for which nothing else will do."""
        return self.stem in _MAGNITUDES or (not self.stem.isalpha() and any(map(str.isdigit, self.stem)))

    @property
    def is_capitalized(self) -> bool:
        return self.is_content and not self.text.islower() and self.text.lower() != self.text


def words(text: str) -> list[Word]:
    found, clause, end = [], 0, 0
    for match in _WORD.finditer(text):
        start = match.start()
        clause += start - end > 1 and bool(_CLAUSE_END.search(text, end, start))
        found.append(Word(match[0], stem(match[0]), start, clause))
        end = match.end()
    return found


def terms(text: str) -> list[str]:
    """The stems that carry meaning. An identifier such as `RetryBudget` also gives its parts."""
    return [term for word in _WORD.findall(text) for term in _terms_of(word)]


@lru_cache(maxsize=2**16)
def _terms_of(word: str) -> tuple[str, ...]:
    parts = _HUMP.findall(word) if word.isascii() and word.isalpha() else []
    stems = map(stem, [word, *parts] if len(parts) > 1 and min(map(len, parts)) > 1 else [word])
    return tuple(term for term in stems if term not in FUNCTION_WORDS and term != "not")


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    folded = word.casefold().replace("’", "'")
    if folded in NEGATIONS or folded.endswith("n't"):
        return "not"
    folded = folded.partition("'")[0] if folded.endswith(("'s", "'re", "'ve", "'ll", "'d", "'m")) else folded
    if folded in FUNCTION_WORDS:
        return "u.s" if word == "US" else folded
    if folded[0].isdigit():
        return folded.replace(",", "") if _THOUSANDS.fullmatch(folded) else folded
    if not folded.isascii():
        folded = "".join(c for c in unicodedata.normalize("NFKD", folded) if not unicodedata.combining(c))
    return _NUMBER_WORDS.get(folded) or snowball(_IRREGULAR.get(folded, folded))


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """The share of the first that the second has too."""
    return len(first & second) / len(first) if first else 1.0
