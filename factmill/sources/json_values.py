"""Cutting a stream into JSON values, in bounded memory: JSON Lines, an array, or documents one after another.

Values are not parsed here, only found. One that is broken is passed on for normalize to explain,
and never takes the lines after it along.
"""

import re
from collections.abc import Generator, Iterator

import msgspec

from factmill.processors.dead_letters import InvalidInput
from factmill.sources.payload import Pause, Payload, SourceItem

_SPACE = re.compile(rb"[ \t\r\n]*")
_SPACE_IN_ARRAY = re.compile(rb"[ \t\r\n,]*")
_STRUCTURE = re.compile(rb'["{}\[\]\n]')
_DEPTH_CHANGE = {b"{": 1, b"[": 1, b"}": -1, b"]": -1, b'"': 0}
_STRING_BODY = re.compile(rb'(?:[^"\\\n]++|\\[^\n])*+')
_FIRST_ARRAY = re.compile(rb'\[\s*(?:[{\["\]\d-]|true|false|null|\Z)')
_LATER_ARRAY = re.compile(rb"\[\s*(?:[{\]]|\Z)")
_LINE_END = re.compile(rb"\n")
_ITEM_END = re.compile(rb"[,\]\n]")
_UNINDENTED_LINE = re.compile(rb"(?<=\n)(?=[^\s}\]])")
# Far past any depth limit. The rest of such a line is taken at once, rather than bracket by bracket.
_HOPELESS_DEPTH = 10_000
_skim = msgspec.json.Decoder(msgspec.Raw).decode

_Waiting = Generator[Pause, None, bool]


def json_values(chunks: Iterator[bytes | Pause], name: str, size_limit: int) -> Iterator[SourceItem]:
    """A value over the limit is cut to one byte more than it, which is enough to have it refused."""
    return _Cutter(chunks, name, size_limit).values()


class _Cutter:
    def __init__(self, chunks: Iterator[bytes | Pause], name: str, size_limit: int) -> None:
        self._chunks = chunks
        self._name = name
        self._limit = size_limit
        self._buffer = b""
        self._at = 0
        self._line = 1
        self._in_array = False
        self._taken = bytearray()
        self._depth = 0
        self._in_string = False

    def values(self) -> Iterator[SourceItem]:
        array_start = _FIRST_ARRAY
        while (yield from self._skip_space()):
            buffer, at = self._buffer, self._at
            if self._in_array and buffer[at] == ord("]"):
                self._in_array, self._at = False, at + 1
            elif not self._in_array and array_start.match(buffer, at):
                self._in_array, self._at = True, at + 1
            elif not self._in_array and (end := buffer.find(b"\n", at)) > 0 and _is_object(line := buffer[at:end]):
                yield Payload(line.rstrip()[: self._limit + 1], self._name, self._line)
                self._at, self._line = end + 1, self._line + 1
            else:
                yield from self._any_value()
            array_start = _LATER_ARRAY
        if self._in_array:
            error = InvalidInput("invalid_json", "the input ends inside an array, so the rest of it may be missing")
            yield Payload(b"", self._name, self._line, error)

    def _any_value(self) -> Iterator[SourceItem]:
        line, first = self._line, self._buffer[self._at]
        self._taken = bytearray()
        is_whole = True
        if first == ord("{") or (self._in_array and first in b'["'):
            is_whole = yield from self._take_nested()
        else:
            yield from self._take_until(_ITEM_END if self._in_array else _LINE_END)
        taken = bytes(self._taken)
        for piece in [taken] if is_whole or len(taken) > self._limit else _UNINDENTED_LINE.split(taken):
            yield Payload(piece if len(piece) > self._limit else piece.rstrip(), self._name, line)
            line += piece.count(b"\n")

    def _take_nested(self) -> _Waiting:
        """Take a value up to its closing bracket or quote. False if it broke off."""
        self._depth = 0
        self._in_string = False
        while (is_whole := self._scan_nested()) is None:
            if not (yield from self._read()):
                self._take(len(self._buffer))
                return False
        if self._depth > _HOPELESS_DEPTH:
            yield from self._take_until(_LINE_END)
        return is_whole

    def _scan_nested(self) -> bool | None:
        """Take what the buffer has of a nested value. Returns whether it is whole, or None if it goes on."""
        buffer, at = self._buffer, self._at
        while True:
            if self._in_string:
                at = _STRING_BODY.match(buffer, at).end()  # type: ignore[union-attr]
                if at == len(buffer) or (buffer[at] == ord("\\") and at + 1 == len(buffer)):
                    break
                # A string that reaches the end of its line is broken, and ends there.
                at += buffer[at] != ord("\n")
                self._in_string = False
            elif found := _STRUCTURE.search(buffer, at):
                at, mark = found.end(), found[0]
                if mark != b"\n":
                    self._in_string = mark == b'"'
                    self._depth += _DEPTH_CHANGE[mark]
                elif at == len(buffer):
                    at -= 1
                    break
                elif buffer[at] == ord("{") and not self._in_array and self._has_broken_off(at):
                    return False
            else:
                at = len(buffer)
                break
            is_whole = not self._depth and not self._in_string
            if is_whole or self._depth > _HOPELESS_DEPTH:
                self._take(at)
                return is_whole
        self._take(at)
        return None

    def _has_broken_off(self, at: int) -> bool:
        """Whether an object at the start of a line can only be the next record."""
        self._take(at)
        return len(self._taken) > self._limit or not self._taken[-256:].rstrip().endswith((b"[", b",", b":"))

    def _take_until(self, end: re.Pattern[bytes]) -> _Waiting:
        while not (found := end.search(self._buffer, self._at)):
            self._take(len(self._buffer))
            if not (yield from self._read()):
                return False
        self._take(found.start())
        return True

    def _take(self, end: int) -> None:
        room = self._limit + 1 - len(self._taken)
        self._taken += self._buffer[self._at : min(end, self._at + room)]
        self._line += self._buffer.count(b"\n", self._at, end)
        self._at = end

    def _skip_space(self) -> _Waiting:
        """False at the end of the input."""
        while True:
            space = _SPACE_IN_ARRAY if self._in_array else _SPACE
            end = space.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if end > self._at:
                self._line += self._buffer.count(b"\n", self._at, end)
                self._at = end
            if end < len(self._buffer):
                return True
            if not (yield from self._read()):
                return False

    def _read(self) -> _Waiting:
        for chunk in self._chunks:
            if isinstance(chunk, Pause):
                yield chunk
            else:
                self._buffer, self._at = self._buffer[self._at :] + chunk, 0
                return True
        return False


def _is_object(line: bytes) -> bool:
    try:
        return line.startswith(b"{") and _skim(line) is not None
    except (msgspec.DecodeError, RecursionError):
        return False
