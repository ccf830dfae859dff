"""What is known about each sample."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpudss.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class Covariate(NamedTuple):
    """One column of a sample sheet, as text, in the samples' order. A missing value is None.

    `levels` is set where the column was declared a factor, as a pandas Categorical is; the first is the reference.
    """

    values: tuple[str | None, ...]
    levels: tuple[str, ...] | None = None

    def take(self, rows: Sequence[int]) -> "Covariate":
        return self._replace(values=tuple(self.values[row] for row in rows))


class Covariates(dict[str, Covariate]):
    """Each covariate by name, for some samples. `to_frame()` gives them as a DataFrame."""

    def __init__(self, samples: Sequence[str] = (), columns: Mapping[str, Covariate] | None = None) -> None:
        super().__init__(columns or {})
        self.samples = tuple(samples)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each sample, as text. A declared factor is categorical."""
        import pandas as pd

        columns = {
            name: pd.Categorical(values, levels) if levels else values for name, (values, levels) in self.items()
        }
        return pd.DataFrame(columns, index=pd.Index(self.samples, name="sample"))


def match_covariates(table: Any, samples: Sequence[str]) -> dict[str, Covariate]:
    """Covariates for `samples`, matched by name.

    `table` is a DataFrame, or a mapping that makes one, with the sample names in a `sample` column or as its index.
    It may also be the `covariates` of a `Counts`.
    """
    import pandas as pd

    table = table.to_frame() if isinstance(table, Covariates) else table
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
