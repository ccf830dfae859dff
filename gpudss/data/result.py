"""The result of one test, as plain data."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, is_device_array, namespace, near, to_host
from gpudss.data import schema
from gpudss.data.counts import Counts
from gpudss.data.table import SiteTable, as_frame
from gpudss.errors import InputError
from gpudss.options.execution import Execution
from gpudss.runtime.resources import thread_count
from gpudss.runtime.threads import threaded_map

if TYPE_CHECKING:
    import pandas as pd

_GATHER_SITES = 1 << 18


@dataclass(frozen=True)
class Question:
    """What was tested, in words and sample names."""

    name: str
    description: str
    labels: Sequence[str] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    signed: bool = True
    support: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the samples behind reads1, covered1...


@dataclass(frozen=True)
class Tally:
    """How many units there were, and why some were not tested."""

    read: int
    tested: int
    significant: int  # at an FDR of 0.05
    dropped: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each site's statistics. `to_frame()` gives them all, `result["pval"]` one column, and `schema` their meanings.

    `notes` holds what you should know about the test, and `info` what was tested and how: settings, priors, the
    design, and how many sites were dropped and why.
    """

    table: SiteTable
    method: str
    question: Question
    tally: Tally
    counts: Counts | None = None  # of the samples that were tested, at sites
    candidates: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # what the method's region caller needs
    sample_table: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a value for each of the counts' samples
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)  # for the record only: settings, device, design, priors
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    execution: Execution = field(default_factory=Execution)  # the limits for later passes, such as calling regions

    @property
    def info(self) -> dict[str, Any]:
        settings = {"method": self.method, **self.details.get("settings", {}), "units": self.table.sites.noun}
        return {**self.details, "settings": settings, "test": asdict(self.question), "sites": asdict(self.tally)}

    @property
    def columns(self) -> list[str]:
        return self.table.names

    @property
    def schema(self) -> dict[str, schema.Column]:
        """Each column's type and meaning."""
        return {name: schema.column(name) for name in self.columns}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(self.table.sites) if self.table.untested_rows else self.tally.tested

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __getitem__(self, key: Any) -> Array:
        """One column, on the device that holds it. A list of columns, a mask or a slice of rows gives a DataFrame."""
        if not isinstance(key, str):
            named = isinstance(key, list | tuple) and all(isinstance(name, str) for name in key)
            return self.to_frame(key) if named else self.to_frame()[key]
        column = self.table.columns.get(key)
        if is_device_array(column) and is_device_array(stat := self.table.columns["stat"]):
            with near(stat):
                xp, values = namespace(stat), column if self.table.untested_rows else column[stat == stat]  # type: ignore[index]
                return xp.astype(values, getattr(xp, schema.column(key).dtype), copy=False)
        return self.to_frame([key])[key].to_numpy()

    def to_frame(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """The table, or the named columns of it, in the order of the genome."""
        table, names = self.table, [columns] if isinstance(columns, str) else list(columns or self.columns)
        if unknown := [name for name in names if name not in self.columns]:
            raise InputError(f"The result has no column {unknown[0]!r}. It has {', '.join(self.columns)}.")
        # Touching new memory is most of the cost, so threads write each value once, in its final type.
        spans = list(table.spans(_GATHER_SITES))
        threads = min(thread_count(self.execution.threads), len(spans))
        starts = np.cumsum([0, *threaded_map(lambda span: _row_count(table, *span), spans, threads)])
        kinds = {name: values.dtype for name, values in table.rows(0, 0, names).items()}
        if "chr" in kinds:  # as pandas keeps a category's codes
            kinds["chr"] = np.min_scalar_type(-len(table.sites.chromosomes) - 2)
        whole = {name: np.empty(starts[-1], np.int64 if kind.kind == "u" else kind) for name, kind in kinds.items()}

        def fill(k: int) -> None:
            (start, stop), place = spans[k], slice(starts[k], starts[k + 1])
            direct = [name for name in names if name in table.columns and place.stop - place.start == stop - start]
            for name in direct:
                to_host(table.columns[name][..., start:stop], whole[name][place])
            if rest := [name for name in names if name not in direct]:
                for name, values in table.rows(start, stop, rest).items():
                    whole[name][place] = values

        list(threaded_map(fill, range(len(spans)), threads))
        return as_frame(whole, table.sites.chromosomes)

    def __repr__(self) -> str:
        return (
            f"<Result: {self.question.description}, by the {self.method} method; "
            f"{self.tally.tested:,} {self.table.sites.noun} tested, {self.tally.significant:,} at FDR 0.05>"
        )

    def _repr_html_(self) -> str:
        head = as_frame(self.table.rows(0, min(len(self.table.sites), 1000)), self.table.sites.chromosomes).head()
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in (repr(self)[1:-1], *self.notes))
        return lines + head.to_html(index=False)


def _row_count(table: SiteTable, start: int, stop: int) -> int:
    if table.untested_rows:
        return stop - start
    with near(stat := table.columns["stat"][..., start:stop]):
        return int(namespace(stat).count_nonzero(stat == stat))
