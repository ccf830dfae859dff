"""A block of lines to columns of values: one fast path, and a careful one for what that rejects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from gpudss.io.fields import MAYBE_ROUNDED, THOUSANDS, filled, has_lost_digits, shown, split_fields
from gpudss.io.formats.head import Head, is_remark
from gpudss.io.text import MAX_LINE, NOT_TEXT, LineError

# The numeric roles, by the names that messages give them. Every other role is a label.
WHOLE = {
    "pos": "the position",
    "methylated": "the methylated count",
    "unmethylated": "the unmethylated count",
    "total": "the total count",
    "group": "the number of CpGs",
}
SHARES = {"percent": "the percentage", "fraction": "the fraction"}

_LARGEST = np.iinfo(np.uint32).max
_LABEL = pa.dictionary(pa.int32(), pa.string())
_DECIMAL = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_NO_SHARE = r"(?i)^(\.|na|nan|)$"
_SUMS = frozenset(spell(word) for word in ("total", "sum", "grand total") for spell in (str, str.title, str.upper))


class Labels(NamedTuple):
    """A column of text: its distinct values, and each row's place among them."""

    names: list[str]
    places: NDArray[Any]


@dataclass
class Columns:
    """The wanted columns of one block, by role."""

    numbers: dict[str, NDArray[Any]]
    labels: dict[str, Labels]
    line_count: int
    row_lines: list[int] | None = None  # each row's line in the block, where some lines are not rows

    def refuse(self, wrong: NDArray[np.bool_], problem: str, *values: NDArray[Any]) -> None:
        """Raise at the first wrong row, with that row's `values` in the message."""
        if wrong.any():
            row = int(wrong.argmax())
            line = row if self.row_lines is None else self.row_lines[row]
            raise LineError(line, problem.format(*(column[row] for column in values)))


class Parser:
    """Reads the columns at `places` from the blocks of one file, on any thread."""

    def __init__(self, head: Head, places: Mapping[str, int]) -> None:
        self._head, self._places = head, dict(places)
        self._quoted = '"' in head.first_row
        # Checked here because counts never have a decimal mark on the fast path, so a comma cannot hide thousands.
        shares = [row[place] for role, place in places.items() if role in SHARES for row in head.rows if row[place:]]
        self._decimal = "," if any("," in share for share in shares) else "."

    def __call__(self, block: bytearray) -> Columns:
        head = self._head
        if b"#" in block and (block.startswith(b"#") or b"\n#" in block):
            return self._line_by_line(block)
        text: Any = block
        if head.delimiter == " " and b"\t" in block:
            data = np.frombuffer(block, np.uint8)
            text = data + (data == ord("\t")).view(np.uint8) * np.uint8(ord(" ") - ord("\t"))
        sole = self._sole_chromosome(block)
        for name, careful in [(sole, False)] * bool(sole) + [(b"", False), (b"", True)]:
            try:
                table = self._table(text, head.delimiter, head.width, self._quoted, careful, len(name))
                columns = self._columns(table, careful)
            except (pa.ArrowInvalid, LineError):
                continue
            names = columns.labels["chr"].names
            if min(names) > "$" and _SUMS.isdisjoint(names):  # none is empty, quoted, a comment or a spreadsheet's sum
                return columns
            break
        return self._line_by_line(block)

    def _sole_chromosome(self, block: bytearray) -> bytes:
        """The name that starts the first and the last line, if one does. Rows are then compared with it, not hashed."""
        name, delimiter, _ = bytes(block[:200]).partition(self._head.delimiter.encode())
        likely = block.startswith(name + delimiter, block.rfind(b"\n", 0, -1) + 1)
        return name if likely and name.isascii() and not self._quoted and self._places["chr"] == 0 else b""

    def _table(self, text: Any, delimiter: str, width: int, quoted: bool, careful: bool, name_bytes: int = 0) -> Any:
        def kind(role: str) -> Any:
            if role in WHOLE or role in SHARES:
                return pa.string() if careful else pa.uint32() if role in WHOLE else pa.float64()
            return pa.binary(name_bytes) if name_bytes and role == "chr" else _LABEL

        types = {str(place): kind(role) for role, place in self._places.items()}
        names = [str(place) for place in range(width)]
        return pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=4 * MAX_LINE),
            # With no line skipped, a row's number is its line's.
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"', ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[], decimal_point=self._decimal
            ),
        )

    def _columns(self, table: Any, careful: bool, row_lines: list[int] | None = None) -> Columns:
        columns = Columns({}, {}, table.num_rows, row_lines)
        table = table.combine_chunks()
        for role, place in self._places.items():
            array = table[str(place)].chunk(0)
            if array.type == _LABEL:
                names = list(map(str.strip, array.dictionary.to_pylist()))
                columns.labels[role] = Labels(names, np.from_dlpack(array.indices))
            elif pa.types.is_fixed_size_binary(array.type):
                if not array[1:].equals(array[:-1]):
                    raise pa.ArrowInvalid("several chromosomes")
                columns.labels[role] = Labels([array[0].as_py().decode().strip()], np.zeros(len(array), np.int32))
            else:  # DLPack, because Arrow's own conversions import pandas
                columns.numbers[role] = _spelled(array, role, columns) if careful else np.from_dlpack(array)
        return columns

    def _line_by_line(self, block: bytearray) -> Columns:
        """Skips what is not a row, evens out the spacing, and names the line of whatever is still wrong."""
        head, lines = self._head, block.splitlines()
        rows, row_lines, above = [], [], set(head.preamble)
        for number, raw in enumerate(lines):
            line = raw.decode(errors="replace").removeprefix("\ufeff")
            fields = [] if line in above or is_remark(line) else split_fields(line, head.delimiter)
            if not any(fields):
                continue
            if problem := self._problem(line, fields):
                raise LineError(number, problem)
            rows.append("\t".join(field.replace("\t", " ") for field in fields[: head.used]))
            row_lines.append(number)
        if not rows:
            return Columns({}, {}, len(lines), [])
        table = self._table("\n".join(rows).encode(), "\t", head.used, quoted=False, careful=True)
        columns = self._columns(table, careful=True, row_lines=row_lines)
        columns.line_count = len(lines)
        return columns

    def _problem(self, line: str, fields: list[str]) -> str | None:
        used = self._head.used
        if len(fields) < used:
            problem = f"{shown(line)} has only {len(fields)} of the {used} columns that other rows have"
            return f"{problem}. The file may be cut short: mend the row, or make the file again."
        if len(filled(fields)) > self._head.width:
            return f"{shown(line)} has more than the {used} columns of other rows. Mend it, or make the file again."
        if "\ufffd" in line:
            return f"the line {NOT_TEXT}"
        chromosome = fields[self._places["chr"]]
        if not chromosome or chromosome in _SUMS:
            return f"{shown(line)} names no chromosome. Mend or remove the row."
        return None


