"""Given regions or tiles, each with its sites' reads summed so that it can be tested as one unit."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.data.intervals import Intervals
from gpudss.data.sites import MAX_POSITION, PooledRegions, Sites
from gpudss.data.table import Rows, chosen, joined
from gpudss.errors import InputError, listed
from gpudss.io.bed import read_bed
from gpudss.options.execution import Execution
from gpudss.options.testing import Fitting
from gpudss.regions.sums import read_sums
from gpudss.runtime.engine import Engine

_REGION_BYTES = 120  # while regions are sorted and their sites are found


def as_intervals(regions: Any) -> Intervals:
    """Regions from a BED file, or from a DataFrame with 1-based, inclusive chr, start and end."""
    if isinstance(regions, Intervals):
        return regions
    return read_bed(regions) if isinstance(regions, str | PathLike) else Intervals.from_frame(regions)


def pooled_counts(counts: Counts, fitting: Fitting, execution: Execution) -> tuple[Counts, int]:
    """Counts whose units are the regions that hold a site, in the genome's order; and how many hold none."""
    sites, engine = counts.sites, Engine(counts.sites, counts.cells, len(counts.samples), execution)
    given = None if fitting.tiles else as_intervals(fitting.regions)
    regions = _tiles(sites, fitting.tiles or 1) if given is None else _known(sites, given)
    wanted = len(regions["chr"] if given is None else given)
    engine.budget.require(_REGION_BYTES * wanted, f"These {wanted:,} regions need", "use fewer or longer ones")
    regions = chosen(regions, np.lexsort((regions["end"], regions["start"], regions["chr"])))
    edges = sites.inside(regions["chr"], regions["start"], regions["end"])
    regions, edges = chosen(regions, held := edges[0] < edges[1]), edges[:, held]
    offsets = np.searchsorted(regions["chr"], np.arange(len(sites.chromosomes) + 1)).astype(np.int64)
    start, end, sizes = (values.astype(np.uint32) for values in (regions["start"], regions["end"], edges[1] - edges[0]))
    units = PooledRegions(sites.chromosomes, offsets, start, end, sizes, regions.get("name"))
    cells = read_sums(engine, edges, counts.most_depth)
    engine.close()
    return Counts.of(units, cells, counts.samples), wanted - len(units)


def _known(sites: Sites, given: Intervals) -> Rows:
    """The regions on chromosomes that the counts have."""
    numbers = np.array([sites.numbers.get(name, -1) for name in given.chromosomes], np.int32)[given.numbers]
    if len(given) and (numbers < 0).all():
        raise InputError.at(
            given.path, None,
            f"its chromosomes ({listed(list(given.chromosomes))}) are not those of the counts "
            f"({listed(list(sites.chromosomes))}). Name them alike.",
        )  # fmt: skip
    named = {} if given.names is None else {"name": given.names}
    return chosen({"chr": numbers, "start": given.starts, "end": given.ends, **named}, numbers >= 0)


def _tiles(sites: Sites, length: int) -> Rows:
    """The tiles that hold a site. They start at positions 1, length + 1, and so on."""

    def distinct(chromosome: NDArray[Any], start: NDArray[Any]) -> Rows:
        new = (np.diff(chromosome, prepend=-1) != 0) | (np.diff(start, prepend=-1) != 0)
        return {"chr": chromosome[new], "start": start[new]}

    parts = []
    for first in range(0, max(len(sites), 1), step := 1 << 20):
        chromosome, pos = sites.places(slice(first, min(first + step, len(sites)))).values()
        parts.append(distinct(chromosome, pos - (pos - 1) % length))
    tiles = distinct(*joined(parts).values())
    return tiles | {"end": np.minimum(tiles["start"] + (length - 1), MAX_POSITION)}
