"""A block of lines to columns of values: one fast path, and a careful one for what that rejects."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.io.fields import MAYBE_ROUNDED, THOUSANDS, filled, has_lost_digits, shown, split_fields
from gpudss.io.formats.head import Head, is_remark
from gpudss.io.text import MAX_LINE, NOT_TEXT, TOO_LONG, LineError

if TYPE_CHECKING:
    import polars as pl

# The numeric roles, by the names that messages give them. Every other role is a label.
WHOLE = {
    "pos": "the position",
    "methylated": "the methylated count",
    "unmethylated": "the unmethylated count",
    "total": "the total count",
    "otherwise": "the count of other modifications",
    "mismatched": "the count of other bases",
    "group": "the number of CpGs",
}
SHARES = {"percent": "the percentage", "fraction": "the fraction"}

_LARGEST = np.iinfo(np.uint32).max
_DECIMAL = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_NO_VALUE = r"(?i)^(\.|na|nan|)$"
_SUMS = frozenset(spell(word) for word in ("total", "sum", "grand total") for spell in (str, str.title, str.upper))
_FEW_LABELS = 8  # up to here, comparing the rows with each label is quicker than hashing them
_FEW_RUNS = 64


class Labels(NamedTuple):
    """A column of text: its values, hardly any of them twice, and each row's place among them."""

    names: list[str]
    places: NDArray[Any]

    def each(self, meaning: Callable[[str], int], dtype: Any = bool) -> NDArray[Any]:
        """What each row's label means."""
        meanings = [meaning(name) for name in self.names]
        if len(set(meanings)) == 1:
            return np.full(len(self.places), meanings[0], dtype)
        return np.array(meanings, dtype).take(self.places)


@dataclass
class Columns:
    """The wanted columns of one block, by their places in the file."""

    row_count: int
    line_count: int
    row_lines: list[int] | None = None  # each row's line in the block, where some lines are not rows
    numbers: dict[int, NDArray[Any]] = field(default_factory=dict)
    labels: dict[int, Labels] = field(default_factory=dict)
    absent: dict[int, NDArray[np.bool_]] = field(default_factory=dict)  # the counts that are NA, and read as 0

    def refuse(self, wrong: NDArray[np.bool_], problem: str, *values: NDArray[Any]) -> None:
        """Raise at the first wrong row, with that row's `values` in the message."""
        if wrong.any():
            row = int(wrong.argmax())
            self.refuse_row(row, problem.format(*(column[row] for column in values)))

    def refuse_row(self, row: int, problem: str) -> None:
        raise LineError(row if self.row_lines is None else self.row_lines[row], problem)


