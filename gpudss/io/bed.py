"""Regions from a BED file."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from gpudss.data.intervals import Intervals
from gpudss.data.sites import MAX_POSITION
from gpudss.errors import InputError
from gpudss.io.fields import (
    DELIMITERS,
    NUMBER,
    THOUSANDS,
    filled,
    has_lost_digits,
    plain_name,
    shown,
    split_fields,
    to_number,
)
from gpudss.io.formats.head import is_remark
from gpudss.io.text import TextFile
from gpudss.runtime.budget import Budget

_ROW = "A BED row is a chromosome, a 0-based start and an end."
_TITLES = 100  # the most lines above the first region, besides comments
_BATCH = 1 << 13  # lines
_REGION_BYTES, _NAME_BYTES = 48, 32  # in a batch and again in the whole
_PLAIN_CHROMOSOME = re.compile(r"(?!#|track$|browser$)\S+")

_Path = str | PathLike[str]
Lines = Iterator[tuple[int, str]]  # each with its number


class Batch(NamedTuple):
    """Some regions, 1-based and inclusive."""

    chromosomes: Sequence[str]
    starts: Any
    ends: Any
    names: Sequence[str] = ()


def gather(path: _Path, batches: Iterable[Batch], budget: Budget | None) -> Intervals:
    """The regions of all batches, in arrays that hold no Python object for any of them."""
    known: dict[str, int] = {}
    numbers, starts, ends = [np.empty(0, np.int32)], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    names, text, count, size = [], np.dtypes.StringDType(), 0, 0
    for batch in batches:
        count += len(batch.starts)
        size += _REGION_BYTES * len(batch.starts) + _NAME_BYTES * len(batch.names) + 2 * len("".join(batch.names))
        if budget is not None:
            budget.require(size, f"{path} has at least {count:,} regions or variants, which need", "give fewer")
        for name in dict.fromkeys(batch.chromosomes):
            known.setdefault(name, len(known))
        numbers.append(np.fromiter(map(known.__getitem__, batch.chromosomes), np.int32, len(batch.chromosomes)))
        starts.append(np.asarray(batch.starts, np.int64))
        ends.append(np.asarray(batch.ends, np.int64))
        names.append(np.array(batch.names, text) if any(batch.names) else None)
    labels = None
    if any(part is not None for part in names):
        parts = (np.zeros(len(n), text) if part is None else part for part, n in zip(names, numbers[1:], strict=True))
        labels = np.concatenate(list(parts))
    places = np.concatenate(numbers), np.concatenate(starts), np.concatenate(ends)
    return Intervals(os.fspath(path), tuple(known), *places, labels)


def read_bed(path: _Path, lines: Lines | None = None, *, budget: Budget | None = None) -> Intervals:
    """The regions of a BED file, plain or gzipped, or of its `lines` if it is open already.

    Titles, column names, track lines and comments are skipped.
    """
    delimiter, body = _past_titles(path, lines or TextFile(path).lines())
    batches = iter(lambda: list(islice(body, _BATCH)), [])
    parsed = (_plain_batch(batch, delimiter) or _any_batch(path, batch, delimiter) for batch in batches)
    return gather(path, parsed, budget)


def bed_rows(path: _Path) -> Iterator[tuple[int, int, int, list[str]]]:
    """Each region's line number, 1-based start, end and all its fields, for readers of BED's further columns."""
    delimiter, body = _past_titles(path, TextFile(path).lines())
    return _rows(path, body, delimiter)


def _past_titles(path: _Path, lines: Lines) -> tuple[str, Lines]:
    """The delimiter, and the lines from the first region on."""
    titles: list[tuple[int, str]] = []
    for number, line in islice((pair for pair in lines if not _is_skipped(pair[1])), _TITLES):
        for delimiter in _possible(line):
            fields = filled(split_fields(line, delimiter))
            if _is_region(fields) and fields[:3] != ["0", "1", "2"]:  # which are pandas' names for unnamed columns
                for title in titles:
                    _check_title(path, *title, delimiter, fields)
                return delimiter, chain([(number, line)], lines)
        titles.append((number, line))
    begins = f"; it begins {shown(titles[0][1])}" if titles else ""
    raise InputError.at(path, None, f"has no regions{begins}. {_ROW}")


def _check_title(path: _Path, number: int, line: str, delimiter: str, first: list[str]) -> None:
    """Refuse a line above the `first` region that is a damaged region, or that names other columns than BED's."""
    fields = filled(split_fields(line, delimiter))
    one_word = re.fullmatch(r"(?i)chr\S+|\d+|[XY]" if delimiter == " " else r"\S*", fields[0])
    numeric = one_word and any(re.match(r"[-+]?\d", field) for field in fields[1:3])
    if (numeric and fields[:3] != ["0", "1", "2"]) or re.match(rf"\s*{re.escape(first[0])}(\s|[:,;]|$)", line):
        raise _no_region(path, number, line)
    starts = [place for place, name in enumerate(fields) if plain_name(name).endswith("start")]
    row_numbers = len(fields) == len(first) - 1 and first[0] == "1" and all(map(NUMBER.fullmatch, first[3:4]))
    if len(fields) >= 3 and starts and (starts[0] != 1 or row_numbers):
        raise InputError.at(path, number, f"the starts are not in the second column. {_ROW} Remove any row numbers.")