def _spelled(array: Any, role: str, columns: Columns) -> NDArray[Any]:
    """Numbers as programs and spreadsheets spell them: 1e+05, 12.0, 85,5."""
    import pyarrow.compute as pc

    text = pc.utf8_trim(array, " \t\u00a0")
    name = (WHOLE | SHARES)[role]

    def has(values: Any, pattern: str) -> NDArray[np.bool_]:
        return np.from_dlpack(pc.cast(pc.match_substring_regex(values, pattern), pa.uint8())).astype(bool)

    def refuse(wrong: NDArray[np.bool_], problem: str) -> None:
        if wrong.any():
            value = shown(text[int(wrong.argmax())].as_py())
            columns.refuse(wrong, f"{name} {{}} {problem}", np.broadcast_to(value, wrong.shape))

    decimal = pc.replace_substring(text, ",", ".")
    if role in SHARES:
        decimal = pc.utf8_rtrim(decimal, "% ") if role == "percent" else decimal
        refuse(~has(decimal, _DECIMAL) & ~has(decimal, _NO_SHARE), "is not a number. Mend or remove the row.")
        return np.from_dlpack(pc.cast(pc.replace_substring_regex(decimal, _NO_SHARE, "nan"), pa.float64()))
    refuse(has(text, THOUSANDS), "has a thousands separator or three decimals. Save it as plain digits.")
    refuse(~has(decimal, _DECIMAL), "is not a number. Give a whole number, or remove the row.")
    values = np.from_dlpack(pc.cast(decimal, pa.float64()))
    refuse(values < 0, "is negative. Give a whole number of 0 or more.")
    refuse(values > _LARGEST, f"is above the limit of {_LARGEST:,}. Check that the row is whole.")
    refuse(values != np.floor(values), "is not a whole number. Give reads as counted, not shares or scaled values.")
    rounded = has(text, MAYBE_ROUNDED)
    rounded[rounded] = [has_lost_digits(text[row].as_py()) for row in np.flatnonzero(rounded)]
    refuse(rounded, "has lost digits to scientific notation. Make the file again with numbers written in full.")
    return values.astype(np.uint32)
