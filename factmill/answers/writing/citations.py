"""An answer's citations, with their quotes, and its Sources list."""

from collections.abc import Sequence

from factmill.answers.evidence.labels import short_id, time_of
from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.writing.blocks import Block
from factmill.answers.writing.markdown import escape
from factmill.answers.writing.numbering import NumberedText
from factmill.models.answers import AnswerOptions, Citation

_SENTENCE_GAPS = (" ", "\n", "\r\n", "\n\n", "\r\n\r\n", "  ")


def citations_of(text: NumberedText) -> list[Citation]:
    """Return a citation for each number in the text, with all that is quoted under it."""
    quotes_by_number: dict[int | None, list[str]] = {}
    for statement in text.statements:
        for passage, quote in statement.quotes:
            quotes = quotes_by_number.setdefault(text.number(passage), [])
            if quote not in quotes:
                quotes.append(quote)
    return [
        _citation(number, passage, _join_adjacent(quotes_by_number[number], passage))
        for number, passage in enumerate(text.cited.values(), 1)
    ]


def sources_list(citations: Sequence[Citation], options: AnswerOptions, text: NumberedText) -> list[Block]:
    """Return the Sources list. Its title is a heading only in a text that has others."""
    items = []
    for citation in citations:
        description = describe_source(citation, options)
        if description:
            items.append(Block("item", f"[{citation.n}] {description}", "-"))
    if not items:
        return []
    if any(block.kind == "heading" for block in text.blocks):
        return [Block("heading", "Sources", "##"), *items]
    return [Block("paragraph", "Sources:"), *items]


def describe_source(citation: Citation, options: AnswerOptions) -> str:
    """Return a citation's line in the Sources list, as Markdown, with the parts that the options ask for."""
    parts = []
    if options.cite_source and citation.artifact_id:
        parts.append(f"{citation.source}:{short_id(citation.artifact_id)}")
    elif options.cite_source and citation.source:
        parts.append(citation.source)
    if options.cite_page and citation.page is not None:
        parts.append(f"page {citation.page}")
    if options.cite_section and citation.section:
        parts.append(f"section “{citation.section}”")
    if options.cite_source and citation.url:
        parts.append(citation.url)
    return escape(", ".join(parts))


def _citation(number: int, passage: SourcePassage, quotes: list[str]) -> Citation:
    return Citation(
        n=number,
        fact_id=passage.fact_id,
        ref=passage.ref,
        artifact_id=passage.artifact_id,
        source=passage.source,
        url=passage.url,
        page=passage.page,
        section=passage.section,
        quote=quotes[0],
        quotes=quotes,
        title=passage.title or passage.about or None,
        status=passage.status,
        time=time_of(passage),
    )


def _join_adjacent(quotes: list[str], passage: SourcePassage) -> list[str]:
    """Make one quote of sentences that follow each other in the source."""
    joined = quotes[:1]
    for quote in quotes[1:]:
        stretch = _as_one_stretch(joined[-1], quote, passage)
        if stretch:
            joined[-1] = stretch
        else:
            joined.append(quote)
    return joined


def _as_one_stretch(first: str, second: str, passage: SourcePassage) -> str | None:
    for gap in _SENTENCE_GAPS:
        stretch = first + gap + second
        if any(stretch in original for original in passage.originals):
            return stretch
    return None
