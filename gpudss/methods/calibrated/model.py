"""The calibrated test: smoothed levels, a weighted fit, and a variance moderated across the genome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, as_float, beside, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.design.model import Hypothesis, Relabellings
from gpudss.kernels import calibrated as kernels
from gpudss.kernels.common import weight
from gpudss.methods.calibrated.prior import Survey, VariancePrior
from gpudss.methods.calibrated.scores import CANDIDATE_SCORE, Scores
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.stats.dispersion import Prior, shrunken_dispersion
from gpudss.stats.runs import Fragments, candidate_fragments
from gpudss.stats.smoothing import Windows
from gpudss.stats.systems import Systems

_DISPERSION_PRIOR = Prior(-2.5, 1.3)
_SITE_DISPERSION = 0.08  # without smoothing
DEPTH_BLOCKS, DEPTH_SITES = 8, 2048  # the samples' depths are taken from this many even blocks, of this size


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
    """The part of the test that comes before the variance prior. Given regions' chunks have their `sites`."""

    systems: Systems
    span: int
    scales: NDArray[np.float64]  # (3, samples): the rows of `depth_scales`, then each sample's factor on its weights

    def survey(self, chunk: Chunk, *, stride: int) -> Outcome:
        """Each site's dispersion, which only sets weights. The summary is a Survey of every `stride`th site."""
        xp, x, n = namespace(chunk.keys), as_float(chunk["x"]), as_float(chunk["n"])
        columns, phi = {}, None
        if self.span:
            windows = Windows(chunk.keys, self.span)
            own_levels = fused(kernels.own_level)(windows.sum(x), windows.sum(n))
            phi = shrunken_dispersion(x, n, own_levels, _DISPERSION_PRIOR)
            columns["phi"] = phi[chunk.own]
        first = chunk.own.start + -chunk.start % stride
        if first >= chunk.own.stop:
            return columns, Survey(*np.empty((4, 0)), *np.empty((2, n.shape[0], 0)))
        levels = self._levels(chunk, x, n, phi, slice(first, chunk.own.stop, stride))
        sites = xp.stack([levels.level, levels.depth, levels.df, levels.window])
        rows = xp.concat([sites, levels.weights, levels.weighted])
        found = to_host(xp.take(rows, xp.nonzero(levels.tested)[0], axis=1))
        (level, depth, df, window), cells = found[:4], np.split(found[4:], 2)
        return columns, Survey(level, depth, df, np.minimum(stride / window, 1.0), *cells)

    def levels(self, chunk: Chunk) -> Levels:
        return self._levels(chunk, chunk["x"], as_float(chunk["n"]), chunk.arrays.get("phi"), chunk.own)

    def equations(self, levels: Levels, systems: Systems | None = None) -> tuple[Array, Array]:
        systems = systems or self.systems
        return systems.gram(levels.weights), systems.moments(levels.weighted)

    def _levels(self, chunk: Chunk, x: Array, n: Array, phi: Array | None, at: slice) -> Levels:
        xp, windows = namespace(chunk.keys), Windows(chunk.keys, self.span, at)
        alone: Array = 0.0
        if phi is None:
            # A region's reads are spread over its sites, but unevenly, and sites' mean dispersion exceeds their median.
            alone = 1.0 / as_float(chunk["sites"]) if "sites" in chunk.arrays else 1.0
            phi = _SITE_DISPERSION * alone * (2.0 - alone)
            alone = alone[at] if "sites" in chunk.arrays else alone
        scales = beside(self.scales[:, :, None], n)
        rate, gain, precision = (scales[k, ...] for k in range(3))
        y, m = map(windows.sum, fused(kernels.weighted_reads)(x, n, phi, rate, gain))
        methylated, depth = fused(kernels.window_sums, summed=True)(y, m)
        load, reads = fused(kernels.sampling_load, summed=True)(n, phi, rate, gain)
        has_reads = reads > 0.0
        covered = self.systems.covered_samples(1e6 * m)  # it rounds, and a scaled weight can be well under 1
        samples = xp.where(has_reads[at], covered, xp.nan)
        tested = samples > 0.0
        level, sampling, *shrinkage, stretch = fused(kernels.site_scales)(
            methylated, depth, windows.sum(load), samples, alone
        )
        weights, weighted = fused(kernels.response)(y, m, *shrinkage, precision)
        squares = fused(kernels.squares, summed=True)(weights, weighted)
        df, window = xp.where(tested, samples - self.systems.coefficients, 0.0), windows.sum(has_reads)
        return Levels(weights, weighted, squares, level, depth, sampling, stretch, df, tested, window, alone)


class Question(NamedTuple):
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