class Parser:
    """Reads the columns at some places, given with their roles, from the blocks of one file, on any thread.

    With `gaps`, a count may be NA, as in methylKit's united table.
    """

    def __init__(self, head: Head, roles: Mapping[int, str], *, gaps: bool = False) -> None:
        self._head, self._roles, self._gaps = head, dict(roles), gaps
        self._chromosome = next(place for place, role in roles.items() if role == "chr")
        self._quoted = '"' in head.first_row
        # Checked here because counts never have a decimal mark on the fast path, so a comma cannot hide thousands.
        shares = [row[place] for place, role in roles.items() if role in SHARES for row in head.rows if row[place:]]
        self._decimal_comma = any("," in share for share in shares)

    def __call__(self, block: bytes) -> Columns:
        import polars as pl

        head = self._head
        if head.packed:
            block = _replaced(block.replace(b'"', b"") if b'"' in block else block, ":", head.delimiter)
        if self._chromosome and b"#" in block and (block.startswith(b"#") or b"\n#" in block):
            return self._line_by_line(block)
        text = block if b"\n" in block else block.replace(b"\r", b"\n")
        if head.delimiter == " " and b"\t" in text:
            text = _replaced(text, "\t", " ")
        for careful in (False, True):
            try:
                table = self._table(text, careful)
                columns = self._columns(table, Columns(table.height, table.height))
            except (pl.exceptions.PolarsError, OSError, LineError):  # OSError: its first bytes looked compressed
                continue
            names = columns.labels[self._chromosome].names
            # No name is empty, quoted, a comment or a spreadsheet's sum.
            if names and min(names) > "$" and _SUMS.isdisjoint(names) and self._is_even(text, table.height):
                return columns
            break
        return self._line_by_line(block)

    def _table(self, text: bytes, careful: bool) -> "pl.DataFrame":
        import polars as pl

        schema: dict[str, Any] = {str(place): pl.String for place in range(self._head.width)}
        if not careful:
            schema |= {str(place): pl.UInt32 for place, role in self._roles.items() if role in WHOLE}
            schema |= {str(place): pl.Float64 for place, role in self._roles.items() if role in SHARES}
        rows = pl.scan_csv(
            text,
            separator=self._head.delimiter,
            has_header=False,
            schema=schema,
            quote_char='"' if self._quoted else None,
            decimal_comma=self._decimal_comma and not careful,
            null_values="NA" if self._gaps and not careful and b"N" in text else None,  # it is slow to look for
        )
        return rows.select(map(str, self._roles)).collect()

    def _is_even(self, text: bytes, rows: int) -> bool:
        """Whether the rows have their number of fields. Polars does not look beyond the last column that it reads."""
        head, data = self._head, np.frombuffer(text, np.uint8)
        marks = sum(np.count_nonzero(part == ord(head.delimiter)) for part in np.array_split(data, len(data) >> 20 | 1))
        quoted = sum(field.count(head.delimiter) for field in head.rows[0])
        return marks == rows * (head.width - 1 + quoted)

    def _columns(self, table: "pl.DataFrame", columns: Columns) -> Columns:
        for (place, role), values in zip(self._roles.items(), table.get_columns(), strict=True):
            if role not in WHOLE and role not in SHARES:
                values = values.fill_null("") if values.has_nulls() else values
                columns.labels[place] = (role == "chr" and _runs(values)) or _labels(values)
                continue
            gaps = self._gaps and role != "pos"
            if not values.dtype.is_numeric():
                values = _spelled(values.fill_null(""), role, columns, gaps)
            if values.has_nulls() and role in WHOLE:
                columns.absent[place] = values.is_null().to_numpy()
                columns.refuse(columns.absent[place] & (not gaps), "a number is missing")  # the careful path says more
                values = values.fill_null(0)
            columns.numbers[place] = values.to_numpy()
        return columns

    def _line_by_line(self, block: bytes) -> Columns:
        """Skips what is not a row, evens out the spacing, and names the line of whatever is still wrong."""
        import polars as pl

        head, lines = self._head, block.splitlines()
        rows, row_lines, above = [], [], set(head.preamble)
        for number, raw in enumerate(lines):
            line = raw.decode(errors="replace").removeprefix("\ufeff")
            fields = [] if line in above or is_remark(line) else split_fields(line, head.delimiter)
            if not any(fields):
                continue
            if problem := self._problem(line, fields):
                raise LineError(number, problem)
            rows.append([fields[place] for place in self._roles])
            row_lines.append(number)
        table = pl.DataFrame(rows, {str(place): pl.String for place in self._roles}, orient="row")
        return self._columns(table, Columns(len(rows), len(lines), row_lines))

    def _problem(self, line: str, fields: list[str]) -> str | None:
        used = self._head.used
        if len(line) > MAX_LINE:
            return TOO_LONG
        if "\ufffd" in line or "\0" in line:
            return f"the line {NOT_TEXT}"
        if len(fields) < used:
            problem = f"{shown(line)} has only {len(fields)} of the {used} columns that other rows have"
            return f"{problem}. The file may be cut short: mend the row, or make the file again."
        if len(filled(fields)) > self._head.width:
            return f"{shown(line)} has more than the {used} columns of other rows. Mend it, or make the file again."
        chromosome = fields[self._chromosome]
        if not chromosome or chromosome in _SUMS:
            return f"{shown(line)} names no chromosome. Mend or remove the row."
        return None