def _plain_batch(lines: list[tuple[int, str]], delimiter: str) -> Batch | None:
    """The regions of lines that are all alike and all right, split at once; None for any others."""
    text, width = f"{delimiter}\n{delimiter}".join([line for _, line in lines]), lines[0][1].count(delimiter) + 2
    cells = text.split(delimiter)
    alike = len(cells) == len(lines) * width - 1 and set(cells[width - 1 :: width]) <= {"\n"}
    if not alike or width < 4 or '"' in text or (delimiter == " " and ("\t" in text or "  " in text)):
        return None
    chromosomes, bounds = cells[::width], cells[1::width] + cells[2::width]
    if not (all(map(_PLAIN_CHROMOSOME.fullmatch, set(chromosomes))) and "".join(bounds).isdecimal()):
        return None
    try:
        starts, ends = np.array(bounds, np.int64).reshape(2, -1)
    except (ValueError, OverflowError):
        return None
    if (starts >= ends).any() or ends.max() > MAX_POSITION:
        return None
    return Batch(chromosomes, starts + 1, ends.copy(), list(map(str.strip, cells[3::width])) if width > 4 else ())


def _any_batch(path: _Path, lines: list[tuple[int, str]], delimiter: str) -> Batch:
    rows = [(row[0], start, end, "".join(row[3:4])) for _, start, end, row in _rows(path, iter(lines), delimiter)]
    return Batch(*zip(*rows, strict=True)) if rows else Batch((), (), ())


def _rows(path: _Path, lines: Lines, delimiter: str) -> Iterator[tuple[int, int, int, list[str]]]:
    for number, line in lines:
        if _is_skipped(line):
            continue
        splits = (filled(split_fields(line, mark)) for mark in _possible(line))
        if (fields := next(filter(_is_region, splits), None)) is None:
            if plain_name("".join(split_fields(line, delimiter)[1:2])).endswith("start"):
                continue  # the column names again, where two files were joined
            raise _no_region(path, number, line)
        start, end = _coordinate(fields[1], path, number), _coordinate(fields[2], path, number)
        if start >= end:
            raise InputError.at(path, number, f"the region from {start} to {end} holds no base. {_ROW}")
        yield number, start + 1, end, fields


def _possible(line: str) -> Sequence[str]:
    """The delimiters that a line may have. Between tabs, a space may be a thousands separator."""
    return "\t" if line.strip().count("\t") >= 2 else DELIMITERS


def _is_skipped(line: str) -> bool:
    return is_remark(line) or not line.strip("".join(DELIMITERS) + '"')


def _is_region(fields: list[str]) -> bool:
    return len(fields) >= 3 and bool(fields[0]) and all(map(NUMBER.fullmatch, fields[1:3]))


def _no_region(path: _Path, number: int, line: str) -> InputError:
    return InputError.at(path, number, f"{shown(line)} is not a region. {_ROW}")


def _coordinate(field: str, path: _Path, line: int) -> int:
    if field.isdecimal() and len(field) < 10:
        return int(field)
    value = to_number(field)
    if not (value.is_integer() and 0 <= value <= MAX_POSITION) or re.match(THOUSANDS, field) or has_lost_digits(field):
        raise InputError.at(path, line, f"{shown(field)} is not a position. Give plain digits, 0 to {MAX_POSITION:,}.")
    return int(value)
