"""Benjamini and Hochberg's adjustment, one band of p-values at a time, from the largest down."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.scans import count_below, sort, suffix_minimum
from gpudss.options.thresholds import FDR
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine

_BYTES_TO_SORT = 48  # for each p-value of a band
_LEAST_BAND, _MOST_BAND = 100_000, 1 << 23


class Steps(NamedTuple):
    """The adjustment as a step function: a p-value takes the `fdr` of the first of `pvals` that is not below it."""

    pvals: Array
    fdr: Array

    def adjust(self, pvals: Array) -> Array:
        """Right for p-values in the band, and NaN for NaN."""
        xp, steps = namespace(pvals), self.pvals.shape[0]
        return xp.take(self.fdr, count_below(self.pvals[: steps - 1], pvals)) + 0.0 * pvals


def band_steps(inside: Array, top: float, up_to_top: int, below: int, tests: int, ceiling: float) -> Steps:
    """The steps of a band, from the p-values strictly `inside` it.

    Of all the `tests`, `below` lie under the band and `up_to_top` are at most its upper end `top`. `ceiling` is the
    least adjusted value of the bands above.
    """
    xp = namespace(inside)
    pvals = sort(xp.concat([inside, beside([top], inside)]))
    fdr = pvals / xp.arange(below + 1, below + 1 + pvals.shape[0], dtype=xp.float64, device=pvals.device)
    fdr *= tests
    fdr[-1] = min(top * tests / max(up_to_top, 1), ceiling)
    steps = xp.nonzero(fdr == suffix_minimum(fdr))[0]
    return Steps(xp.take(pvals, steps), xp.take(fdr, steps))


def benjamini_hochberg(pvals: Array) -> Array:
    """Adjusted p-values, all in one band. NaN is no test, and stays NaN."""
    xp = namespace(pvals)
    tests = int(xp.count_nonzero(pvals <= 1.0))
    return band_steps(pvals[pvals < 1.0], 1.0, tests, 0, tests, 1.0).adjust(pvals)


def false_discovery_rates(engine: Engine, pvals: Array) -> tuple[Array, int]:
    """Benjamini-Hochberg over all sites at once, and how many are significant at the default rate."""
    run = partial(engine.run, "fdr", width=8, counts=False)
    columns: dict[str, Array] = {}
    ceiling, significant = 1.0, 0
    for top, bottom in itertools.pairwise(_band_edges(engine, pvals)):
        _, parts = run(partial(_gather, bottom=bottom, top=top), reads={"pval": pvals})
        below, up_to_top, tests = np.sum([counts for counts, _ in parts], axis=0).tolist()
        with engine.timed("fdr"), engine.device.active():
            inside = namespace(parts[0][1]).concat([values for _, values in parts])
            del parts
            steps = band_steps(inside, top, up_to_top, below, tests, ceiling)
            ceiling = float(steps.fdr[0])
        adjust = partial(_adjust, steps=steps, bottom=bottom, top=top)
        columns, found = run(adjust, reads={"pval": pvals} | columns, into=columns)
        significant += sum(found)
    return columns["fdr"], significant


def _band_edges(engine: Engine, pvals: Array) -> list[float]:
    """From 1 down to below 0, with few enough p-values between neighbours to sort them."""
    size, device = len(engine.sites), engine.device
    most = min(engine.budget.spare // _BYTES_TO_SORT, _MOST_BAND)
    bands = -(-size // max(most if device.is_host else device.free_bytes() // _BYTES_TO_SORT, _LEAST_BAND))
    if bands < 2:
        return [1.0, -1.0]
    _, parts = engine.run("fdr", partial(_sample, stride=101), width=1, reads={"pval": pvals}, counts=False)
    sample = np.sort(np.concatenate([[1.0], *parts]))
    sample = sample[~np.isnan(sample)]
    return sorted({-1.0, 1.0, *sample[len(sample) * np.arange(1, bands) // bands].tolist()}, reverse=True)


def _sample(chunk: Chunk, *, stride: int) -> Outcome:
    return {}, to_host(chunk["pval"][::stride]).copy()


def _gather(chunk: Chunk, *, bottom: float, top: float) -> Outcome:
    xp, pvals = namespace(chunk.keys), chunk["pval"]
    counts = to_host(xp.stack([xp.count_nonzero(pvals <= edge) for edge in (bottom, top, 1.0)]))
    return {}, (counts, pvals[(pvals > bottom) & (pvals < top)])


def _adjust(chunk: Chunk, *, steps: Steps, bottom: float, top: float) -> Outcome:
    xp, pvals = namespace(chunk.keys), chunk["pval"]
    inside = (pvals > bottom) & (pvals <= top)
    found = steps.adjust(pvals[inside])
    fdr = xp.asarray(chunk["fdr"], copy=True) if "fdr" in chunk.arrays else xp.full_like(pvals, xp.nan)
    fdr[inside] = found
    return {"fdr": fdr}, int(xp.count_nonzero(found <= FDR))
