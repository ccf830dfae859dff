"""Tables as TSV, gzipped TSV or Parquet: made a piece at a time on any thread, and written in order."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpudss.backend.fusion import fused
from gpudss.data.table import Rows
from gpudss.kernels.common import SMALLEST_ROUNDED, six_digits
from gpudss.runtime.threads import threaded_map

SITE_FORMATS = "tsv", "tsv.gz", "parquet", "none"
FORMULA_START = r"^(?=[=+\-@\t\r].)"  # what a spreadsheet would run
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
    suffix = path.suffix if suffix is None else suffix
    names, as_text, count = pl.Series(chromosomes, dtype=pl.String), suffix != ".parquet", 0

    def encode(numbered: tuple[int, _Piece]) -> tuple[int, Any]:
        rows = rows_of(numbered[1])
        frame = pl.DataFrame([_series(name, values, names, as_text) for name, values in rows.items()])
        return len(frame), _text(frame, header and not numbered[0], suffix == ".gz") if as_text else frame

    def encoded() -> Iterator[Any]:
        nonlocal count
        for size, part in threaded_map(encode, enumerate(pieces), threads):
            count += size
            yield part

    with path.open("ab") as file:
        if as_text:
            file.writelines(encoded())
        else:
            _write_parquet(encoded(), file)
    return count


def _series(name: str, values: NDArray[Any], chromosomes: pl.Series, as_text: bool) -> pl.Series:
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
    rounded, size = fused(six_digits)(values), np.abs(values)
    if len(tiny := np.flatnonzero((size < SMALLEST_ROUNDED) & (size > 0.0))):
        rounded[tiny] = [float(f"{value:.5e}") for value in values[tiny].tolist()]
    return rounded


def _text(frame: pl.DataFrame, header: bool, packed: bool) -> Any:
    text = io.BytesIO()
    frame.write_csv(text, separator="\t", null_value="NA", include_header=header)
    if not packed:
        return text.getbuffer()
    from isal import isal_zlib

    return isal_zlib.compress(text.getbuffer(), 1, wbits=31)  # gzip members may follow one another


def _write_parquet(frames: Iterator[pl.DataFrame], file: Any) -> None:
    from polars.io.plugins import register_io_source

    first, failure = next(frames), []

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            yield first
            yield from frames
        except Exception as error:  # Polars would raise one of its own, with only the text
            failure.append(error)

    register_io_source(source, schema=first.schema).sink_parquet(file, compression="lz4")
    if failure:
        raise failure[0]
