"""Benjamini and Hochberg's adjustment, in bands of p-values that threads sort, from the largest down."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Counting, Table
from gpudss.backend.scans import count_below, nonzero, sort, suffix_minimum
from gpudss.kernels import fdr as kernels
from gpudss.options.thresholds import FDR
from gpudss.runtime.chunk import Chunk, Outcome, Reordered
from gpudss.runtime.engine import Engine
from gpudss.runtime.threads import threaded_map

_BYTES_TO_SORT, _STEP_BYTES = 48, 32  # for each p-value of a band; for each step, while steps are joined
_LEAST_BAND, _CPU_BAND = 100_000, 1 << 18


class _Steps(NamedTuple):
    """The adjustment over (bottom, top]: a p-value takes the `fdr` of the first of `pvals` that is not below it."""

    pvals: Array
    fdr: Array
    bottom: float
    top: float

    def adjusted(self, pvals: Array, elsewhere: Array = math.nan) -> tuple[Array, Array]:
        """The adjusted values, with `elsewhere` out of range; and which in range are significant."""
        tables = count_below(self.pvals, pvals), Table(self.fdr)
        found: tuple[Array, Array] = fused(kernels.adjusted)(pvals, elsewhere, *tables, *self[2:], FDR)
        return found


def _steps(inside: Sequence[Array], bottom: float, top: float, below: int, up_to_top: int, tests: int) -> _Steps:
    """From the p-values strictly inside a band. Of the `tests`, `below` lie under it, and `up_to_top` not above it."""
    xp = namespace(inside[0])
    pvals = sort(xp.concat([*inside, beside([top], inside[0])]))
    fdr = fused(kernels.over_rank)(pvals, Counting(pvals.shape[0]), top, below, max(up_to_top, 1), tests)
    steps = nonzero(fdr == suffix_minimum(fdr))
    return _Steps(xp.take(pvals, steps), xp.take(fdr, steps), bottom, top)


def benjamini_hochberg(pvals: Array) -> Array:
    """Adjusted p-values, all in one band. NaN is no test, and stays NaN."""
    tests = int(namespace(pvals).count_nonzero(pvals <= 1.0))
    return _steps([pvals[pvals < 1.0]], -1.0, 1.0, 0, tests, tests).adjusted(pvals)[0]


def false_discovery_rates(engine: Engine, pvals: Array) -> tuple[Array, int]:
    """The adjustment over all sites within the memory budget, and how many are significant at the default rate."""
    if not engine.device.is_host and not engine.device_holds(_BYTES_TO_SORT * len(engine.sites)):
        engine = engine.on_cpu()
    run = partial(engine.run, "fdr", width=4, counts=False)
    edges, columns, significant = _band_edges(engine, pvals), dict[str, Array](), 0
    rising, cuts = run(partial(_sorted, edges=edges), reads={"pval": pvals})
    for steps in _joined(_band_steps(engine, rising["fdr"], cuts, edges), engine):
        into = columns or (rising if steps.bottom < 0.0 else {})  # the sorted values' room is free after the last band
        columns, found = run(partial(_adjust, steps=steps), reads={"pval": pvals} | columns, into=into)
        significant += sum(found)
    return columns["fdr"], significant


def _band_steps(
    engine: Engine, rising: Array, chunks: Sequence[NDArray[np.int64]], edges: Sequence[float]
) -> Iterator[_Steps]:
    """Each chunk of `rising` is sorted, so a band is a piece of each."""
    up_to = np.sum([cuts[1] - cuts[0, 0] for cuts in chunks], axis=0).tolist()

    def band(k: int) -> _Steps:
        with engine.device.active():
            inside = [engine.device.put(rising[..., int(cuts[1, k]) : int(cuts[0, k + 1])]) for cuts in chunks]
            return _steps(inside, edges[k], edges[k + 1], up_to[k], up_to[k + 1], up_to[-1])

    yield from threaded_map(
        band, reversed(range(len(edges) - 1)), engine.budget.threads if engine.device.is_host else 1
    )


def _joined(bands: Iterator[_Steps], engine: Engine) -> Iterator[_Steps]:
    """Falling bands made one, as many at a time as fit. Nothing is adjusted to more than a larger p-value is."""
    room, ceiling, held = engine.budget.spare // 2, 1.0, []
    for band in bands:
        with engine.timed("fdr"), engine.device.active():
            held.append(band._replace(fdr=fused(kernels.capped)(band.fdr, ceiling)))
            ceiling = float(held[-1].fdr[0])
            if band.bottom >= 0.0 and _STEP_BYTES * sum(part.pvals.shape[0] for part in held) < room:
                continue
            pvals, fdr, _, tops = zip(*reversed(held), strict=True)
            xp, held = namespace(band.fdr), []
            steps = _Steps(xp.concat(pvals), xp.concat(fdr), band.bottom, tops[-1])
        yield steps


def _band_edges(engine: Engine, pvals: Array) -> list[float]:
    """From below 0 up to 1, with few enough p-values between neighbours to sort them. A GPU sorts them all at once."""
    most = min(engine.budget.spare // (2 * _BYTES_TO_SORT * engine.budget.threads), _CPU_BAND)
    if not engine.device.is_host or (bands := -(-len(engine.sites) // max(most, _LEAST_BAND))) < 2:
        return [-1.0, 1.0]
    _, parts = engine.run("fdr", _sample, width=1, reads={"pval": pvals}, counts=False)
    sample = np.sort(np.concatenate([[1.0], *parts]))
    sample = sample[~np.isnan(sample)]
    return sorted({-1.0, 1.0, *sample[len(sample) * np.arange(1, bands) // bands].tolist()})


def _sample(chunk: Chunk) -> Outcome:
    return {}, to_host(chunk["pval"][::401]).copy()


def _sorted(chunk: Chunk, *, edges: Sequence[float]) -> Outcome:
    """The p-values in order, and the places in the whole column before and after those equal to each edge."""
    rising = sort(fused(kernels.untested_last)(chunk["pval"]))
    cuts = count_below(rising, beside([*edges, *np.nextafter(edges, 2.0)], rising))
    return Reordered(fdr=rising), chunk.start + to_host(cuts).reshape(2, -1)


def _adjust(chunk: Chunk, *, steps: _Steps) -> Outcome:
    fdr, significant = steps.adjusted(chunk["pval"], chunk.arrays.get("fdr", math.nan))
    return {"fdr": fdr}, int(namespace(fdr).count_nonzero(significant))
