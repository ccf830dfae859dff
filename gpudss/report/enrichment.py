"""Whether regions lie in genes' parts, or in a BED file's features, more often than what was tested does."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import MAX_POSITION, Sites, natural_order, shared_sites
from gpudss.data.table import SiteTable
from gpudss.io.bed import read_bed
from gpudss.io.genes import Genes, check_chromosomes
from gpudss.report.annotation import promoters
from gpudss.report.reported import Reported, tested_rows
from gpudss.stats.pooled import ratio

MAX_CLASSES = 30  # a BED file with more names than this is one feature
_Z = 1.959964

_Ranges = NDArray[np.int64]  # (2, ranges): the index of each one's first site, and the one after its last


class Enrichment(NamedTuple):
    features: list[str]
    background: NDArray[np.float64]  # the share of what was tested that lies in each feature
    share: NDArray[np.float64]  # (sets, features): the mean over a set's regions of their sites' share in the feature
    low: NDArray[np.float64]  # the ends of its 95% interval
    high: NDArray[np.float64]


def enrichment(
    reported: Reported, sets: Sequence[NDArray[np.bool_]], genes: Genes | None, files: Sequence[str | PathLike[str]]
) -> Enrichment:
    """Each region counts once, however long: its sites are not independent, and a block would outweigh the rest."""
    sites, table, units = reported.counts.sites, reported.table, None
    if table is not None and "pos" in table.names:
        sites = _tested_sites(table)
    elif table is not None:
        bounds = ["chr", "start", "end"]
        parts = [sites.inside(*(rows[name] for name in bounds)) for rows in tested_rows(table, bounds)]
        units = np.concatenate(parts, axis=1)
    background = np.array([[0], [len(sites)]]) if units is None else units
    ranges = np.concatenate([sites.inside(*reported.places), background], axis=1)
    shares = dict(_gene_shares(sites, genes, ranges)) if genes is not None else {}
    for path in files:
        for name, feature in _bed_features(sites, path):
            shares[name if name not in shares else f"{name} ({path})"] = _share(feature, ranges)
    own, tested = np.split(np.array(list(shares.values())), [len(reported.regions)], axis=1)
    share, size = np.array([own[:, rows].mean(1) for rows in sets]), np.array([[rows.sum()] for rows in sets])
    # Wilson's interval. A share varies no more than a yes or no with its mean does, so this errs on the wide side.
    centre, reach = share + _Z**2 / (2 * size), _Z * np.sqrt(share * (1 - share) / size + (_Z / (2 * size)) ** 2)
    low, high = (((centre + side * reach) / (1 + _Z**2 / size)).clip(0, 1) for side in (-1, 1))
    return Enrichment(list(shares), tested.mean(1), share, low, high)


def _tested_sites(table: SiteTable) -> Sites:
    held, parts = np.zeros(len(table.sites.chromosomes), np.int64), []
    for rows in tested_rows(table, ["chr", "pos"]):
        held += np.bincount(rows["chr"], minlength=len(held))
        parts.append(rows["pos"].astype(np.uint32))
    return Sites(table.sites.chromosomes, np.append(0, held.cumsum()), np.concatenate(parts))


def _gene_shares(sites: Sites, genes: Genes, ranges: _Ranges) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """As in the annotation, a site belongs to the first of these parts that holds it."""
    table, exons = genes.table, genes.exons
    number, owner = _numbers(sites.numbers, table["chr"]), exons["gene"].to_numpy()
    bodies, spliced = (number, table["start"].to_numpy(), table["end"].to_numpy()), np.isin(table.index, owner)
    parts = {
        "Promoter": (number, *promoters(genes)),
        "Exon": (number[owner], exons["start"].to_numpy(), exons["end"].to_numpy()),
        "Intron": tuple(column[spliced] for column in bodies),
        "Gene body": tuple(column[~spliced] for column in bodies),
    }
    taken, before = np.empty((2, 0), np.int64), np.zeros(ranges.shape[1])
    for name, places in parts.items():
        if len(places[0]):
            taken = np.concatenate([taken, _inside(sites, *places)], axis=1)
            yield name, (now := _share(taken, ranges)) - before
            before = now
    yield "Intergenic", 1 - before


def _bed_features(sites: Sites, path: str | PathLike[str]) -> Iterator[tuple[str, _Ranges]]:
    """The whole file, or each class that its names give, such as chromatin states."""
    bed, title = read_bed(path), Path(path).name.removesuffix(".gz").removesuffix(".bed")
    check_chromosomes(path, bed.chromosomes, sites.chromosomes)
    places = _numbers(sites.numbers, bed.chromosomes)[bed.numbers], bed.starts, bed.ends
    classes = set() if bed.names is None else set(bed.names.tolist())
    if not 1 < len(classes) <= min(MAX_CLASSES, len(bed) / 2):
        yield title, _inside(sites, *places)
        return
    for name in natural_order(classes):
        yield f"{title}: {name}", _inside(sites, *(column[bed.names == name] for column in places))


def _numbers(known: Mapping[str, int], names: Any) -> NDArray[np.int64]:
    return np.array([known.get(name, -1) for name in names], np.int64)


def _inside(sites: Sites, number: NDArray[Any], start: NDArray[Any], end: NDArray[Any]) -> _Ranges:
    known = number >= 0
    return sites.inside(number[known], start[known], np.minimum(end[known], MAX_POSITION))


def _share(feature: _Ranges, ranges: _Ranges) -> NDArray[np.float64]:
    """The share of each range's sites that lie in any of the feature's ranges."""
    return ratio(shared_sites(ranges, feature), ranges[1] - ranges[0])
