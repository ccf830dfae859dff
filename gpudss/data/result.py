"""The result of one test."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, is_device_array, namespace, near
from gpudss.data.counts import Counts
from gpudss.data.table import Block, SiteTable
from gpudss.errors import InputError
from gpudss.runtime.engine import Engine
from gpudss.runtime.threads import threaded_map
from gpudss.stats.runs import Candidates

if TYPE_CHECKING:
    import pandas as pd

_GATHER_SITES = 1 << 18


@dataclass(eq=False, repr=False)
class Result:
    """Each site's statistics. `to_frame()` gives them all, and `result["pval"]` one column.

    `info` says what was tested and how: settings, priors, the design, and how many sites were dropped and why.
    """

    table: SiteTable
    info: dict[str, Any]
    engine: Engine  # runs over the table's sites
    counts: Counts | None = None  # of the samples that were tested
    counts_engine: Engine | None = None  # another engine where the table's rows are given regions
    candidates: Candidates | None = None

    @property
    def method(self) -> str:
        return str(self.info["settings"]["method"])

    @property
    def columns(self) -> list[str]:
        return self.table.names

    def __len__(self) -> int:
        return len(self.table.sites) if self.table.untested_rows else int(self.info["sites"]["tested"])

    def __getitem__(self, name: str) -> Array:
        """One column, with a value for each row of the table, on the device that holds it."""
        column = self.table.columns.get(name)
        if is_device_array(column) and is_device_array(stat := self.table.columns["stat"]):
            with near(stat):
                return column if self.table.untested_rows else column[stat == stat]  # type: ignore[index]
        return self.to_frame([name])[name].to_numpy()

    def to_frame(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """The table, or the named columns of it, in the order of the genome."""
        if unknown := [name for name in columns or () if name not in self.columns]:
            raise InputError(f"The result has no column {unknown[0]!r}. It has {', '.join(self.columns)}.")
        block = _gather(self.table, list(columns or self.columns), self.engine.memory.threads)
        return as_frame(block, self.table.chromosomes, copy=False)

    def __repr__(self) -> str:
        sites, units = self.info["sites"], self.info["settings"]["units"]
        return (
            f"<Result: {self.info['test']['description']}, by the {self.method} method; "
            f"{sites['tested']:,} {units} tested, {sites['significant']:,} at FDR 0.05>"
        )

    def _repr_html_(self) -> str:
        head = as_frame(self.table.block(0, min(len(self.table.sites), 1000)), self.table.chromosomes).head()
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{head.to_html(index=False)}"


def _gather(table: SiteTable, names: list[str], threads: int) -> Block:
    """Whole columns in new host memory. Touching that is most of the cost, so threads write each value once."""
    spans = list(table.spans(_GATHER_SITES))
    rows = np.cumsum([0, *(_row_count(table, *span) for span in spans)])
    whole = {name: np.empty(rows[-1], _signed(values)) for name, values in table.block(0, 0, names).items()}

    def fill(k: int) -> None:
        for name, values in table.block(*spans[k], names).items():
            whole[name][rows[k] : rows[k + 1]] = values

    list(threaded_map(fill, range(len(spans)), threads))
    return whole


def _row_count(table: SiteTable, start: int, stop: int) -> int:
    if table.untested_rows:
        return stop - start
    with near(stat := table.columns["stat"][..., start:stop]):
        return int(namespace(stat).count_nonzero(stat == stat))


def _signed(values: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype(np.int64) if values.dtype.kind == "u" else values.dtype  # unsigned would wrap for users


def as_frame(block: Block, chromosomes: Sequence[str], *, copy: bool = True) -> "pd.DataFrame":
    """Columns whose `chr` holds places in `chromosomes`, as a DataFrame; with `copy`, it shares no memory with them."""
    import pandas as pd

    def plain(name: str, values: NDArray[Any]) -> Any:
        if name == "chr":
            return pd.Categorical.from_codes(values, list(chromosomes))
        return values.astype(_signed(values), copy=copy)

    return pd.DataFrame({name: plain(name, values) for name, values in block.items()}, copy=False)
