"""Result tables as TSV, gzipped TSV or Parquet: encoded a block at a time on any thread, and written in order."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from gpudss.data.table import Block
from gpudss.errors import InputError

SITE_FORMATS = "tsv", "tsv.gz", "parquet", "none"
FORMULA_START = r"^(?=[=+\-@\t\r].)"  # what a spreadsheet would run
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')


def _strings(values: Sequence[str]) -> Any:
    """Arrow arrays are made from buffers here, because `pyarrow.array` imports pandas, which takes half a second."""
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(encoded), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def _numbers(values: NDArray[Any]) -> Any:
    valid = None
    if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
        valid = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def _write_rows(columns: Sequence[Any], sink: Any, quoted: bool) -> None:
    missing = _strings(["NA"])[0]  # the writer's own option for this needs pyarrow 26
    columns = [column.cast(pa.string()).fill_null(missing) if column.null_count else column for column in columns]
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=8192, delimiter="\t", quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, names=[""] * len(columns)), sink, options)


class Encoder:
    """Turns blocks, whose `chr` holds places in `chromosomes`, into what `table_file` takes for this file name."""

    def __init__(self, name: str, chromosomes: Sequence[str]) -> None:
        self._name, self._chromosomes = name, _strings(chromosomes)
        self._quoted = bool(_NEEDS_QUOTES.search("".join(chromosomes)))

    def __call__(self, block: Block, *, header: bool) -> Any:
        as_text, quoted, arrays = not self._name.endswith(".parquet"), self._quoted, []
        for name, values in block.items():
            if name == "chr":
                arrays.append(
                    pa.DictionaryArray.from_arrays(_numbers(values.astype(np.int32)), self._chromosomes, safe=False)
                )
            elif values.dtype == object:
                arrays.append(
                    _strings([re.sub(FORMULA_START, "'", text) for text in values] if as_text else list(values))
                )
                quoted = quoted or bool(_NEEDS_QUOTES.search("".join(values)))
            else:
                arrays.append(_numbers(values if as_text or values.dtype.kind == "f" else values.astype(np.int64)))
        if not as_text:
            batch = pa.RecordBatch.from_arrays(arrays, names=list(block))
            return batch.cast(batch.schema.set(0, pa.field("chr", pa.string())))
        text = pa.BufferOutputStream()
        if header:
            _write_rows([_strings([name]) for name in block], text, bool(_NEEDS_QUOTES.search("".join(block))))
        _write_rows(arrays, text, quoted)
        if not self._name.endswith(".gz"):
            return text.getvalue()
        from isal import isal_zlib

        return isal_zlib.compress(text.getvalue(), 1, wbits=31)  # gzip members may follow one another


@contextlib.contextmanager
def table_file(path: Path) -> Iterator[Callable[[Any], Any]]:
    """A function that appends an encoded block to the file."""
    with path.open("wb") as file, contextlib.ExitStack() as writers:
        if path.suffix != ".parquet":
            yield file.write
            return
        from pyarrow import parquet

        opened: list[Any] = []

        def write(batch: Any) -> None:
            if not opened:
                options = {"compression": "lz4", "use_dictionary": ["chr"], "write_statistics": batch.schema.names[:2]}
                opened.append(writers.enter_context(parquet.ParquetWriter(file, batch.schema, **options)))
            opened[0].write_batch(batch)

        yield write


def write_table(path: Path, block: Block, chromosomes: Sequence[str], *, header: bool = True) -> None:
    with table_file(path) as write:
        write(Encoder(path.name, chromosomes)(block, header=header))


def table_batches(path: Path, columns: Sequence[str], *, text: Sequence[str] = ("chr", "name")) -> Iterator[Any]:
    """Record batches of some columns of a table. In a text file, numbers are floats and NA is null."""
    try:
        if path.suffix == ".parquet":
            from pyarrow import parquet

            yield from parquet.ParquetFile(path).iter_batches(columns=list(columns))
            return
        types = {name: pa.string() if name in text else pa.float64() for name in columns}
        types |= {name: pa.int64() for name in ("pos", "start", "end", "nCG") if name in types}
        yield from pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(block_size=1 << 23),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(columns)),
        )
    except (OSError, pa.ArrowException) as error:
        raise InputError.at(path, None, f"cannot be read ({error}). If it was changed, run the test again.") from error
