"""Searches every byte of a folder for a text, as someone who was handed the disk would.

Whatever a feature stores in the data folder must be readable here, so that the tests of `erase` cover it.
"""

import base64
import gzip
import io
import json
import lzma
import re
import subprocess
import zipfile

import tantivy

from factmill.text.terms import terms_of

_SEGMENT_FILE = re.compile(r"[0-9a-f]{32}\.")


def files_with(folder, needle):
    """The paths, relative to a folder, of the files that hold some bytes, or a word in any letter case.

    Choose a word that looks random. RocksDB's compression leaves such a word as it is where a block first has it.
    """
    found = {path for path in folder.rglob("*") if path.is_file() and _holds(_read(path), needle)}
    if isinstance(needle, str):
        found |= {meta.parent for meta in folder.glob("**/keywords/*/meta.json") if _may_index(meta.parent, needle)}
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _read(path):
    """Another process reads the file, since closing it here would drop the locks that SQLite holds on it."""
    return subprocess.run(["cat", path], capture_output=True, check=False).stdout


def _holds(data, needle):
    plain = needle.encode() if isinstance(needle, str) else needle
    if plain.lower() in data.lower() or any(form in data for form in _in_base64(plain)):
        return True
    return any(_holds(member, needle) for member in _decompressed(data))


def _in_base64(needle):
    """The ways to encode the bytes, without the ends that depend on their neighbours."""
    for skipped in range(3):
        rest = needle[skipped:]
        whole_groups = rest[: len(rest) // 3 * 3]
        yield base64.b64encode(whole_groups)
        yield base64.urlsafe_b64encode(whole_groups)


def _decompressed(data):
    if data.startswith(b"\x1f\x8b\x08"):
        yield gzip.decompress(data)
    elif data.startswith(b"\xfd7zXZ"):
        yield lzma.decompress(data)
    elif data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.read, archive.namelist())


def _may_index(folder, word):
    """A term dictionary is compressed, so tantivy is asked. It counts deleted documents too.

    It cannot read a segment that is no longer part of the index, so any such segment counts as a find.
    """
    segments = json.loads((folder / "meta.json").read_text())["segments"]
    current = {segment["segment_id"].replace("-", "") for segment in segments}
    if {file.name[:32] for file in folder.iterdir() if _SEGMENT_FILE.match(file.name)} - current:
        return True
    searcher = tantivy.Index.open(str(folder)).searcher()
    return any(searcher.doc_freq(field, term) for field in ("text", "title", "parent") for term in terms_of(word))
