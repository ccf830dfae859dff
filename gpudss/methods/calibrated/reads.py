"""Counts to each sample's weighted reads in each unit: a site's window, a site alone, or a given region."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, as_float, beside, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.design.model import Hypothesis
from gpudss.kernels import reads as kernels
from gpudss.kernels.common import weight
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.stats.dispersion import Prior, shrunken_dispersion
from gpudss.stats.smoothing import Windows

_DISPERSION_PRIOR = Prior(-2.5, 1.3)
_SITE_DISPERSION = 0.08  # without smoothing
DEPTH_BLOCKS, DEPTH_SITES = 8, 2048  # the samples' depths are taken from this many even blocks, of this size


class UnitReads(NamedTuple):
    """All that the model needs of the counts, for units of any kind."""

    methylated: Array  # weighted, and like `total` (samples, units)
    total: Array
    load: Array  # the sum over the cells of weight squared times reads; like the rest, (units,)
    has_reads: Array
    sites: Array  # those with reads
    alone: Array  # 1 for a site by itself, 1 / sites for a given region, and 0 for a window


def depth_sums(chunk: Chunk, *, step: int) -> Outcome:
    """The summary is each sample's reads and covered sites, in the first DEPTH_SITES of every `step` sites."""
    xp, n = namespace(chunk.keys), chunk.mine("n")
    index = xp.arange(chunk.start, chunk.start + chunk.size, device=n.device)
    n = as_float(xp.take(n, xp.nonzero(index % step < DEPTH_SITES)[0], axis=1))
    return {}, to_host(xp.stack([xp.sum(n, axis=1), xp.sum(as_float(n > 0.0), axis=1)]))


def depth_scales(reads: NDArray[np.float64], covered: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each sample, the rate that brings its depth to the usual one, and the gain that restores its reads' worth.

    Weights saturate with depth, so deep and shallow samples would average a window's sites in different proportions.
    Large groups of unequal depth detect that as a difference. At one common depth the proportions agree.
    """
    depth = np.maximum(reads, 1) / np.maximum(covered, 1)
    usual = np.exp(np.log(depth).sum() / max(np.count_nonzero(covered), 1))
    depth = np.where(covered > 0, depth, usual)
    return np.stack([usual / depth, weight(depth, _SITE_DISPERSION) / weight(usual, _SITE_DISPERSION)])


@dataclass(frozen=True)
class Smoother:
    """Given regions' chunks have their `sites`, and smoothed ones their `phi`."""

    span: int
    scales: NDArray[np.float64]  # the rows of `depth_scales`

    def dispersions(self, chunk: Chunk) -> dict[str, Array]:
        """Each site's dispersion, halo included. It only sets weights."""
        if not self.span:
            return {}
        windows, x, n = Windows(chunk.keys, self.span), as_float(chunk["x"]), as_float(chunk["n"])
        own_levels = fused(kernels.own_level)(windows.sum(x), windows.sum(n))
        return {"phi": shrunken_dispersion(x, n, own_levels, _DISPERSION_PRIOR)}

    def reads(self, chunk: Chunk, at: slice) -> UnitReads:
        windows, n, phi = Windows(chunk.keys, self.span, at), as_float(chunk["n"]), chunk.arrays.get("phi")
        alone: Array = 0.0
        if phi is None:
            # A region's reads are spread over its sites, but unevenly, and sites' mean dispersion exceeds their median.
            alone = 1.0 / as_float(chunk["sites"]) if "sites" in chunk.arrays else 1.0
            phi = _SITE_DISPERSION * alone * (2.0 - alone)
            alone = alone[at] if "sites" in chunk.arrays else alone
        scales = beside(self.scales[:, :, None], n)
        rate, gain = scales[0, ...], scales[1, ...]
        y, m = map(windows.sum, fused(kernels.weighted_reads)(chunk["x"], n, phi, rate, gain))
        load, reads = fused(kernels.sampling_load, summed=True)(n, phi, rate, gain)
        return UnitReads(y, m, windows.sum(load), (reads > 0.0)[at], windows.sum(reads > 0.0), alone)


def support_groups(hypothesis: Hypothesis, samples: int) -> dict[str, tuple[int, ...]]:
    """The sets of samples whose reads are reported, by the ending of their columns' names."""
    if not hypothesis.groups:
        return {"": tuple(range(samples))}
    endings = ("1", "2") if hypothesis.contrast.shape[1] == 1 else (f".{label}" for label in hypothesis.labels)
    return dict(zip(endings, hypothesis.groups, strict=True))


def support(n: Array, hypothesis: Hypothesis) -> dict[str, Array]:
    """Each group's reads at the site itself, and its samples that have any."""
    xp, groups = namespace(n), support_groups(hypothesis, n.shape[0])
    sums = [fused(kernels.support, summed=True)(xp.take(n, beside(rows, n), axis=0)) for rows in groups.values()]
    wide = xp.uint32 if xp.iinfo(n.dtype).max * n.shape[0] < 2**32 else xp.int64
    narrow = xp.uint16 if n.shape[0] < 2**16 else xp.uint32
    return {
        name + ending: xp.astype(pair[k], dtype)
        for k, (name, dtype) in enumerate([("reads", wide), ("covered", narrow)])
        for ending, pair in zip(groups, sums, strict=True)
    }
