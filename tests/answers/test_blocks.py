import pytest

from factmill.answers.writing.block_parser import parse_blocks
from factmill.answers.writing.blocks import Block, write_blocks


@pytest.mark.parametrize(
    "text",
    [
        "## Title\n\nA paragraph.\n\n- one\n  - nested\n7) seven",
        "## What is issue #",
        "12.",
        "- # no heading\n- | no table |\n- 1. no list",
        "> no quotation\n\n<div>no HTML</div>\n\n[1]: no-link-definition\n\n---",
        "| a table | without |\n| a | header |",
        "````python\n```\n\n\t# no heading\x00\n- no item\n````",
    ],
)
def test_text_is_written_as_it_was_read(text):
    assert write_blocks(parse_blocks(text)) == text


def test_wrapped_and_indented_lines_are_prose():
    assert parse_blocks("    One\nline.\n\n* An\n  item.") == [
        Block("paragraph", "One line."),
        Block("item", "An item.", "-"),
    ]


def test_items_and_tables_need_no_blank_line_before_them():
    assert parse_blocks("Steps:\n3. Three\n• Dot\n• Dot\n| a |\nEnd") == [
        Block("paragraph", "Steps:"),
        Block("item", "Three", "3."),
        Block("item", "Dot", "-"),
        Block("item", "Dot", "-"),
        Block("table", "| a |"),
        Block("paragraph", "End"),
    ]


def test_a_fence_carries_no_unchecked_words():
    assert parse_blocks("```the pool is on Mars [1]\ncode\n```") == [Block("code", "code")]
