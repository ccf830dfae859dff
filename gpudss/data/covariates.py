"""What is known about each sample."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpudss.errors import InputError


class Covariate(NamedTuple):
    """One column of a sample sheet, as text, in the samples' order. A missing value is None.

    `levels` is set where the column was declared a factor, as a pandas Categorical is; the first is the reference.
    """

    values: tuple[str | None, ...]
    levels: tuple[str, ...] | None = None

    def take(self, rows: Sequence[int]) -> "Covariate":
        return self._replace(values=tuple(self.values[row] for row in rows))


def match_covariates(table: Any, samples: Sequence[str]) -> dict[str, Covariate]:
    """Covariates for `samples`, matched by name.

    `table` is a DataFrame, or a mapping that makes one, with the sample names in a `sample` column or as its index.
    """
    import pandas as pd

    frame = pd.DataFrame(table) if isinstance(table, Mapping) else table
    if "sample" in frame.columns:
        frame = frame.set_index("sample")
    elif isinstance(frame.index, pd.RangeIndex):
        raise InputError("Covariates are matched to samples by name. Add a 'sample' column, or index them by sample.")
    frame = frame.set_axis([str(name) for name in frame.index])
    if frame.index.has_duplicates:
        twice = frame.index[frame.index.duplicated()][0]
        raise InputError(f"The covariates list sample {twice!r} twice. Keep one row for each sample.")
    if absent := [name for name in samples if name not in frame.index]:
        raise InputError(f"The covariates have no row for {', '.join(absent)}. Add one for every sample.")
    return {
        str(name): Covariate(
            tuple(None if pd.isna(value) else str(value) for value in column),
            tuple(map(str, column.cat.categories)) if isinstance(column.dtype, pd.CategoricalDtype) else None,
        )
        for name, column in frame.loc[list(samples)].items()
    }
