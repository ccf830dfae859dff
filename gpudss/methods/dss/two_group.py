"""DSS's two-group test, as three passes over chunks whose samples are group 1, then group 2."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpudss.backend.arrays import Array, as_float, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError
from gpudss.kernels import two_group as kernels
from gpudss.methods._fit import Findings, Fit
from gpudss.methods.dss.pairs import Pairs, band_count
from gpudss.options.testing import Fitting, Relabelling
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.stats.dispersion import Prior, estimate_prior, shrunken_dispersion
from gpudss.stats.smoothing import Windows

_FILTER_SPAN = 200


class TwoGroupFit(Fit):
    """Its design has a 0/1 column for each group."""

    untested_rows = False

    @classmethod
    def check(cls, design: Design, fitting: Fitting) -> None:
        if not fitting.window and not fitting.equal_disp and design.matrix.sum(axis=0).min() == 1:
            raise InputError(
                "With one sample in a group, the dss method needs smoothing or a shared dispersion. "
                "Give a --span above 0, or --equal-disp."
            )

    def _fit(self) -> None:
        """All the passes are the test's, since there is one question."""

    def _test(self, hypothesis: Hypothesis, relabelling: Relabelling) -> Findings:
        engine, half, sizes = self.engine, self.span // 2, (len(hypothesis.groups[0]), len(hypothesis.groups[1]))
        model = TwoGroups(sizes, self.span, self.fitting.equal_disp, 0 if self.fitting.pooled else _FILTER_SPAN)
        width = 6 * sum(sizes) + 30

        mask, parts = engine.run("filter", model.survey, width=width, reach=model.filter_span // 2)
        kept, ratios1, cells1, ratios2, cells2, *deep = np.sum([part.totals for part in parts], axis=0).tolist()
        means = ratios1 / max(cells1, 1), ratios2 / max(cells2, 1)
        with engine.timed("prior"), engine.device.active():
            priors = [
                estimate_prior([part.moments[k] for part in parts], deep[k]) if rows.stop - rows.start > 1 else Prior()
                for k, rows in enumerate(model.pools)
            ]
        del parts

        disperse = partial(model.disperse, means=means, priors=priors)
        phi, weights = engine.run("dispersion", disperse, width=width, reach=half, reads=mask)
        mean_weights = (np.sum(weights, axis=0) / sizes / kept).tolist() if kept else [1.0, 1.0]

        test = partial(model.test, means=means, mean_weights=mean_weights)
        width += 3 * band_count(self.span)
        columns, tested = engine.run("test", test, width=width, reach=2 * half, reads=mask | phi)
        pval = columns.pop("pval")
        dropped = {
            "too few reads within 100 bp in a group": len(engine.sites) - int(kept),
            "a group has no reads": int(kept) - sum(tested),
        }
        found = {"mean": list(means), "m0": [prior.mean for prior in priors], "tau": [prior.sd for prior in priors]}
        return Findings(columns | phi | {"pval": pval}, dropped, {"equal_disp": model.equal_disp}, {"priors": found})


class Filtered(NamedTuple):
    """What the first pass learns from a chunk's kept sites."""

    totals: np.ndarray  # their number; each group's sum of ratios and its covered cells; each pool's deep sites
    moments: list[Array]  # for each pool, the log moment estimates of dispersion at deep sites


@dataclass(frozen=True)
class TwoGroups:
    sizes: tuple[int, int]
    span: int
    equal_disp: bool
    filter_span: int

    @property
    def groups(self) -> tuple[slice, slice]:
        return slice(0, self.sizes[0]), slice(self.sizes[0], sum(self.sizes))

    @property
    def pools(self) -> tuple[slice, ...]:
        """The sets of samples that share a dispersion."""
        return (slice(0, sum(self.sizes)),) if self.equal_disp else self.groups

    def survey(self, chunk: Chunk) -> Outcome:
        """The coverage filter, and the summaries behind the overall means and the priors."""
        xp, x, n = namespace(chunk.keys), as_float(chunk["x"]), as_float(chunk["n"])
        windows = Windows(chunk.keys, self.filter_span, chunk.own)
        reads, ratios, covered, shallow = zip(
            *(fused(kernels.ratio_summary, summed=True)(x[rows, :], n[rows, :]) for rows in self.groups), strict=True
        )
        kept = (windows.sum(reads[0]) > 2 * self.sizes[0]) & (windows.sum(reads[1]) > 2 * self.sizes[1])
        share = as_float(kept)
        totals = [share, *(share * values[chunk.own] for pair in zip(ratios, covered, strict=True) for values in pair)]
        moments = []
        for rows, lacking in zip(self.pools, [shallow[0] + shallow[1]] if self.equal_disp else shallow, strict=True):
            deep = kept & (lacking[chunk.own] == 0.0)
            totals.append(as_float(deep))
            moments.append(_log_moments(x[rows, chunk.own], n[rows, chunk.own], deep))
        return {"kept": kept}, Filtered(to_host(xp.stack([xp.sum(values) for values in totals])), moments)

    def disperse(self, chunk: Chunk, *, means: Sequence[float], priors: Sequence[Prior]) -> Outcome:
        """Each group's dispersion, and the sum of its cells' weights."""
        kept = chunk.where(chunk["kept"])
        xp, x, n, own = namespace(kept.keys), as_float(kept["x"]), as_float(kept["n"]), kept.own
        windows = Windows(kept.keys, self.span, own)
        reads = [xp.sum(n[rows, :], axis=0) for rows in self.groups]
        levels = [
            self._level(xp.sum(x[rows, :], axis=0), total, windows, mean, size)
            for rows, total, mean, size in zip(self.groups, reads, means, self.sizes, strict=True)
        ]
        if self.equal_disp:
            cells = [xp.broadcast_to(level, (size, kept.size)) for level, size in zip(levels, self.sizes, strict=True)]
            levels, reads = [xp.concat(cells)], [reads[0] + reads[1]]
        found = [
            xp.where(
                total[own] > 0.0,
                shrunken_dispersion(x[rows, own], n[rows, own], level, prior, as_dss=True),
                prior.typical,
            )
            for rows, level, total, prior in zip(self.pools, levels, reads, priors, strict=True)
        ]
        phi = found[0], found[-1]
        weights = [fused(kernels.read_weight, summed=True)(n[self.groups[g], own], phi[g]) for g in (0, 1)]
        return kept.restore({"phi1": phi[0], "phi2": phi[1]}), to_host(xp.stack([xp.sum(w) for w in weights]))

    def test(self, chunk: Chunk, *, means: Sequence[float], mean_weights: Sequence[float]) -> Outcome:
        """The Wald test. Its summary is the number of sites tested."""
        xp, mask = namespace(chunk.keys), chunk["kept"]
        if not self.span:
            for rows in self.groups:
                mask = mask & (xp.max(chunk["n"][rows, :], axis=0) > 0)
        kept = chunk.where(mask)
        windows = Windows(kept.keys, self.span)
        pairs = Pairs(kept.keys, windows.edges, self.span) if self.span else None
        (mu1, first), (mu2, second) = (
            self._level_and_variance(kept, g, windows, pairs, means[g], 1.0 / mean_weights[g]) for g in (0, 1)
        )
        variance = fused(kernels.bounded_variance)(first, second, self.span > 0)
        diff, se, stat, pval = fused(kernels.wald)(mu1, mu2, variance)
        return kept.restore(
            {"mu1": mu1, "mu2": mu2, "diff": diff, "diff.se": se, "stat": stat, "pval": pval}
        ), kept.size

    def _level(self, x: Array, n: Array, windows: Windows, mean: float, size: int) -> Array:
        pseudo = 0.4 if size == 1 and self.span else 1.0
        return fused(kernels.level)(windows.sum(x), windows.sum(n), windows.size, pseudo, mean)

    def _level_and_variance(
        self, kept: Chunk, group: int, windows: Windows, pairs: Pairs | None, mean: float, scale: float
    ) -> tuple[Array, Array]:
        rows, phi, size = self.groups[group], kept[f"phi{group + 1}"], self.sizes[group]
        n, added = as_float(kept["n"][rows, :]), 1.0 / size if self.span else 0.0
        methylated, total, spread = fused(kernels.weighted_sums, summed=True)(kept["x"][rows, :], n, phi, scale, added)
        mu = self._level(methylated, total, windows, mean, size)
        if pairs is None:
            variance = fused(kernels.site_variance)(mu, spread, total)
        else:
            paired = pairs.sum(fused(kernels.covariance_load)(n, phi, mu, scale, added))
            variance = fused(kernels.smoothed_variance)(mu, spread, paired, windows.sum(total + 1.0), windows.size)
        return mu[kept.own], variance[kept.own]


def _log_moments(x: Array, n: Array, deep: Array) -> Array:
    """log(v / (m (1 - m))) at the deep sites whose ratios are not all equal; single precision halves the summary."""
    xp, samples = namespace(n), n.shape[0]
    first = fused(kernels.ratio)(x[0, :], n[0, :])
    total, squares = fused(kernels.ratio_deviations, summed=True)(x, n, first)
    estimates = fused(kernels.log_moment)(first, total, squares, max(samples, 2))
    return xp.astype(estimates[deep & (squares > 0.0)], xp.float32)
