"""How a fact's text is cut."""

from hypothesis import given, settings
from hypothesis import strategies as st

from factmill.text.markup import plain_text
from factmill.text.passages import Cutting, joined, standalone

HEADER = "| Pier | Depth |\n| --- | --- |\n"
PROSE = ["word ", "end. ", "\n", "\n\n", "\f", "\n# Head\n", "长" * 90, "x" * 450]
LINED = [f"\n\n{HEADER}", "| Ness | 4 |\n", "| " + "long row. " * 30 + "|\n", "\n```sh\n", "\n```\n", "run it\n"]


def passages(text, markup="markdown", size=1000):
    return Cutting(size, size // 5).cut("Ferries", text, markup).passages


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PROSE + LINED), max_size=90))
def test_passages_fit_and_hold_every_character_once_beside_their_overlap(pieces):
    text = "Start " + "".join(pieces)

    cut = Cutting(200, 40).cut(text, "", "text").passages

    assert all(len(passage.text) <= 200 and passage.overlap <= 40 for passage in cut)
    own = "".join(passage.text[passage.overlap :] for passage in cut)
    assert "".join(own.split()) == "".join(plain_text(text, "text").split())


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PROSE), max_size=90))
def test_plain_prose_loses_no_character(pieces):
    text = "Start " + "".join(pieces)

    assert "".join(plain_text(text, "text").split()) == "".join(text.split())


def test_a_comment_in_code_is_no_heading():
    text = "# Setup\n" + "Words. " * 30 + "\n```\n# not a heading\n```\nMore."

    assert {passage.section for passage in passages(text)} == {"Setup"}
    assert {passage.section for passage in passages("# a comment\nrun()", "code")} == {None}


def test_a_section_is_the_path_of_its_headings_below_the_title():
    text = "# Ferries\n\nAll of them.\n\n## Ness\n\n### Fares\n\nFour.\n\n### Times\n\nSix.\n\n## Holm\n\nNone."

    assert [passage.section for passage in passages(text)] == ["Ferries", "Ness > Fares", "Ness > Times", "Holm"]


def test_a_passage_is_embedded_with_the_headings_that_it_lacks():
    document = Cutting().cut("Ferries", "## Ness\n\n### Fares\n\nFour.\n\n### Times\n\nSix.", "markdown")

    assert standalone(document.title, document.passages[1], is_first=False) == "Ferries\nNess\n### Times\n\nSix."


def test_each_passage_of_a_table_has_its_header_and_whole_rows():
    rows = [f"| Pier {number}. Far out | {number} |" for number in range(200)]
    text = HEADER + "\n".join(rows)

    cut = passages(text)

    assert len(cut) > 4
    assert [row for passage in cut for row in passage.text.split(HEADER)[1].split("\n")] == rows
    assert joined(cut) == f"Ferries\n\n{text}"


def test_the_rows_after_a_very_long_one_have_their_header_again():
    cut = passages(HEADER + "| Ness | " + "Deep water. " * 200 + "|\n| Holm | 7 |")

    assert cut[-1].text == HEADER + "| Holm | 7 |"


def test_each_passage_of_long_code_is_code():
    text = "```sh\n" + "".join(f"# step {number}\nrun {number}\n" for number in range(300)) + "```"

    cut = passages(text)

    assert all(passage.text.startswith("```sh\n") for passage in cut[1:])
    assert joined(cut) == f"Ferries\n\n{text}"


def test_a_title_is_not_markup():
    assert Cutting().cut("1. <b>Fares</b> are *wrong*", "Since May.", "markdown").title == "1. <b>Fares</b> are *wrong*"
