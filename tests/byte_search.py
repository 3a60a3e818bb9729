"""Searches every byte of a folder for a text, as someone who was handed the disk would.

Whatever a feature stores in the data folder must be readable here, so that the tests of `erase` cover it.
"""

import base64
import gzip
import io
import json
import lzma
import os
import re
import sqlite3
import subprocess
import tempfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import cramjam
import tantivy

from factmill.text.terms import terms_of
from tests import rocksdb_blocks

_SEGMENT_FILE = re.compile(r"[0-9a-f]{32}\.")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def files_with(folder, *needles):
    """The paths, relative to a folder, of the files that hold any of some bytes or words, in any letter case."""
    encoded = [needle.encode() if isinstance(needle, str) else needle for needle in needles]
    found = {path for path in _files_in(folder) if _holds(_read(path), encoded)}
    databases = [path for path in _files_in(folder) if path.suffix == ".db"]
    found |= {path for path in databases if any(_holds(blob, encoded) for blob in _compressed_blobs(path))}
    for word in (needle for needle in needles if isinstance(needle, str)):
        found |= {meta.parent for meta in folder.glob("index/*/keywords/*/meta.json") if _may_index(meta.parent, word)}
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _files_in(folder):
    """A running process may remove a file or a folder meanwhile."""
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _read(path):
    if ".db" in path.name:
        # Closing a database's file in this process would drop the locks that SQLite holds on it.
        return subprocess.run(["cat", path], capture_output=True, check=False).stdout
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _compressed_blobs(database):
    """A long value is spread over several pages, so these are read through SQLite, from a copy."""
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in ("", "-wal"):
            Path(scratch, f"copy.db{suffix}").write_bytes(_read(Path(f"{database}{suffix}")))
        with closing(sqlite3.connect(Path(scratch, "copy.db"))) as db:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE name IN ('blocks', 'texts')").fetchall():
                yield from (blob for (blob,) in db.execute(f"SELECT data FROM {table}"))


def _zstd_frames(data):
    """Every frame that stands whole anywhere in some bytes, as one in a free page or in a log does."""
    for found in re.finditer(re.escape(_ZSTD_MAGIC), data):
        frame = data[found.start() : _end_of_frame(data, found.end())]
        with suppress(cramjam.DecompressionError):
            yield bytes(cramjam.zstd.decompress(frame))


def _end_of_frame(data, offset):
    """RFC 8878 has the layout. What follows the magic number may be no frame at all."""
    descriptor = int.from_bytes(data[offset : offset + 1])
    is_single_segment = descriptor >> 5 & 1
    offset += 2 - is_single_segment + (0, 1, 2, 4)[descriptor & 3] + (is_single_segment, 2, 4, 8)[descriptor >> 6]
    is_last = False
    while not is_last and offset < len(data):
        header = int.from_bytes(data[offset : offset + 3], "little")
        is_last, is_one_byte_repeated = header & 1, header >> 1 & 3 == 1
        offset += 3 + (1 if is_one_byte_repeated else header >> 3)
    return offset + (descriptor & 4)


def _holds(data, needles):
    lowered = data.lower()
    for needle in needles:
        if needle.lower() in lowered or any(form in data for form in _in_base64(needle)):
            return True
    return any(_holds(member, needles) for member in _decompressed(data))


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
    elif rocksdb_blocks.is_table_file(data):
        yield from rocksdb_blocks.compressed_blocks(data)
    else:
        yield from _zstd_frames(data)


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
