"""A test's results for every unit, kept on a device, in memory or in a temporary file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, to_host
from gpudss.data import schema
from gpudss.data.sites import Sites

if TYPE_CHECKING:
    import pandas as pd

BLOCK_SITES = 1 << 15
Rows: TypeAlias = dict[str, NDArray[Any]]  # some rows of a table, in host memory; `chr` holds chromosomes' numbers


@dataclass(frozen=True, eq=False)
class SiteTable:
    """An untested unit has a NaN `stat`, and a row only if `untested_rows` is set."""

    sites: Sites
    columns: Mapping[str, Array]
    untested_rows: bool = True
    pval: str = "pval"  # what the p-values and their adjustment are called
    fdr: str = "fdr"

    @property
    def names(self) -> list[str]:
        return [*self.sites.places(slice(0, 0)), *self.columns]

    def rows(self, start: int, stop: int, names: Sequence[str] | None = None) -> Rows:
        """The rows of units `start` to `stop`."""
        places = self.sites.places(slice(start, stop))
        rows = {
            name: places[name] if name in places else to_host(self.columns[name][..., start:stop])
            for name in names or self.names
        }
        if self.untested_rows or (tested := ~np.isnan(to_host(self.columns["stat"][..., start:stop]))).all():
            return rows
        return chosen(rows, np.flatnonzero(tested))

    def spans(self, step: int = BLOCK_SITES) -> Iterator[tuple[int, int]]:
        """Ranges of units of a size to handle at once; at least one."""
        size = len(self.sites)
        return ((start, min(start + step, size)) for start in range(0, max(size, 1), step))


def chosen(rows: Rows, index: NDArray[Any] | slice) -> Rows:
    """Along each array's last axis. NumPy takes twice as long for `[..., index]`."""
    return {name: values.T[index].T for name, values in rows.items()}


def joined(parts: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}


def as_frame(rows: Rows, chromosomes: Sequence[str]) -> "pd.DataFrame":
    """Rows as a DataFrame, each column in its declared type. It may share their memory."""
    import pandas as pd

    def typed(name: str, values: NDArray[Any]) -> Any:
        if (dtype := schema.column(name).dtype) == "category":
            return pd.Categorical.from_codes(values, list(chromosomes), validate=False)
        return values.astype(object if dtype == "str" else dtype, copy=False)

    return pd.DataFrame({name: typed(name, values) for name, values in rows.items()}, copy=False)