def _replaced(text: bytes, old: str, new: str) -> bytes:
    """Several times quicker than `bytes.replace`, and without Python's lock."""
    data = np.frombuffer(text, np.uint8)
    changes = (data == ord(old)).view(np.uint8)
    changes *= ord(old) ^ ord(new)
    return np.bitwise_xor(data, changes, out=changes).tobytes()


def _runs(values: "pl.Series") -> Labels | None:
    """The labels of a column that has a few runs of them, as chromosomes do. Their ends are searched, then checked."""
    names: list[str] = []
    places, start = np.empty(len(values), np.uint8), 0
    while start < len(values):
        name = values.item(start)
        stop = bisect_left(range(len(values)), True, start, key=lambda row: values.item(row) != name)
        if len(names) == _FEW_RUNS or not (values.slice(start, stop - start) == name).all():
            return None
        places[start:stop], start = len(names), stop
        names.append(name.strip())
    return Labels(names, places)


def _labels(values: "pl.Series") -> Labels:
    import polars as pl

    names = list(dict.fromkeys(map(values.item, range(len(values) - 1, -1, -(len(values) // 31 + 1)))))
    if len(names) <= _FEW_LABELS:
        matches = [values == name for name in names]
        if sum(match.sum() for match in matches) == len(values):
            places = np.zeros(len(values), np.uint8)
            for place, match in enumerate(matches[1:], 1):
                places += match.to_numpy().view(np.uint8) * np.uint8(place)
            return Labels([name.strip() for name in names], places)
    distinct = values.unique(maintain_order=True)
    return Labels(distinct.str.strip_chars().to_list(), values.cast(pl.Enum(distinct)).to_physical().to_numpy())


def _spelled(column: "pl.Series", role: str, columns: Columns, gaps: bool) -> "pl.Series":
    """Numbers as programs and spreadsheets spell them: 1e+05, 12.0, 85,5. What has no value is null."""
    import polars as pl

    plain = column.cast(pl.UInt32 if role in WHOLE else pl.Float64, strict=False)
    rows = plain.is_null().arg_true()
    text = column.gather(rows).str.strip_chars(" \t\u00a0")

    def refuse(wrong: "pl.Series", problem: str) -> None:
        if len(found := wrong.arg_true()):
            columns.refuse_row(rows[found[0]], f"{(WHOLE | SHARES)[role]} {shown(text[found[0]])} {problem}")

    decimal = text.str.replace(",", ".", literal=True)
    if role == "percent":
        decimal = decimal.str.strip_chars_end("% ")
    readable = decimal.str.contains(_DECIMAL) | (decimal.str.contains(_NO_VALUE) & (gaps or role in SHARES))
    values = decimal.cast(pl.Float64, strict=False).fill_nan(None)
    if role in SHARES:
        refuse(~readable, "is not a number. Mend or remove the row.")
        return plain.scatter(rows, values)
    refuse(text.str.contains(THOUSANDS), "has a thousands separator or three decimals. Save it as plain digits.")
    refuse(~readable, "is not a number. Give a whole number, or remove the row.")
    refuse(values < 0, "is negative. Give a whole number of 0 or more.")
    refuse(values > _LARGEST, f"is above the limit of {_LARGEST:,}. Check that the row is whole.")
    refuse(values != values.floor(), "is not a whole number. Give reads as counted, not shares or scaled values.")
    rounded = list(filter(has_lost_digits, text.filter(text.str.contains(MAYBE_ROUNDED))))
    lost = "has lost digits to scientific notation. Make the file again with numbers written in full."
    refuse(text.is_in(rounded), lost)
    return plain.scatter(rows, values.cast(pl.UInt32))
