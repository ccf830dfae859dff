"""Stretches of the genome that a user names: in a file, in a table, or as text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import MAX_POSITION
from gpudss.errors import InputError


@dataclass(frozen=True, eq=False)
class Intervals:
    """Regions in the order given, from `starts` to `ends`, 1-based and inclusive. They may overlap."""

    path: str
    chromosomes: tuple[str, ...]  # distinct
    numbers: NDArray[np.int32]  # each region's place in `chromosomes`
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    names: NDArray[Any] | None

    def __len__(self) -> int:
        return len(self.starts)

    @classmethod
    def from_frame(cls, frame: Any) -> "Intervals":
        """From a DataFrame with 1-based, inclusive chr, start and end."""
        if any(name not in getattr(frame, "columns", ()) for name in ("chr", "start", "end")):
            raise InputError("Give regions as a BED file, or as a DataFrame with columns chr, start and end.")
        starts, ends = bounds = np.stack([frame[name].to_numpy(np.float64) for name in ("start", "end")])
        if not ((starts >= 1) & (starts <= ends) & (ends <= MAX_POSITION) & (bounds == np.floor(bounds))).all():
            raise InputError("Each region needs whole numbers with 1 <= start <= end: they are 1-based and inclusive.")
        numbers, chromosomes = frame["chr"].map(str).factorize()
        names = np.array(list(map(str, frame["name"])), np.dtypes.StringDType()) if "name" in frame.columns else None
        return cls(
            "regions",
            tuple(chromosomes),
            numbers.astype(np.int32),
            starts.astype(np.int64),
            ends.astype(np.int64),
            names,
        )


def one_region(region: Any) -> tuple[str, int, int]:
    """The chromosome, start and end of "chr1:1,000-2,000", of "chr1", of a row of a table, or of those three."""
    if getattr(region, "ndim", 0) == 2 and len(region) == 1:
        region = region.iloc[0]
    try:
        if isinstance(region, str):
            match = re.fullmatch(r"(.+):\s*(\d[\d,]*)\s*-\s*(\d[\d,]*)", region := region.strip())
            parts = (
                (match[1], *(n.replace(",", "") for n in match.groups()[1:])) if match else (region, 1, MAX_POSITION)
            )
        elif isinstance(region, Mapping):
            parts = region["chr"], region["start"], region["end"]
        else:
            parts = (region.chr, region.start, region.end) if hasattr(region, "chr") else tuple(region)
        chromosome, start, end = parts
        if 1 <= int(start) <= int(end):
            return str(chromosome), int(start), int(end)
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise InputError("Give a region as 'chr1:1,000-2,000' (1-based, start before end), or as one row of a table.")
