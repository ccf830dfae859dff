"""A result with its regions and its record, from a run's folder or from memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import gpudss
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.data.table import Rows, SiteTable, as_frame, chosen
from gpudss.errors import InputError
from gpudss.io.run.folder import SavedRun
from gpudss.methods import caller_for
from gpudss.options.thresholds import Thresholds
from gpudss.regions.caller import region_reads

if TYPE_CHECKING:
    import pandas as pd

_BATCH_SITES = 1 << 18


@dataclass(frozen=True, eq=False)
class Reported:
    result: Result
    regions: "pd.DataFrame"  # as in dmrs.tsv
    record: Mapping[str, Any]  # as in run.json

    @classmethod
    def of_run(cls, run: SavedRun) -> "Reported":
        return cls(run.result(partial=True), run.regions(), run.record)

    @classmethod
    def of_result(cls, result: Result, thresholds: Thresholds) -> "Reported":
        caller, provenance = caller_for(result, thresholds), counts_of(result).provenance
        found, loci = caller.regions(result), len(caller.loci(result)["stat"])
        calls = {
            "count": len(found.rows["chr"]),
            "loci": loci,
            "settings": asdict(caller),
            "note": " ".join(found.notes),
        }
        record = {"versions": {"gpudss": gpudss.__version__}, **result.info, **provenance, "regions": calls}
        return cls(result, as_frame(found.rows, result.table.sites.chromosomes), record)

    @property
    def counts(self) -> Counts:
        return counts_of(self.result)

    @property
    def table(self) -> SiteTable | None:
        """Each unit's statistics. A folder of format 1 may have kept none."""
        return self.result.table if "stat" in self.result.columns else None

    @cached_property
    def places(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """Each region's chromosome number, start and end."""
        numbers = self.regions["chr"].astype(str).map(self.counts.sites.numbers)
        return numbers.to_numpy(np.int64), *(self.regions[name].to_numpy(np.int64) for name in ("start", "end"))

    def region_reads(self, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The methylated and the total reads in the first `count` regions, each (samples, regions)."""
        rows = {name: column[:count] for name, column in zip(("chr", "start", "end"), self.places, strict=True)}
        return region_reads(self.result, rows)(np.arange(len(rows["chr"])))


def counts_of(result: Result) -> Counts:
    if result.counts is None:
        raise InputError(
            "A table from R's DSS holds no counts, so its samples cannot be shown. Start from the count files."
        )
    return result.counts


def tested_rows(table: SiteTable, names: Sequence[str]) -> Iterator[Rows]:
    """The named columns of the tested units, a batch at a time."""
    for span in table.spans(_BATCH_SITES):
        rows = table.rows(*span, [*names, "stat"])
        yield rows if (tested := ~np.isnan(rows["stat"])).all() else chosen(rows, tested)
