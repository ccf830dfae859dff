"""Tables as TSV, gzipped TSV or Parquet: made a piece at a time on any thread, and written in order."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.fusion import fused
from gpudss.backend.jit import native
from gpudss.data.table import Rows
from gpudss.kernels.common import six_digits
from gpudss.runtime.threads import threaded_map

if TYPE_CHECKING:
    import polars as pl

SITE_FORMATS = "tsv", "tsv.gz", "parquet", "none"
FORMULA_START = r"^(?=[=+\-@\t\r].)"  # what a spreadsheet would run
_TEXT: dict[str, Any] = {"separator": "\t", "null_value": "NA"}
_COMPILE_FROM_ROWS = 50_000
_Piece = TypeVar("_Piece")


def write_table(
    path: Path,
    rows_of: Callable[[_Piece], Rows],
    pieces: Iterable[_Piece],
    chromosomes: Sequence[str],
    *,
    threads: int = 1,
    header: bool = True,
    suffix: str | None = None,
) -> int:
    """Write the rows of one or more pieces to a new file or a stream, and return how many there were.

    Text has six significant digits, and Parquet full precision. `suffix` chooses the format, if not the path's own.
    """
    import polars as pl

    suffix, names, count = path.suffix if suffix is None else suffix, pl.Series(chromosomes, dtype=pl.String), 0

    def encode(numbered: tuple[int, _Piece]) -> tuple[int, Any]:
        rows = rows_of(numbered[1])
        frame = pl.DataFrame(
            {name: _series(name, values, names, suffix != ".parquet") for name, values in rows.items()}
        )
        return len(frame), _gzipped(frame, header and not numbered[0]) if suffix == ".gz" else frame

    def encoded() -> Iterator[Any]:
        nonlocal count
        for size, part in threaded_map(encode, enumerate(pieces), threads):
            count += size
            yield part

    with path.open("ab") as file:
        if suffix == ".gz":
            file.writelines(encoded())
        elif suffix == ".parquet":
            _stream(encoded(), lambda table: table.sink_parquet(file, compression="snappy"))
        else:
            _stream(encoded(), lambda table: table.sink_csv(file, include_header=header, **_TEXT))
    return count


def _series(name: str, values: NDArray[Any], chromosomes: "pl.Series", as_text: bool) -> "pl.Series":
    import polars as pl

    if name == "chr":
        return chromosomes.gather(values).alias(name)
    if values.dtype.kind == "f":
        return pl.Series(name, _rounded(values) if as_text else values, nan_to_null=True)
    if values.dtype.kind in "iu":
        return pl.Series(name, values if as_text else values.astype(np.int64))
    texts = values.tolist()
    return pl.Series(name, [re.sub(FORMULA_START, "'", text) for text in texts] if as_text else texts, pl.String)


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The floats nearest to each value's first six digits, which are printed as just those."""
    with native.compiling(len(values) >= _COMPILE_FROM_ROWS):
        rounded, inexact = fused(six_digits)(values)
    if len(tiny := np.flatnonzero(inexact)):  # Polars reads these from their digits
        import polars as pl

        power = 5 - np.floor(np.log10(np.abs(values[tiny]))).astype(np.int64)
        digits = np.rint(values[tiny] * 10.0 ** (power // 2) * 10.0 ** (power - power // 2)).astype(np.int64)
        text = pl.Series(digits).cast(pl.String) + "e-" + pl.Series(power).cast(pl.String)
        rounded[tiny] = text.cast(pl.Float64).to_numpy()
    return np.asarray(rounded)


def _gzipped(frame: "pl.DataFrame", header: bool) -> bytes:
    """One gzip member. They may follow one another, so threads can make them side by side."""
    from isal import isal_zlib

    frame.write_csv(text := io.BytesIO(), include_header=header, **_TEXT)
    return isal_zlib.compress(text.getbuffer(), 1, wbits=31)


def _stream(frames: Iterator["pl.DataFrame"], sink: Callable[["pl.LazyFrame"], Any]) -> None:
    """Let Polars draw the frames, and format and write them on its own threads."""
    from polars.io.plugins import register_io_source

    first, failure = next(frames), []

    def source(*_: Any) -> Iterator["pl.DataFrame"]:
        try:
            yield first
            yield from frames
        except Exception as error:  # Polars would raise one of its own, with only the text
            failure.append(error)

    sink(register_io_source(source, schema=first.schema))
    if failure:
        raise failure[0]