@dataclass(frozen=True)
class Calibrated:
    smoother: Smoother
    prior: VariancePrior

    @property
    def systems(self) -> Systems:
        return self.smoother.systems

    def question(self, hypothesis: Hypothesis, relabellings: Relabellings) -> Question:
        dfs = self.prior.dfs[:, None] + np.arange(self.systems.samples - self.systems.coefficients + 1)
        scores, vectors = Scores(hypothesis.contrast.shape[1], dfs), _vectors([hypothesis])
        if not relabellings.cases:
            return Question(hypothesis, scores, vectors, None, None)
        designs, hypotheses = zip(*relabellings.cases, strict=True)
        return Question(hypothesis, scores, vectors, Systems(designs), _vectors(hypotheses))

    def equations(self, chunk: Chunk) -> tuple[Array, ...]:
        """X'WX, X'Wz, the moderated variance, which is NaN at an untested site, and the levels' stretch."""
        xp, levels = namespace(chunk.keys), self.smoother.levels(chunk)
        equations = self.smoother.equations(levels)
        variance = self.systems.solver(kernels.moderated_variance)(*equations, levels.squares, *self._prior_of(levels))
        return *equations, xp.where(levels.tested, xp.maximum(variance, levels.sampling), xp.nan), levels.stretch

    def test(self, chunk: Chunk, *, question: Question) -> Outcome:
        """The site table's columns. The summary holds the sites with reads, then observed and null candidates."""
        xp, levels, hypothesis = namespace(chunk.keys), self.smoother.levels(chunk), question.hypothesis
        _, df, _ = prior = self._prior_of(levels)
        row, tested = question.scores.row(df), hypothesis.contrast.shape[1]
        wald, variance, mu1, mu2, diff, *rest = self.systems.solver(kernels.observed_test, question.vectors, tested)(
            *self.smoother.equations(levels), levels.squares, *prior, levels.sampling, levels.stretch
        )
        score = question.scores.score(xp.where(levels.tested, wald, 0.0), variance, df, row, levels.sampling)
        stat, pval = fused(kernels.signed_score)(xp.where(levels.tested, score, xp.nan), wald)
        columns = {"mu1": mu1, "mu2": mu2, "diff": diff} | ({"diff.se": rest[0]} if tested == 1 else {})
        columns |= {"stat": stat, "pval": pval}
        if tested > 1:
            columns |= {f"mu.{label}": level for label, level in zip(hypothesis.labels, rest, strict=True)}
        if hypothesis.units is not None:
            columns["slope"] = diff / hypothesis.units
        n = chunk.mine("n")
        columns |= _support(n, hypothesis)

        sites = xp.nonzero(score > CANDIDATE_SCORE)[0]
        found = [_fragments(chunk, levels, sites, xp.take(stat, sites), diff[None, :])]
        if question.relabelled is not None:
            found.append(self._null(chunk, levels, question, question.relabelled, prior, row))
        return columns, (int(xp.count_nonzero(xp.max(n, axis=0))), *found)

    def _null(
        self, chunk: Chunk, levels: Levels, question: Question, systems: Systems, prior: tuple[Array, ...], row: Array
    ) -> Fragments:
        """Candidates under every relabelling at once. Only the cells that pass the critical value get a score."""
        xp, shape, df = namespace(row), (systems.designs, chunk.size), prior[1]
        critical, least = question.scores.thresholds(row, levels.sampling)
        solve = systems.solver(
            kernels.relabelled_test, question.relabelled_vectors, question.hypothesis.contrast.shape[1]
        )
        rest = levels.squares, *prior, critical, xp.where(levels.tested, least, xp.inf), levels.stretch
        results = solve(*self.smoother.equations(levels, systems), *rest)
        wald, variance, diff = (xp.broadcast_to(result, shape) for result in results)
        cells = xp.nonzero(xp.reshape(wald != 0.0, (-1,)))[0]
        wald, variance = (xp.take(xp.reshape(values, (-1,)), cells) for values in (wald, variance))
        sites = cells % max(chunk.size, 1)
        score = question.scores.score(wald, variance, *(xp.take(part, sites) for part in (df, row, levels.sampling)))
        return _fragments(chunk, levels, cells, score * xp.sign(wald), diff)

    def _prior_of(self, levels: Levels) -> tuple[Array, ...]:
        """The prior's sum of squares, the degrees of freedom of prior and residual together, and the least variance."""
        xp, stratum = namespace(levels.df), self.prior.stratum(levels.level, levels.depth)
        table = beside([self.prior.scales, self.prior.dfs], stratum)
        scale, df = xp.take(table[0, :], stratum), xp.take(table[1, :], stratum)
        # At a single site, replicates often agree by all being 0 or 1, which is no sign of a small variance.
        return scale * df, df + levels.df, scale * levels.alone


def _vectors(hypotheses: Sequence[Hypothesis]) -> NDArray[np.float64]:
    return np.stack([np.concatenate([hypothesis.contrast.T, hypothesis.profiles]) for hypothesis in hypotheses])


def _fragments(chunk: Chunk, levels: Levels, cells: Array, stat: Array, diff: Array) -> Fragments:
    return candidate_fragments(chunk, levels.tested, levels.window, cells, stat, diff)


def support_groups(hypothesis: Hypothesis, samples: int) -> dict[str, tuple[int, ...]]:
    """The sets of samples whose reads are reported, by the ending of their columns' names."""
    if not hypothesis.groups:
        return {"": tuple(range(samples))}
    endings = ("1", "2") if hypothesis.contrast.shape[1] == 1 else (f".{label}" for label in hypothesis.labels)
    return dict(zip(endings, hypothesis.groups, strict=True))


def _support(n: Array, hypothesis: Hypothesis) -> dict[str, Array]:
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
