"""Users' text stays text, in Markdown and on a terminal."""

import json
import logging
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from factmill.answers.writing.markdown import escape, to_plain
from factmill.cli.output import log_to_stderr
from factmill.testing import issue
from tests.support import factmill, json_lines

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
STEERING = "\x9b31m\x7f"
MARKDOWN = MarkdownIt()
PIECES = ["<", "<", ">", "@b.example>", "1", "a", "+", "_", "*", "`", "\\", " ", ".", "[", "]", "(x)", "http:", "&"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
@example("<1a@b.example>")
@example("<+a@b.example>")
@example("<1`a`@b.example>")
def test_escaped_text_has_no_link_and_no_html(text):
    [line] = MARKDOWN.parseInline(escape(text))

    assert {token.type for token in line.children} <= {"text", "code_inline"}


def test_an_answer_quotes_a_mail_address_as_text(embedded):
    embedded.send(issue("A-1", "Invoices bounce", "Invoices bounce from <1a@b.example> every night."))

    answer = embedded.mill.ask("Where do invoices bounce from?", format="markdown").answer

    assert "<1a@b.example>" in to_plain(answer)
    assert "<a " not in MARKDOWN.render(answer)


def test_json_and_graphml_keep_control_characters_only_as_escapes():
    Path("in.jsonl").write_bytes(json_lines([issue(f"odd{STEERING}", f"Ledger {STEERING} by @ada")]))
    factmill("ingest", "in.jsonl")

    exported = factmill("export", "facts").stdout
    found = factmill("search", "ledger", "--json").stdout
    graph = factmill("export", "relationships", "--format", "graphml").stdout

    assert not CONTROL.search(exported + found + graph)
    assert STEERING in json.loads(exported)["content"]
    assert STEERING in json.loads(found)["results"][0]["content"]
    assert STEERING in "".join(ElementTree.fromstring(graph).itertext())


@pytest.fixture
def own_log(monkeypatch):
    """The commands replace the root logger's handlers and set levels, which other tests must not inherit."""
    monkeypatch.setattr(logging.root, "handlers", [])
    loggers = [logging.getLogger(name) for name in ("", "factmill", "aiokafka", "asyncio")]
    levels = [logger.level for logger in loggers]
    yield
    for logger, level in zip(loggers, levels, strict=True):
        logger.setLevel(level)


def test_the_log_has_no_control_characters(own_log, capsys):
    log_to_stderr()
    logging.getLogger("factmill").warning("Skipped %s", STEERING)

    assert capsys.readouterr().err == "Skipped \ufffd31m\ufffd\n"
