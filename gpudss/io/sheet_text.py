"""The cells of a sample sheet, from its text as people and spreadsheets save it."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from os import PathLike

from gpudss.errors import InputError
from gpudss.io.fields import DELIMITERS, NUMBER, filled, plain_name, shown, split_fields
from gpudss.io.text import TextFile

logger = logging.getLogger(__name__)

# The usual names of the two columns that make a sheet, as `plain_name` gives them, in order of preference.
SAMPLE = ("sample", "sampleid", "samplename", "samples", "name", "id")
PATH = ("path", "file", "filepath", "filename", "paths", "files")
_HEADER_WITHIN = 100  # lines
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+(\.\d+)?|(\.\d{3})+(,\d+)?)")

_Path = str | PathLike[str]


def read_columns(path: _Path, with_paths: bool) -> tuple[dict[str, list[str]], list[int]]:
    """Each named column's values, and each row's line."""
    text = TextFile(path).lines()
    headers = (
        (number, found) for number, line in islice(text, _HEADER_WITHIN) if (found := _as_header(line, with_paths))
    )
    if (first := next(headers, None)) is None:
        wanted = "columns sample and path" if with_paths else "a column sample and the covariates"
        raise InputError.at(path, None, f"is not a sample sheet. Its first line must name {wanted}.")
    number, (delimiter, header) = first
    if twice := [name for name, times in Counter(map(str.casefold, header)).items() if name and times > 1]:
        raise InputError.at(path, number, f"two columns are named {twice[0]!r}. Rename or remove one.")
    rows = {}
    for number, line in _whole_rows(text, delimiter):
        fields = filled(split_fields(line, delimiter))
        if line.lstrip().startswith("#"):
            if len(fields) == len(header):
                logger.info(f"{path}, line {number}: skipped {shown(fields[0])}, because # starts a comment.")
        elif fields and fields != header:
            rows[number] = fields
    if not rows:
        raise InputError.at(path, None, "lists no samples. Add one row for each, below the column names.")
    numbered = all(fields[0] == str(i) for i, fields in enumerate(rows.values(), 1))
    if numbered and max(map(len, rows.values())) == len(header) + 1:
        header = ["", *header]  # R's write.table leaves the row numbers' column unnamed
    for number, fields in rows.items():
        if len(fields) > len(header) or (delimiter == " " and len(fields) < len(header)):
            problem = f"the row has {len(fields)} values for {len(header)} columns"
            raise InputError.at(path, number, f"{problem}. Name every column, and quote values with a separator.")
        fields.extend([""] * (len(header) - len(fields)))
    lines, columns = list(rows), zip(header, map(list, zip(*rows.values(), strict=True)), strict=True)
    decimals = "".join(
        cell for cell in chain(*rows.values()) if NUMBER.fullmatch(cell) and not _GROUPED.fullmatch(cell)
    )
    european = "," in decimals or (delimiter == ";" and "." not in decimals)
    return {name: _with_points(name, values, european, lines, path) for name, values in columns if name}, lines


def _as_header(line: str, with_paths: bool) -> tuple[str, list[str]] | None:
    for delimiter in DELIMITERS:
        header = filled(split_fields(line.lstrip("# "), delimiter))
        names = set(map(plain_name, header))
        if delimiter == " " and (plain_name(header[0]) if header else "") not in (*SAMPLE, *PATH):
            continue
        if names & set(SAMPLE) and (names & set(PATH) if with_paths else len(names) > 1 and delimiter != " "):
            return delimiter, header
    return None


def _whole_rows(text: Iterator[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, str]]:
    """Lines, with those of a quoted cell that has line breaks joined by spaces."""
    mark = re.escape(delimiter)
    unclosed = re.compile(rf'(\s*"([^"]|"")*"\s*{mark}|(?!\s*")[^{mark}]*{mark})*+\s*"([^"]|"")*+')
    for number, line in text:
        while unclosed.fullmatch(line) and (more := next(text, None)):
            line += f" {more[1]}"
        yield number, line


def _with_points(name: str, values: list[str], european: bool, lines: list[int], path: _Path) -> list[str]:
    """A column of numbers as plain digits with a decimal point. `european` is for a sheet of decimal commas."""
    bare = [re.sub(r"(?<=\d)[\u00a0\u202f](?=\d{3})", "", value) for value in values]
    numbers = [value for value in bare if value.upper() not in ("", "NA", "NAN")]
    grouped = [value for value in numbers if _GROUPED.fullmatch(value)]
    if plain_name(name) in (*SAMPLE, *PATH):
        return values
    if not all(NUMBER.fullmatch(value) or value in grouped for value in numbers):
        return [unicodedata.normalize("NFC", value.replace("\u00a0", " ")) for value in values]
    commas, points = ([value for value in numbers if mark in value] for mark in ",.")
    if commas:
        clear = not points and all(map(NUMBER.fullmatch, commas)) and (european or not set(commas) <= set(grouped))
    else:
        clear = all(map(NUMBER.fullmatch, points)) and not (european and points and set(points) <= set(grouped))
    if clear:
        return [value.replace(",", ".") for value in bare]
    doubtful = (grouped or commas)[0]
    problem = f"in {name}, {shown(doubtful)} may have a decimal mark or a thousands separator"
    raise InputError.at(path, lines[bare.index(doubtful)], f"{problem}. Use one decimal mark and no such separator.")
