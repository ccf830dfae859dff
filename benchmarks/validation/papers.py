"""The simulations of the two DSS papers, analysed by the dss method."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gpudss
from benchmarks.validation.page import Tables, table
from benchmarks.validation.real import read
from tests.support.measures import Floats, column, p_values, true_shares
from tests.support.settings import ONE_CORE

_SITES = 20_000
# As printed in Park and Wu (2016), Table 1 and section 3.1, and in Wu et al. (2015), Tables 1 and 2.
_TYPE_I, _TOP_200 = {3: 0.063, 10: 0.053}, 0.79
_MEANS = {500: (0.966, 0.992, 0.973, 0.922), 2000: (0.960, 0.996, 0.995, 0.979)}
_DISPERSIONS = {1: (0.33, 0.42, 0.46), 3: (0.55, 0.62, 0.67)}


def _counts(
    random: np.random.Generator, pos: NDArray[np.int64], level: Floats, phi: Floats, n: Floats
) -> gpudss.Counts:
    """Beta-binomial counts about (sites, samples) levels."""
    size, level = 1 / np.minimum(phi, 0.99)[:, None] - 1, np.clip(level, 1e-3, 1 - 1e-3)
    x = random.binomial(n.astype(int), random.beta(level * size, (1 - level) * size, n.shape))
    return gpudss.Counts("chr1", pos, x, n)


def general() -> Tables:
    """Park and Wu's 2 by 2 design. Their baseline and depths came from an RRBS study; these come from the simulator."""
    depths = 5, 10, 20
    found = {(size, depth): _factorial(size, depth) for size in _TYPE_I for depth in depths}
    rows = [
        [f"Type I error at 0.05, {size} replicates", paper, *(f"{found[size, depth][0]:.3f}" for depth in depths)]
        for size, paper in _TYPE_I.items()
    ]
    rows.append(["True share of the top 200, 3 replicates", _TOP_200, *(f"{found[3, d][1]:.2f}" for d in depths)])
    return {"general": table(["Measure", "Paper", *(f"Ours, {depth}x" for depth in depths)], rows)}


def _factorial(replicates: int, depth: int) -> Floats:
    """The mean type I error under the null, and the mean true share of the top 200 with 40 regions for each factor."""
    random, found = np.random.default_rng([replicates, depth]), []
    template = gpudss.simulate(sites=_SITES, groups=(4 * replicates,), depth=depth, mode="rrbs", chromosomes=1).counts
    pos, n = template.positions()["pos"].to_numpy(), template.total
    x_near, n_near = (gpudss.moving_average(reads.sum(axis=1), pos) for reads in (template.methylated, n))
    design = np.repeat([[1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]], replicates, axis=0)
    for _ in range(10):
        beta, results = np.zeros((_SITES, 3)), []
        beta[:, 0] = np.arcsin(2 * x_near / n_near - 1)
        for regions in 0, 40:
            for factor in 1, 2:
                for first in random.integers(0, _SITES, regions):
                    beta[first : first + random.integers(5, 51), factor] = random.uniform(0.1, 0.7)
            counts = _counts(random, pos, (np.sin(beta @ design.T) + 1) / 2, random.lognormal(-3, 0.7, _SITES), n)
            results.append(gpudss.dml_fit(counts, design, method="dss", span=0, **ONE_CORE).test(contrast=[0, 1, 0]))
        found.append([np.mean(p_values(results[0]) < 0.05), true_shares(results[1], beta[:, 1] > 0)[199]])
    return np.mean(found, axis=0)


def single(data: Path) -> Tables:
    """Wu et al.'s estimates of means and dispersions, about the smoothed levels of H1 cells and of varied genomes."""
    templates = {
        "H1, chr21": read(data, "dmrseq_chr21").select(["h1.r1", "h1.r2"]),
        "Simulated WGBS": gpudss.simulate(sites=_SITES, chromosomes=1, region_share=0).counts,
        "Simulated RRBS": gpudss.simulate(sites=_SITES, chromosomes=1, region_share=0, mode="rrbs").counts,
    }
    truths = {(span, name): _smoothed(counts, span) for span in _MEANS for name, counts in templates.items()}
    means, dispersions = [], []
    for true_span, paper in _MEANS.items():
        means.append([f"{true_span}", "Paper", "not given", *(f"{value:.3f}" for value in paper)])
        for name in templates:
            pos, level = truths[true_span, name]
            found = [_correlations(pos, level, 3, 10, span)[0] for span in (0, 500, 1000, 2000)]
            means.append([f"{true_span}", name, f"{level.std():.2f}", *(f"{value:.3f}" for value in found)])
    for size, printed in _DISPERSIONS.items():
        dispersions.append([f"{size}", "Paper", *(f"{value:.2f}" for value in printed)])
        for name in templates:
            found = [_correlations(*truths[500, name], size, depth, 500)[1] for depth in (10, 20, 30)]
            dispersions.append([f"{size}", name, *(f"{value:.2f}" for value in found)])
    spans = "No smoothing", "Span 500", "Span 1000", "Span 2000"
    return {
        "means": table(["True span", "True levels", "Their SD", *spans], means),
        "dispersions": table(["Replicates", "True levels", "10x", "20x", "30x"], dispersions),
    }


def _smoothed(counts: gpudss.Counts, reach: int) -> tuple[NDArray[np.int64], Floats]:
    """The last _SITES sites' positions, and their pooled levels under a tricube kernel."""
    pos = counts.positions()["pos"].to_numpy()[-_SITES:]
    x, n = (_tricube(pos, reads[-_SITES:].sum(axis=1), reach) for reads in (counts.methylated, counts.total))
    return pos, x / n


def _tricube(pos: NDArray[np.int64], reads: Floats, reach: int) -> Floats:
    """Weighted sums over `reach` bp either side of each site."""
    windows = map(slice, np.searchsorted(pos, pos - reach), np.searchsorted(pos, pos + reach))
    return np.array(
        [(1 - np.abs((pos[near] - at) / reach) ** 3) ** 3 @ reads[near] for at, near in zip(pos, windows, strict=True)]
    )


def _correlations(pos: NDArray[np.int64], level: Floats, size: int, depth: int, span: int) -> Floats:
    """The mean correlation with the truth of one group's estimated levels, and of its dispersions."""
    random, found = np.random.default_rng([size, depth, span]), []
    for _ in range(5):
        phi = np.minimum(random.lognormal(-2.5, 1, _SITES), 0.99)
        counts = _counts(random, pos, level[:, None], phi, random.poisson(depth, (_SITES, 2 * size)).astype(float))
        groups = counts.samples[:size], counts.samples[size:]
        result = gpudss.dml_test(counts, *groups, method="dss", span=span, equal_disp=not span, **ONE_CORE)
        at = ~np.isnan(column(result, "stat"))
        pairs = ("mu1", level), ("phi1", phi)
        found.append([np.corrcoef(column(result, name)[at], true[at])[0, 1] for name, true in pairs])
    return np.mean(found, axis=0)
