"""The `state` folder of a run: what reports, plots and new thresholds need, so that none reads the inputs again."""

import json
from bisect import bisect_right
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpudss.backend.arrays import to_host
from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.sites import Sites
from gpudss.data.storage import Cells
from gpudss.errors import InputError

STATE = "state"
NAMES, ARRAYS, COUNTS = (f"{STATE}/{name}" for name in ("names.json", "arrays.npz", "counts.arrow"))
_BLOCK_CELLS = 1 << 21


def write_state(folder: Path, counts: Counts, arrays: Mapping[str, NDArray[Any]], store: str | None) -> None:
    """Everything but the counts themselves. With `store`, they are read from there instead of from a copy."""
    (folder / STATE).mkdir()
    names = {"chromosomes": counts.sites.chromosomes, "samples": counts.samples, "covariates": counts.covariates}
    (folder / NAMES).write_text(json.dumps(names | {"store": store}), encoding="utf-8")
    np.savez(folder / ARRAYS, offsets=counts.sites.offsets, pos=counts.sites.pos, **arrays)  # type: ignore[arg-type]


def write_counts(folder: Path, counts: Counts) -> None:
    """An Arrow file with a batch for each block of sites. Its columns are (samples, sites) arrays, flattened."""
    size, step = len(counts), max(_BLOCK_CELLS // len(counts.samples), counts.cells.grain, 1)
    kind = pa.from_numpy_dtype(to_host(counts.cells.read(0, 0)[1]).dtype)
    schema = pa.schema({"methylated": kind, "total": kind})
    with (folder / COUNTS).open("wb") as file, pa.ipc.new_file(file, schema) as writer:
        for start in range(0, max(size, 1), step):
            flat = [to_host(part).ravel() for part in counts.cells.read(start, min(start + step, size))]
            columns = [pa.Array.from_buffers(kind, len(part), [None, pa.py_buffer(part)]) for part in flat]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


class _SavedCells(Cells):
    def __init__(self, path: Path, samples: int) -> None:
        reader = pa.ipc.open_file(pa.memory_map(str(path)))
        batches = (reader.get_batch(k) for k in range(reader.num_record_batches))
        self._blocks = [[column.to_numpy().reshape(samples, -1) for column in batch.columns] for batch in batches]
        self._starts = np.cumsum([0, *(x.shape[1] for x, _ in self._blocks[:-1])]).tolist()

    def read(self, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any]]:
        first, last = bisect_right(self._starts, start) - 1, bisect_right(self._starts, max(stop - 1, start))
        parts = [
            [values[:, max(start - at, 0) : stop - at] for values in block]
            for at, block in zip(self._starts[first:last], self._blocks[first:last], strict=True)
        ]
        x, n = (np.concatenate(pieces, axis=1) for pieces in zip(*parts, strict=True))
        return x, n


def read_state_counts(folder: Path, arrays: Mapping[str, NDArray[Any]]) -> Counts:
    names = json.loads((folder / NAMES).read_text(encoding="utf-8"))
    sites, samples = Sites(tuple(names["chromosomes"]), arrays["offsets"], arrays["pos"]), names["samples"]
    if names["store"] is None:
        cells: Cells = _SavedCells(folder / COUNTS, len(samples))
    else:
        from gpudss.io.read import read_counts

        stored = read_counts(names["store"], samples=samples)
        if not np.array_equal(stored.sites.pos, sites.pos):
            raise InputError.at(
                names["store"], None, f"has changed since {folder} was made from it. Run the test again."
            )
        cells = stored.cells
    covariates = {
        name: Covariate(tuple(values), levels and tuple(levels))
        for name, (values, levels) in names["covariates"].items()
    }
    return Counts.of(sites, cells, samples, covariates)
