"""The bytes of a plain or gzipped text file, in blocks of whole lines."""

import codecs
import gzip
import io
from collections.abc import Generator, Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from isal import igzip
from isal.igzip_lib import IsalError

from gpudss.errors import InputError
from gpudss.runtime.threads import threaded_map

MAX_LINE = 1 << 20  # also the bytes that are inflated at a time
BLOCK_BYTES = 8 << 20  # Polars takes a third longer for each row of a megabyte, and gains little from more
NOT_TEXT = "is not UTF-8 text. Save it as tab-separated UTF-8, plain or gzipped (not as a workbook, UTF-16 or zip)."
TOO_LONG = f"the line is longer than the limit of {MAX_LINE:,} bytes. Give one row a line."

_GZIP = b"\x1f\x8b"
# The empty member that ends a bgzip file, from the SAM specification. Every member has its bytes 10 to 16, and then
# its own length less one.
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BGZIP_MARK = _BGZIP_END[10:16]
_CUT_SHORT = "The file is cut short or damaged. Copy or make it again."


class LineError(Exception):
    """A problem at a line of a block, counted from 0. Whoever counts the file's lines makes it an `InputError`."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem


class _Tap(io.RawIOBase):
    """A stream that is read once, as a pipe must be, while its first bytes, last bytes and length are noted."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.first = self.unread = file.read(len(_BGZIP_END))
        self.last, self.consumed = self.first, len(self.first)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        start = min(len(self.unread), len(view))
        view[:start], self.unread = self.unread[:start], self.unread[start:]
        size = start + self._file.readinto(view[start:])
        self.last = (self.last + view[start:size][-len(_BGZIP_END) :])[-len(_BGZIP_END) :]
        self.consumed += size - start
        return size


class TextFile:
    """A file or named pipe, gzipped or not whatever its name. With several `threads`, they share bgzip's members."""

    def __init__(self, path: str | PathLike[str], *, threads: int = 1) -> None:
        self.path, self._threads = path, threads
        self.consumed = 0  # the file's bytes, before inflating, behind the blocks given so far

    def blocks(self, size: int | None = None) -> Generator[bytes, None, None]:
        """The text in blocks of about `size` bytes, without a byte-order mark or blank lines at the end."""
        size = size or BLOCK_BYTES
        with closing(self.pieces(min(size, MAX_LINE))) as pieces:
            yield from self._whole_lines(pieces, size)

    def pieces(self, size: int = MAX_LINE) -> Generator[bytes, None, None]:
        """The inflated bytes, about `size` at a time, wherever the lines end."""
        try:
            with Path(self.path).open("rb") as file:
                yield from self._inflated(_Tap(file), size)
        except (EOFError, gzip.BadGzipFile, IsalError) as error:  # type: ignore[misc]
            raise InputError.at(self.path, None, f"gzip cannot read it to the end. {_CUT_SHORT}") from error
        except OSError as error:
            raise InputError.at(self.path, None, f"cannot be read: {error.strerror}. Check the path.") from error

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, for small files."""
        number = 0
        try:
            for block in self.blocks(MAX_LINE):
                for line in block.splitlines():
                    number += 1
                    yield number, line.decode()
        except LineError as error:
            raise InputError.at(self.path, number + 1 + error.line, error.problem) from None
        except UnicodeDecodeError:
            raise InputError.at(self.path, number, f"the line {NOT_TEXT}") from None

    def _inflated(self, tap: _Tap, size: int) -> Iterator[bytes]:
        zipped = tap.first.startswith(_GZIP)
        bgzipped = zipped and tap.first[10:16] == _BGZIP_MARK
        if bgzipped and self._threads > 1:
            members = ((packed, tap.consumed) for packed in _bgzip_members(tap, size // 4))
            for text, consumed in threaded_map(lambda m: (igzip.decompress(m[0]), m[1]), members, self._threads):
                self.consumed = consumed
                yield text
        stream: Any = igzip.IGzipFile(fileobj=tap, mode="rb") if zipped else tap
        while text := stream.read(size):
            self.consumed = tap.consumed
            yield text
        self.consumed = tap.consumed
        if bgzipped and tap.last != _BGZIP_END:
            raise InputError.at(self.path, None, f"bgzip's end-of-file block is missing. {_CUT_SHORT}")

    def _whole_lines(self, texts: Iterator[bytes], size: int) -> Iterator[bytes]:
        first = next(texts, b"")
        if b"\0" in first:
            raise InputError.at(self.path, None, NOT_TEXT)
        held = [first.removeprefix(codecs.BOM_UTF8)]
        length = len(first)
        for text in texts:
            # A carriage return at the very end may be half of a CRLF, so it waits for the next block.
            end = length + len(text) >= size and (text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1)
            if end:
                yield b"".join([*held, text[:end]])
                held, length = [], 0
            elif len(text) >= MAX_LINE and length + len(text) >= size:
                raise LineError(max(len(b"".join([*held, b"x"]).splitlines()) - 1, 0), TOO_LONG)
            held.append(text[end:])
            length += len(held[-1])
        yield b"".join([*held[:-1], held[-1].rstrip(b"\r\n")])


def _bgzip_members(tap: _Tap, size: int) -> Iterator[bytes]:
    """Whole members, about `size` bytes at a time. What follows the last of them is left unread."""
    while True:
        data, end = tap.read(len(tap.unread) + max(size, 1 << 16)), 0
        while data[end + 10 : end + 16] == _BGZIP_MARK:
            following = end + int.from_bytes(data[end + 16 : end + 18], "little") + 1
            if not end + len(_BGZIP_END) <= following <= len(data):
                break
            end = following
        tap.unread = data[end:]
        if not end:
            return
        yield data[:end]
