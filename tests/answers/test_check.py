from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factmill.answers.writing import markdown
from factmill.answers.writing.block_parser import parse_blocks
from factmill.answers.writing.citation_check import check
from factmill.text.sentences import split_sentences
from tests.answers.measures import corruptions, is_accepted, passages_of
from tests.support import read_json_lines

[SOURCE] = passages_of(
    [
        "Grace raised the pool size from 16 to 64 on Tuesday. The change fixes PAY-12 and does not affect refunds. "
        "Linus reviewed the gateway. He found 1,200 idle connections. Retries are enabled for the billing service."
    ]
)


@pytest.mark.parametrize(
    "sentence",
    [
        "Grace raised the pool size from 16 to 64 on Tuesday.",
        "On Tuesday, the pool size was raised to 64 by Grace.",
        "According to the source, the change fixed PAY-12.",
        "The change doesn't affect refunds.",
        "Linus found 1200 idle connections.",
        "Grace raised the pool size to 64, which fixes PAY-12.",
    ],
)
def test_passes_what_the_source_says(sentence):
    assert check(sentence, [SOURCE]).holds


@pytest.mark.parametrize(
    ("sentence", "reason"),
    [
        ("Grace raised the pool size from 16 to 46 on Tuesday.", "number"),
        ("Grace raised the pool size from 64 to 16 on Tuesday.", "number"),
        ("The change fixes PAY-13 and does not affect refunds.", "number"),
        ("Linus raised the pool size from 16 to 64 on Tuesday.", "name"),
        ("Grace raised the pool size from 16 to 64 on Monday.", "name"),
        ("The change affects refunds.", "negation"),
        ("The change does not fix PAY-12.", "negation"),
        ("Retries are never enabled for the billing service.", "negation"),
        ("The pool was enlarged after attackers flooded it.", "unsupported"),
    ],
)
def test_rejects_what_it_does_not(sentence, reason):
    assert check(sentence, [SOURCE]).reason == reason


def test_rejects_an_opposite():
    assert not check("Grace lowered the pool size from 16 to 64 on Tuesday.", [SOURCE]).holds


@pytest.mark.slow
def test_rejects_corrupted_sentences_and_passes_true_ones(data):
    artifacts = read_json_lines(data / "qa/squad2/artifacts.jsonl")[1::2]
    right, tried = Counter(), Counter()
    for kind, sentence, offered in corruptions(passages_of(a["content"]["description"] for a in artifacts)):
        tried[kind] += 1
        right[kind] += is_accepted(sentence, offered) == kind.startswith("true")

    assert len(tried) == 8 and right["true"] == tried["true"]
    assert {kind for kind in tried if right[kind] < 0.95 * tried[kind]} == set()


def test_a_marker_after_a_closing_quote_is_checked():
    quoted = passages_of(['Ada said "the pool is full."'])

    assert [is_accepted(f'Ada said "the pool is full." [{n}]', quoted) for n in (1, 9)] == [True, False]


def test_markers_stay_with_their_sentence():
    text = 'Dr. Ada said "no." [1] It is v4.2, e.g. Linux [2]. Done. [3][4] 好。对'

    assert split_sentences(text) == [
        'Dr. Ada said "no." [1]',
        "It is v4.2, e.g. Linux [2].",
        "Done. [3][4]",
        "好。",
        "对",
    ]


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*"[]()<>`\\*_!#-|&a2 ,", "[2]", "<b", "](x)", "```", "1. "])).map("".join))
def test_escaped_text_is_one_paragraph_with_only_our_marker(text):
    [block] = parse_blocks(markdown.cited(markdown.escape(f"{text}x"), [1]))

    assert (block.kind, markdown.markers(block.text)) == ("paragraph", [1])
