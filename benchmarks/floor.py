"""The least that a run from Bismark coverage files can cost: inflating, parsing and writing, with no statistics.

    python -m benchmarks.floor SHEET SITES OUT

It parses the four columns that matter and writes a table of SITES rows like the default method's, on every core.
"""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from gpudss.io.tables import write_table
from gpudss.io.text import TextFile
from gpudss.runtime.resources import usable_cores

_ROWS = 1 << 15


def parse(path):
    schema = {name: pl.UInt32 if name in "pmu" else pl.String for name in "cpesmu"}
    for block in TextFile(path).blocks():
        pl.scan_csv(block, separator="\t", has_header=False, schema=schema, quote_char=None).select(*"cpmu").collect()


def main(sheet, sites, out):
    with sheet.open() as file, ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(parse, [sheet.with_name(row["path"]) for row in csv.DictReader(file, delimiter="\t")]))
    rng = np.random.default_rng(0)
    block = {"chr": np.zeros(_ROWS, np.int32), "pos": rng.integers(1, 10**8, _ROWS)}
    block |= {f"value{k}": rng.random(_ROWS) for k in range(7)}
    block |= {f"count{k}": rng.integers(0, most, _ROWS) for k, most in enumerate((100, 100, 4, 4))}
    out.unlink(missing_ok=True)
    write_table(out, lambda _: block, range(0, sites, _ROWS), ["chr1"], threads=usable_cores())


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
