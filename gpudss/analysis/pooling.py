"""Given regions or tiles, each with its sites' reads summed so that it can be tested as one site."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.analysis.intervals import read_sums
from gpudss.data.sites import KEY_SHIFT, MAX_POSITION, POSITION_MASK, Sites
from gpudss.data.storage import ArrayCells
from gpudss.data.table import Units
from gpudss.errors import InputError, ResourceError
from gpudss.io.bed import Intervals, read_bed
from gpudss.io.fields import listed
from gpudss.methods.dss.two_group import FILTER_SPAN
from gpudss.runtime.engine import Engine
from gpudss.runtime.resources import describe_bytes

_A_CHROMOSOME = 1 << 24


def unit_sites(count: int) -> Sites:
    """Stand-in positions, too far apart for any window."""
    index = np.arange(count, dtype=np.int64)
    keys = (index // _A_CHROMOSOME) << KEY_SHIFT | (index % _A_CHROMOSOME * FILTER_SPAN + 1)
    return Sites.from_keys(map(str, range(count // _A_CHROMOSOME + 1)), keys)


def pool_regions(engine: Engine, regions: Any, tiles: int | None) -> tuple[ArrayCells, Units, int]:
    """The pooled counts of the regions that hold a site, in the genome's order, and how many hold none."""
    sites = engine.sites
    first, last, names, given = _tiles(sites, tiles) if tiles else _keys(sites, as_intervals(regions))
    edges = sites.ranges(first, last)
    order = np.lexsort((last, first))
    order = order[edges[0, order] < edges[1, order]]
    first, last, edges = first[order], last[order], edges[:, order]
    if (size := 16 * engine.samples * len(order)) > 2 * engine.memory.spare:
        raise ResourceError(
            f"The regions' counts need {describe_bytes(size)}. Raise --memory, or use fewer or longer ones."
        )
    places = (first >> KEY_SHIFT).astype(np.int32), first & POSITION_MASK, last & POSITION_MASK
    units = Units(sites.chromosomes, *places, edges[1] - edges[0], None if names is None else names[order])
    return ArrayCells(*read_sums(engine, edges)), units, given - len(order)


def as_intervals(regions: Any) -> Intervals:
    """Regions from a BED file, or from a DataFrame with 1-based, inclusive chr, start and end."""
    if isinstance(regions, Intervals):
        return regions
    if isinstance(regions, str | PathLike):
        return read_bed(regions)
    if any(name not in getattr(regions, "columns", ()) for name in ("chr", "start", "end")):
        raise InputError("Give regions as a BED file, or as a DataFrame with columns chr, start and end.")
    starts, ends = (regions[name].to_numpy(np.float64) for name in ("start", "end"))
    if not (
        (starts >= 1) & (starts <= ends) & (ends <= MAX_POSITION) & (starts == starts // 1) & (ends == ends // 1)
    ).all():
        raise InputError("Each region needs whole numbers with 1 <= start <= end: they are 1-based and inclusive.")
    names = tuple(map(str, regions["name"])) if "name" in regions.columns else None
    return Intervals("regions", tuple(map(str, regions["chr"])), starts.astype(np.int64), ends.astype(np.int64), names)


_Keys = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.object_] | None, int]


def _keys(sites: Sites, regions: Intervals) -> _Keys:
    numbers = np.array([sites.numbers.get(name, -1) for name in regions.chromosomes], np.int64)
    known = numbers >= 0
    if len(regions) and not known.any():
        raise InputError.at(
            regions.path, None,
            f"its chromosomes ({listed(list(dict.fromkeys(regions.chromosomes)))}) are not those of the counts "
            f"({listed(list(sites.chromosomes))}). Name them alike.",
        )  # fmt: skip
    names = None if regions.names is None else np.array(regions.names, dtype=object)[known]
    bases = numbers[known] << KEY_SHIFT
    return bases | regions.starts[known], bases | regions.ends[known], names, len(regions)


def _tiles(sites: Sites, length: int) -> _Keys:
    """The tiles that hold a site. They start at positions 1, length + 1, and so on."""
    found = [np.empty(0, np.int64)]
    for start in range(0, len(sites), step := 1 << 20):
        keys = sites.keys(start, min(start + step, len(sites)))
        found.append(_distinct(keys - ((keys & POSITION_MASK) - 1) % length))
    first = _distinct(np.concatenate(found))
    return first, first + np.minimum(length - 1, MAX_POSITION - (first & POSITION_MASK)), None, len(first)


def _distinct(rising: NDArray[np.int64]) -> NDArray[np.int64]:
    return rising[np.diff(rising, prepend=-1) != 0]
