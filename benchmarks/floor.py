"""The least that a run from Bismark coverage files can cost: inflating, parsing and writing, with no statistics.

    python -m benchmarks.floor SHEET SITES OUT

It parses the four columns that matter and writes a table of SITES rows like the default method's, on every core.
"""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from isal import igzip

from gpudss.io.tables import Encoder
from gpudss.runtime.resources import usable_cores
from gpudss.runtime.threads import threaded_map

_ROWS = 1 << 15


def parse(path):
    types = {"f0": pa.binary()} | dict.fromkeys(("f1", "f4", "f5"), pa.uint32())
    with igzip.open(path) as file:
        batches = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(use_threads=False, autogenerate_column_names=True),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
        return sum(map(len, batches))


def main(sheet, sites, out):
    with sheet.open() as file, ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(parse, [sheet.with_name(row["path"]) for row in csv.DictReader(file, delimiter="\t")]))
    rng = np.random.default_rng(0)
    block = {"chr": np.zeros(_ROWS, np.int32), "pos": rng.integers(1, 10**8, _ROWS)}
    block |= {f"value{k}": rng.random(_ROWS) for k in range(7)}
    block |= {f"count{k}": rng.integers(0, most, _ROWS) for k, most in enumerate((100, 100, 4, 4))}
    encode = Encoder(out.name, ["chr1"])
    with out.open("wb") as file:
        file.writelines(threaded_map(lambda _: encode(block, header=False), range(0, sites, _ROWS), usable_cores()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
