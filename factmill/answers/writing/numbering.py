"""Puts drafts under one numbering, in which markers count up in reading order."""

from collections.abc import Hashable, Sequence

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.question.task import Task
from factmill.answers.writing import markdown
from factmill.answers.writing.blocks import Block, simplified, without_empty_sections, write_blocks
from factmill.answers.writing.draft import Draft, Statement


class NumberedText:
    """Some drafts, one after another, under one numbering. A marker that the check never saw is removed."""

    def __init__(self, task: Task, drafts: Sequence[Draft]) -> None:
        self._options = task.options
        self.cited: dict[Hashable, SourcePassage] = {}
        """One passage for each citation, in the order of their numbers."""
        blocks = []
        for draft in drafts:
            blocks += self._renumber(draft)
        if not task.citations:
            blocks = [block.without_markers() for block in blocks]
        self.blocks = without_empty_sections(blocks)
        self.statements = self._cited_statements(drafts)

    def number(self, passage: SourcePassage) -> int | None:
        """Return the number of a passage's citation, or None if the text does not cite it."""
        key = _citation_key(passage)
        if key not in self.cited:
            return None
        return list(self.cited).index(key) + 1

    def numbers(self, statement: Statement) -> list[int]:
        """Return the numbers of the citations that bear out a statement."""
        numbers = dict.fromkeys(self.number(passage) for passage in statement.passages)
        return [number for number in numbers if number]

    def written(self, *after: Block) -> str:
        """Return the text in the task's format, followed by any further blocks."""
        options = self._options
        blocks = simplified(
            [*self.blocks, *after],
            headings=options.headings is not False,
            lists=options.lists,
            code_blocks=options.code_blocks,
        )
        return write_blocks(blocks, plain=options.format != "markdown")

    def _renumber(self, draft: Draft) -> list[Block]:
        checked = draft.checked_passages
        passages = dict(enumerate(draft.passages, 1))

        def new_number(old: int) -> int | None:
            passage = passages.get(old)
            if passage is None or passage not in checked:
                return None
            self.cited.setdefault(_citation_key(passage), passage)
            return self.number(passage)

        blocks = []
        for block in draft.blocks:
            if block.kind == "code":
                blocks.append(block)
            else:
                blocks.append(block._replace(text=markdown.renumber(block.text, new_number)))
        return blocks

    def _cited_statements(self, drafts: Sequence[Draft]) -> list[Statement]:
        """Return each statement once, unless the template has left out its passage."""
        statements = {}
        for draft in drafts:
            for statement in draft.statements:
                key = _citation_key(statement.passages[0])
                if key in self.cited:
                    statements[statement.text, key] = statement
        return list(statements.values())


def _citation_key(passage: SourcePassage) -> Hashable:
    """Stretches of one section of one artifact share a citation. Each of a caller's contexts has its own."""
    if passage.fact_id:
        return passage.ref, passage.page, passage.section
    return passage
