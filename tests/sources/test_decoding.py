"""Text reads the same however it was saved, and bytes that do not decode are refused with their place."""

import pytest

from factmill.errors import UsageError
from factmill.sources.chunks import CHUNK
from factmill.sources.decoding import as_utf8, decode_file
from tests.sources.reading import read_file

TEXT = "Café\nit’s “done”, for 5 €\n"


def recoded(*chunks, encoding=None):
    return b"".join(as_utf8(iter(chunks), "f", encoding)).decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, ending):
    assert decode_file(TEXT.replace("\n", ending).encode(encoding), "f") == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late_and_at_the_end_of_a_chunk(encoding):
    data = TEXT.encode(encoding)
    assert recoded(b"plain\n" * 1000, data[:4], data[4:]) == "plain\n" * 1000 + TEXT


def test_a_long_chunk_may_end_inside_a_character():
    text = "支払いがタイムアウトします\n" * 20_000
    data = text.encode("cp932")
    cut = data.index(b"\n", CHUNK) + 2
    assert recoded(data[:cut], data[cut:]) == text


@pytest.mark.parametrize(
    ("saved", "named"), [("utf-8-sig", "cp1251"), ("utf-16", "cp1251"), ("utf-16-le", "utf-16"), ("mac-roman",) * 2]
)
def test_only_a_byte_order_mark_overrules_the_named_encoding(saved, named):
    assert recoded(TEXT.encode(saved), encoding=named) == TEXT


@pytest.mark.parametrize(("encoding", "named"), [("utf-8", None), ("cp1252", "cp1252")])
def test_a_row_that_does_not_decode_is_refused_alone(encoding, named):
    data = "key,title\nA-1,Café\nA-2,?\nA-3,Größe\n".encode(encoding).replace(b"?", b"\x81")
    first, refused, last = read_file("t.csv", data, encoding=named)

    assert (first["content"]["title"], last["content"]["title"]) == ("Café", "Größe")
    assert refused[:2] == (3, "invalid_utf8")


def test_half_an_emoji_in_utf16_costs_only_its_row():
    data = "key,title\nA-1,One\nA-2,\ud83d\nA-3,Three\n".encode("utf-16", "surrogatepass")
    first, refused, last = read_file("t.csv", data)

    assert (first["id"], refused[:2], last["id"]) == ("A-1", (3, "invalid_utf8"), "A-3")


def test_a_document_with_a_damaged_byte_is_kept_with_a_warning(caplog):
    [document] = read_file("a.md", TEXT.encode() + b"\xff\n")

    assert document["content"]["description"] == TEXT + "\ufffd"
    assert "a.md' has bytes that are not text, first in line 3." in caplog.text


def test_a_file_of_settings_that_does_not_decode_is_refused_with_its_line():
    with pytest.raises(UsageError, match=r"words\.txt:3: "):
        decode_file(TEXT.encode() + b"\xff\n", "words.txt")
