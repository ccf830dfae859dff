"""Regions from a BED file."""

import os
import re
from os import PathLike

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

_ROW = "A BED row is a chromosome, a 0-based start and an end."


def read_bed(path: str | PathLike[str]) -> Intervals:
    """The regions of a BED file, plain or gzipped. Track lines, comments and a line of column names are skipped."""
    rows: list[tuple[str, int, int, str]] = []
    delimiter = DELIMITERS[0]
    for number, line in TextFile(path).lines():
        if is_remark(line) or not line.strip("".join(DELIMITERS)):
            continue
        fields = filled(split_fields(line, delimiter))
        if len(fields) < 3:
            delimiter = next((mark for mark in DELIMITERS if len(filled(split_fields(line, mark))) >= 3), delimiter)
            fields = filled(split_fields(line, delimiter))
        if not rows and len(fields) >= 3 and "start" in plain_name(fields[1]):
            continue
        if len(fields) < 3 or not fields[0] or not all(NUMBER.fullmatch(field) for field in fields[1:3]):
            raise InputError.at(path, number, f"{shown(line)} is not a region. {_ROW}")
        start, end = (_coordinate(field, path, number) for field in fields[1:3])
        if start >= end:
            raise InputError.at(path, number, f"the region from {start} to {end} holds no base. {_ROW}")
        rows.append((fields[0], start + 1, end, fields[3] if len(fields) > 3 else ""))
    if not rows:
        raise InputError.at(path, None, f"has no regions. {_ROW}")
    chromosomes, starts, ends, names = zip(*rows, strict=True)
    bounds = np.array(starts, np.int64), np.array(ends, np.int64)
    distinct, numbers = np.unique(chromosomes, return_inverse=True)
    labels = np.array(names, np.dtypes.StringDType()) if any(names) else None
    return Intervals(os.fspath(path), tuple(distinct.tolist()), numbers.astype(np.int32), *bounds, labels)


def _coordinate(field: str, path: str | PathLike[str], line: int) -> int:
    value = to_number(field)
    if not (value.is_integer() and 0 <= value <= MAX_POSITION) or re.match(THOUSANDS, field) or has_lost_digits(field):
        raise InputError.at(path, line, f"{shown(field)} is not a position. Give plain digits, 0 to {MAX_POSITION:,}.")
    return int(value)
