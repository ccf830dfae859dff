"""The first lines of a count file, taken apart into titles, column names and rows."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike

from gpudss.errors import InputError
from gpudss.io.fields import DELIMITERS, NUMBER, filled, plain_name, shown, split_fields

_ROWS = 64  # rows that recognition looks at
_VOTERS = 20  # rows that choose the delimiter
_PACKED = re.compile(r'[" ]*[^\s:"]+:\d+:[-+]:C\w+"?(?: *(?=[\t,;]))?([\t ,;])')  # dnmtools' chr1:108:+:CpG
_NOT_ROWS = ("#", "track ", "track\t", "browser ", "browser\t")


@dataclass(frozen=True)
class Head:
    path: str | PathLike[str]
    delimiter: str
    preamble: list[str]  # every line above the rows
    line: int  # the first row's, counted from 1
    header: list[str]  # one name for each column, or none
    rows: list[list[str]]
    first_row: str
    width: int  # fields in a row, with empty ones at its end
    used: int  # fields in a row, without them
    packed: bool = False  # whether a row starts with a site's four fields between colons, which `rows` has apart

    @cached_property
    def whole_rows(self) -> list[list[str]]:
        return [row for row in self.rows if len(row) >= self.used]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The header without case or punctuation."""
        return tuple(map(plain_name, self.header))

    def error(self, problem: str) -> InputError:
        return InputError.at(self.path, self.line, problem)


def is_remark(line: str) -> bool:
    """Whether a line is a comment or a genome browser's setting."""
    return line.lstrip('" ').startswith(_NOT_ROWS)


def read_head(path: str | PathLike[str], blocks: Iterator[bytes]) -> tuple[Head, bytes]:
    """The head of a file, taken from its blocks, and the first block of rows."""
    block, line = next(blocks), 1
    while _only_comments(block) and (following := next(blocks, None)):  # dnmtools lists every scaffold
        block, line = following, line + len(block.splitlines())
    raw = _first_lines(block)
    lines = [line.decode(errors="replace").rstrip("\r\n") for line in raw]
    candidates = [line for line in lines if line.strip() and not is_remark(line)]
    voters = candidates[: _VOTERS // 2] + candidates[-_VOTERS // 2 :]
    delimiter = _delimiter(voters)
    packed = {number: match[1] for number, line in enumerate(lines) if (match := _PACKED.match(line))}
    delimiter = next(iter(packed.values()), delimiter)
    table = [[] if is_remark(line) else split_fields(line, delimiter) for line in lines]
    start = next((number for number, fields in enumerate(table) if _is_row(fields, delimiter)), None)
    if packed:
        start = min(packed)
        while start and _is_like(table[start - 1], table[start]):  # a row with a damaged site is no title
            start -= 1
        table[start:] = [fields and fields[0].split(":") + fields[1:] for fields in table[start:]]
    if start is None:
        found = f"has no rows of counts; it begins {shown(candidates[0])}" if candidates else "is empty or all comments"
        raise InputError.at(path, None, f"{found}. Give a file with one row for each cytosine.")
    if len(filled(table[start])) == 10 and len(lines[start].split()) == 18:  # older modkit: tabs, then spaces
        delimiter, table = " ", [fields and split_fields(line, " ") for fields, line in zip(table, lines, strict=True)]
    while start and table[start - 1][:1] == table[start][:1]:  # a damaged first row is no title
        start -= 1
    rows = [fields for fields in table[start:] if any(fields)][:_ROWS]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    used = max(len(filled(fields)) for fields in rows if len(fields) == width)
    header = _header(lines[:start], delimiter, rows, used, width)
    first_row = lines[start].replace('"', "") if packed else lines[start]
    head = Head(path, delimiter, lines[:start], line + start, header, rows, first_row, width, used, bool(packed))
    return head, block[sum(map(len, raw[:start])) :]


def _delimiter(lines: list[str]) -> str:
    """The first delimiter that makes rows of at least half as many lines as any other. A title has spaces too."""
    votes = {}
    for mark in DELIMITERS:
        votes[mark] = sum(_is_row(split_fields(line, mark), mark) for line in lines if mark in line or mark == " ")
        if 2 * votes[DELIMITERS[0]] >= len(lines):
            break
    return next(mark for mark in DELIMITERS if 2 * votes[mark] >= max(votes.values()))


def _only_comments(block: bytes) -> bool:
    return block.startswith(b"#") and not re.search(rb"[\r\n][^#\r\n]", block)


def _first_lines(block: bytes) -> list[bytes]:
    """Enough lines to recognise a file by, however many comments come first."""
    size = 1 << 11
    while size < len(block) and sum(not line.startswith(b"#") for line in block[:size].splitlines()) <= _ROWS:
        size *= 2
    lines = block[:size].splitlines(keepends=True)
    comments = next((number for number, line in enumerate(lines) if not line.startswith(b"#")), 0)
    return lines[: comments + _ROWS]


def _is_row(fields: list[str], delimiter: str) -> bool:
    fields = filled(fields)
    if len(fields) < 4 or (delimiter != "\t" and len(fields[0].split()) > 1):
        return False
    numberings = ([str(i) for i in range(first, first + len(fields) - 1)] for first in (0, 1))
    if fields[0] in ("0", "") and fields[1:] in numberings:  # the column names of a DataFrame that had none
        return False
    return any(NUMBER.fullmatch(field) for field in fields[1:])


def _is_like(fields: list[str], row: list[str]) -> bool:
    return len(fields) == len(row) and bool(fields[0]) and all(map(str.isdecimal, fields[1:]))


def _header(preamble: list[str], delimiter: str, rows: list[list[str]], used: int, width: int) -> list[str]:
    """The nearest line above the rows that can name their columns."""
    for line in reversed(preamble):
        if line.startswith(("##", *_NOT_ROWS[1:])):
            continue
        names, words = (filled(split_fields(line.lstrip("#"), mark)) for mark in (delimiter, " "))
        if used <= len(names) <= width:
            return names[:used]
        if len(names) == used - 1 and not is_remark(line):
            # R's write.table leaves the row names' column unnamed. They never repeat, as chromosomes do.
            return ["", *names] if len({row[0] for row in rows}) == len(rows) else [*names, ""]
        if len(words) == used:
            return words
    return []
