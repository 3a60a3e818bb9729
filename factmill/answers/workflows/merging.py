"""Edits drafts that were written side by side, so that they read as one text."""

from collections.abc import Sequence

from factmill.answers.research.brief import Brief
from factmill.answers.workflows.routing import SubQuestion
from factmill.answers.writing.blocks import Block
from factmill.answers.writing.draft import ConflictKey, Draft, conflict_key
from factmill.answers.writing.markdown import escape, without_markers
from factmill.models.plans import PlanPart

_GAP_NOTES = {
    "refused": "No source answers this part.",
    "timed_out": "This part was not finished by the deadline.",
    "skipped": "This part depends on one that was not finished.",
    "failed": "This part failed.",
}


def merge_parts(drafts: Sequence[Draft], parts: Sequence[SubQuestion], results: Sequence[PlanPart]) -> None:
    """Put each part of a compound question under its query. A conflict that two parts meet is settled once."""
    settled: set[ConflictKey] = set()
    for draft, part, result in zip(drafts, parts, results, strict=True):
        if result.status == "answered":
            blocks = _as_subsection(_without_settled_conflicts(draft.blocks, settled))
        else:
            blocks = [Block("paragraph", escape(_gap_note(draft.briefs[0], result)))]
        draft.blocks = [Block("heading", escape(part.query), "##"), *blocks]

    first_answered = next((draft for draft in drafts if draft.statements), None)
    if first_answered:
        # As for a research area, a part without an answer lowers the confidence of the whole.
        gaps = [Brief(result.query) for result in results if result.status != "answered"]
        first_answered.briefs = [*first_answered.briefs, *gaps]


def drop_repeats(drafts: Sequence[Draft]) -> None:
    """Remove the paragraphs in which a report's section introduces a source or settles a conflict once more.

    List items are never removed, so listings stay whole.
    """
    earlier_text = ""
    settled: set[ConflictKey] = set()
    for draft in drafts:
        unsettled = _without_settled_conflicts(draft.blocks, settled)
        kept = [block for block in unsettled if not _repeats_excerpt(block, earlier_text)]
        settled.update(conflict_key(block.conflict) for block in draft.blocks if block.conflict)
        earlier_text += " ".join(without_markers(block.text) for block in draft.blocks)
        is_emptied = len(kept) < len(draft.blocks) and all(block.kind == "heading" for block in kept)
        if is_emptied:
            kept = [*kept[:1], Block("paragraph", "The sources say nothing more on this.")]
        draft.blocks = kept


def _without_settled_conflicts(blocks: Sequence[Block], settled: set[ConflictKey]) -> list[Block]:
    """Drop each paragraph on a conflict that is in `settled`, and add the conflicts of the others to it."""
    kept = []
    for block in blocks:
        if block.kind == "paragraph" and block.conflict:
            key = conflict_key(block.conflict)
            if key in settled:
                continue
            settled.add(key)
        kept.append(block)
    return kept


def _repeats_excerpt(block: Block, earlier_text: str) -> bool:
    """Return whether an earlier text has both the source that a paragraph names and the words that it quotes."""
    if block.kind != "paragraph" or not block.attribution:
        return False
    quoted = without_markers(block.text.removeprefix(block.attribution.label))
    return block.attribution.name in earlier_text and quoted in earlier_text


def _as_subsection(blocks: list[Block]) -> list[Block]:
    """A part's own headings go under its query, which takes the place of the first."""
    if blocks and blocks[0].kind == "heading":
        blocks = blocks[1:]
    return [block._replace(mark="###") if block.kind == "heading" else block for block in blocks]


def _gap_note(brief: Brief, result: PlanPart) -> str:
    is_empty_listing = brief.total == 0
    if is_empty_listing and brief.intro:
        return brief.intro
    return _GAP_NOTES[result.status]
