"""Each sample's depth and methylation, and how alike the samples are, from an even sample of the counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.checks.excerpt import even_ranges, read_ranges
from gpudss.data.counts import Counts
from gpudss.data.sites import unpack_keys
from gpudss.stats.pooled import fraction

TILE = 1000  # bp whose reads are pooled before samples are compared; single sites are mostly read noise
_LEAST_TILES = 100  # with fewer, as from amplicons, each site is a tile
TILE_READS = 10
VARIABLE_TILES = 2000
LEVEL_BINS = 10
COMPONENTS = 5
_KEPT_CELLS, _FETCHED_CELLS, _BLOCKS = 4_000_000, 400_000_000, 64
_PRIOR_READS = 5


@dataclass(frozen=True, eq=False)
class SampleSummary:
    """Arrays have a row for each sample. What cannot be told is NaN."""

    sites: int  # how many were looked at
    pooled: bool  # whether a tile is TILE bp, or one site
    covered: NDArray[np.float64]  # the share of sites with reads
    depth: NDArray[np.float64]  # mean reads at those
    level: NDArray[np.float64]  # their mean methylation
    depths: NDArray[np.int64]  # rising numbers of reads
    at_least: NDArray[np.float64]  # the share of sites with each of `depths` or more
    histogram: NDArray[np.float64]  # the share of covered sites in each of LEVEL_BINS equal bins of methylation
    correlation: NDArray[np.float64]  # Pearson's, over the tiles where both samples have TILE_READS
    scores: NDArray[np.float64]  # the first few principal components of the most variable tiles
    explained: NDArray[np.float64]  # their shares of the variance
    nearest: NDArray[np.int64]  # the sample that departs from the mean in the most similar way, or -1


def summarise_samples(counts: Counts) -> SampleSummary:
    keys, x, n = _even_blocks(counts)
    covered = np.count_nonzero(n, axis=1)
    depths = np.unique(np.geomspace(1, max(float(np.quantile(n.max(0), 0.995)), 10), 60).round().astype(np.int64))
    at_least, histogram, level = [], [], []
    for methylated, total in zip(x, n, strict=True):
        reads = total[total > 0]
        levels = methylated[total > 0] / reads
        at_least.append(len(reads) - np.searchsorted(np.sort(reads), depths))
        # Ratios of few reads often lie on an edge; rounding would choose their bin.
        bins = np.minimum(methylated[total > 0].astype(np.int64) * LEVEL_BINS // reads, LEVEL_BINS - 1)
        histogram.append(np.bincount(bins, minlength=LEVEL_BINS))
        level.append(levels.sum())
    tiles = np.flatnonzero(np.diff(keys - unpack_keys(keys)[1] % TILE, prepend=-1))
    tiles = tiles if (pooled := len(tiles) >= _LEAST_TILES) else np.arange(len(keys))
    tile_x, tile_n = (np.add.reduceat(cells, tiles, axis=1, dtype=np.float64) for cells in (x, n))
    return SampleSummary(
        len(keys),
        pooled,
        covered / len(keys),
        fraction(tile_n.sum(1), covered),
        fraction(np.array(level), covered),
        depths,
        np.array(at_least) / len(keys),
        fraction(np.array(histogram), covered[:, None]),
        _correlation(tile_x, tile_n),
        *_components(tile_x, tile_n),
    )


def _even_blocks(counts: Counts) -> tuple[NDArray[np.int64], NDArray[Any], NDArray[Any]]:
    """The keys and reads of all sites or, where those are too many, of evenly spaced blocks of them."""
    samples = len(counts.samples)
    wanted = max(_KEPT_CELLS // samples, 10_000)
    blocks = int(np.clip(_FETCHED_CELLS // (samples * max(counts.cells.grain, 1)), 4, _BLOCKS))
    parts = read_ranges(counts.cells, *even_ranges(counts.sites, wanted, wanted // blocks))
    index, x, n = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    return counts.sites.keys_at(index), x, n


def _correlation(x: NDArray[np.float64], n: NDArray[np.float64]) -> NDArray[np.float64]:
    known = (n >= TILE_READS).astype(np.float64)
    levels = known * x / np.maximum(n, 1)
    shared, sums = known @ known.T, levels @ known.T  # [i, j]: over the tiles that both i and j have
    spread = shared * (levels**2 @ known.T) - sums**2
    spread[(shared < 3) | (spread <= 1e-12 * shared**2)] = 0
    return fraction(shared * (levels @ levels.T) - sums * sums.T, np.sqrt(spread * spread.T))


def _components(
    x: NDArray[np.float64], n: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]:
    # Levels are drawn towards their tile's mean, or a shallow sample would stand out for its noise and its gaps.
    departures = (x - n * x.sum(0) / np.maximum(n.sum(0), 1)) / (n + _PRIOR_READS)
    departures -= departures.mean(0)
    departures = departures[:, np.argsort(-departures.var(0), kind="stable")[:VARIABLE_TILES]]
    products = departures @ departures.T
    variances, vectors = np.linalg.eigh(products)
    kept = min(COMPONENTS, len(x) - 1)
    variances, vectors = variances[::-1][:kept].clip(0), vectors[:, ::-1][:, :kept]
    scores = vectors * np.where(vectors[0] > 0, -1, 1) * np.sqrt(variances)
    lengths = np.sqrt(products.diagonal())
    likeness = np.nan_to_num(fraction(products, np.outer(lengths, lengths)), nan=-2)
    np.fill_diagonal(likeness, -2)
    nearest = np.where((likeness.max(1) > -2) & n.any(1), likeness.argmax(1), -1)
    return scores, fraction(variances, products.trace()), nearest
