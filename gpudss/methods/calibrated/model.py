"""The calibrated test: levels from weighted reads, a weighted fit, and a variance moderated across the genome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.backend.fusion import fused
from gpudss.design.model import Hypothesis, Relabellings
from gpudss.kernels import moderated as kernels
from gpudss.kernels.gls import estimates
from gpudss.methods._fit import Estimate
from gpudss.methods.calibrated.prior import VariancePrior
from gpudss.methods.calibrated.reads import UnitReads
from gpudss.methods.calibrated.scores import Scores
from gpudss.stats.systems import Systems


class Levels(NamedTuple):
    """All that the test needs of the counts. None of it depends on which sample has which label."""

    weights: Array  # (samples, sites)
    weighted: Array  # the weights times the arcsine levels
    squares: Array  # z'Wz, and like the rest (sites,)
    level: Array  # the pooled level's distance from 0 or 1
    depth: Array  # the sum of the weights, before the samples' precisions
    sampling: Array  # the variance that read sampling alone gives
    stretch: Array  # the factor that undoes the pseudo-counts' pull on a fitted level; NaN at an untested site
    df: Array  # residual degrees of freedom; 0 at an untested site
    tested: Array
    window: Array  # the sites with reads in the window
    alone: Array  # 1 for a site by itself, 1 / sites for a given region, and 0 for a window


class Contrasts(NamedTuple):
    """One hypothesis, ready to be asked of the true design and of the relabelled ones."""

    hypothesis: Hypothesis
    scores: Scores
    vectors: NDArray[np.float64]
    relabelled: Systems | None
    relabelled_vectors: NDArray[np.float64] | None

    @property
    def width(self) -> int:
        """The numbers that the relabellings add for each site."""
        return 0 if self.relabelled is None else self.relabelled.width + 5 * self.relabelled.designs


class Relabelled(NamedTuple):
    """The cells of a flattened (relabellings, units) table that pass the critical value."""

    cells: Array
    stat: Array  # of those cells
    diff: Array  # (relabellings, units)


@dataclass(frozen=True)
class Model:
    """A design's test of any units, from their weighted reads."""

    systems: Systems
    precisions: NDArray[np.float64]  # each sample's factor on its weights
    prior: VariancePrior

    def levels(self, reads: UnitReads) -> Levels:
        xp, y, m = namespace(reads.total), reads.methylated, reads.total
        methylated, depth = fused(kernels.window_sums, summed=True)(y, m)
        covered = self.systems.covered_samples(1e6 * m)  # it rounds, and a scaled weight can be well under 1
        samples = xp.where(reads.has_reads, covered, xp.nan)
        tested = samples > 0.0
        level, sampling, *shrinkage, stretch = fused(kernels.site_scales)(
            methylated, depth, reads.load, samples, reads.alone
        )
        weights, weighted = fused(kernels.response)(y, m, *shrinkage, beside(self.precisions[:, None], m))
        squares = fused(kernels.squares, summed=True)(weights, weighted)
        df = xp.where(tested, samples - self.systems.coefficients, 0.0)
        return Levels(weights, weighted, squares, level, depth, sampling, stretch, df, tested, reads.sites, reads.alone)

    def question(self, hypothesis: Hypothesis, relabellings: Relabellings) -> Contrasts:
        dfs = self.prior.dfs[:, None] + np.arange(self.systems.samples - self.systems.coefficients + 1)
        scores, vectors = Scores(hypothesis.contrast.shape[1], dfs), _vectors([hypothesis])
        if not relabellings.cases:
            return Contrasts(hypothesis, scores, vectors, None, None)
        designs, hypotheses = zip(*relabellings.cases, strict=True)
        return Contrasts(hypothesis, scores, vectors, Systems(designs), _vectors(hypotheses))

    def estimates(self, levels: Levels, rows: NDArray[np.float64], kind: Estimate) -> Sequence[Array]:
        xp, equations = namespace(levels.df), _equations(levels, self.systems)
        variance = self.systems.solver(kernels.moderated_variance)(*equations, levels.squares, *self._prior_of(levels))
        variance = xp.where(levels.tested, xp.maximum(variance, levels.sampling), xp.nan)
        found = self.systems.solver(estimates, rows[None])(*equations, variance)
        values = found[len(rows) :] if kind == "error" else found[: len(rows)]
        return [fused(kernels.level)(z, levels.stretch) if kind == "level" else z for z in values]

    def test(self, levels: Levels, question: Contrasts) -> dict[str, Array]:
        """The table's columns of levels, differences and significance."""
        xp, hypothesis = namespace(levels.df), question.hypothesis
        _, df, _ = prior = self._prior_of(levels)
        row, tested = question.scores.row(df), hypothesis.contrast.shape[1]
        wald, variance, mu1, mu2, diff, *rest = self.systems.solver(kernels.observed_test, question.vectors, tested)(
            *_equations(levels, self.systems), levels.squares, *prior, levels.sampling, levels.stretch
        )
        score = question.scores.score(xp.where(levels.tested, wald, 0.0), variance, df, row, levels.sampling)
        stat, pval = fused(kernels.signed_score)(xp.where(levels.tested, score, xp.nan), wald)
        columns = {"mu1": mu1, "mu2": mu2, "diff": diff} | ({"diff.se": rest[0]} if tested == 1 else {})
        columns |= {"stat": stat, "pval": pval}
        if tested > 1:
            columns |= {f"mu.{label}": level for label, level in zip(hypothesis.labels, rest, strict=True)}
        return columns | ({} if hypothesis.units is None else {"slope": diff / hypothesis.units})

    def relabelled(self, levels: Levels, question: Contrasts, systems: Systems) -> Relabelled:
        """The test under every relabelling at once. Only the cells that pass the critical value get a score."""
        xp, units = namespace(levels.df), levels.df.shape[0]
        _, df, _ = prior = self._prior_of(levels)
        row, tested = question.scores.row(df), question.hypothesis.contrast.shape[1]
        critical, least = question.scores.thresholds(row, levels.sampling)
        solve = systems.solver(kernels.relabelled_test, question.relabelled_vectors, tested)
        rest = levels.squares, *prior, critical, xp.where(levels.tested, least, xp.inf), levels.stretch
        results = solve(*_equations(levels, systems), *rest)
        wald, variance, diff = (xp.broadcast_to(result, (systems.designs, units)) for result in results)
        cells = xp.nonzero(xp.reshape(wald != 0.0, (-1,)))[0]
        wald, variance = (xp.take(xp.reshape(values, (-1,)), cells) for values in (wald, variance))
        at = cells % max(units, 1)
        score = question.scores.score(wald, variance, *(xp.take(part, at) for part in (df, row, levels.sampling)))
        return Relabelled(cells, score * xp.sign(wald), diff)

    def _prior_of(self, levels: Levels) -> tuple[Array, ...]:
        """The prior's sum of squares, the degrees of freedom of prior and residual together, and the least variance."""
        xp, stratum = namespace(levels.df), self.prior.stratum(levels.level, levels.depth)
        table = beside([self.prior.scales, self.prior.dfs], stratum)
        scale, df = xp.take(table[0, :], stratum), xp.take(table[1, :], stratum)
        # At a single site, replicates often agree by all being 0 or 1, which is no sign of a small variance.
        return scale * df, df + levels.df, scale * levels.alone


def _vectors(hypotheses: Sequence[Hypothesis]) -> NDArray[np.float64]:
    return np.stack([np.concatenate([hypothesis.contrast.T, hypothesis.profiles]) for hypothesis in hypotheses])


def _equations(levels: Levels, systems: Systems) -> tuple[Array, Array]:
    return systems.gram(levels.weights), systems.moments(levels.weighted)
