"""DSS's two-group test, as three passes over chunks whose samples are group 1, then group 2."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpudss.backend.arrays import Array, each_array, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Deferred, deferred
from gpudss.backend.scans import running_sums
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError
from gpudss.kernels import two_group as kernels
from gpudss.methods._fit import Findings, Fit
from gpudss.methods.dss.pairs import Pairs, band_count
from gpudss.options.testing import Fitting, Relabelling
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.stats.dispersion import DispersionPrior, estimate_prior, shrunken_dispersion
from gpudss.stats.smoothing import Windows

_FILTER_SPAN = 200
_MOMENT_BYTES = 24  # for each site: two groups' estimates of dispersion, and their copies while they are sorted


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

        fold = None if engine.device_holds(_MOMENT_BYTES * len(engine.sites)) else partial(each_array, change=to_host)
        mask, parts = engine.run("filter", model.survey, width=width, reach=model.filter_span // 2, fold=fold)
        kept, ratios1, cells1, ratios2, cells2 = np.sum([part.totals for part in parts], axis=0).tolist()
        means = ratios1 / max(cells1, 1), ratios2 / max(cells2, 1)
        with engine.timed("prior"), engine.device.active():
            priors = [
                estimate_prior([part.moments[k] for part in parts]) if rows.stop - rows.start > 1 else DispersionPrior()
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

    totals: np.ndarray  # their number; each group's sum of ratios and its covered cells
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
        xp, own = namespace(chunk.keys), chunk.own

        def surveyed(rows: slice) -> tuple[Array, ...]:
            found: tuple[Array, ...] = fused(kernels.group_survey)(*_counts(chunk, rows), rows.stop - rows.start)
            return found

        reads, ratios, covered, moments = zip(*map(surveyed, self.groups), strict=True)
        moments = (surveyed(self.pools[0])[-1],) if self.equal_disp else moments
        near = _Windows(chunk.keys, self.filter_span, own)
        values = [part[own] for pair in zip(ratios, covered, strict=True) for part in pair]
        kept, *found = fused(kernels.coverage_filter)(
            [near.sum(part) for part in reads], self.sizes, values, [moment[own] for moment in moments]
        )
        deep = [moment[moment == moment] for moment in found[len(values) :]]
        totals = [int(xp.count_nonzero(kept)), *(float(xp.sum(part)) for part in found[: len(values)])]
        return {"kept": kept}, Filtered(np.array(totals), deep)

    def disperse(self, chunk: Chunk, *, means: Sequence[float], priors: Sequence[DispersionPrior]) -> Outcome:
        """Each group's dispersion, and the sum of its cells' weights."""
        kept = chunk.where(chunk["kept"])
        xp, own, windows = namespace(kept.keys), kept.own, _Windows(kept.keys, self.span, kept.own)
        sums = [fused(kernels.group_reads)(*_counts(kept, rows)) for rows in self.groups]
        levels = [self._level(g, windows.sum(x), windows.sum(n), windows, means[g]) for g, (x, n) in enumerate(sums)]
        reads = [total[own] for _, total in sums]
        if self.equal_disp:
            sample = np.zeros((sum(self.sizes), 1))  # gives the kernel its rows
            levels, reads = [fused(kernels.own_group)(*levels, sample + self.sizes[0])], [reads[0] + reads[1]]
        found = [
            (shrunken_dispersion(*_counts(kept, rows, own), level, prior, as_dss=True), total, prior.typical)
            for rows, level, total, prior in zip(self.pools, levels, reads, priors, strict=True)
        ]
        (phi1, first), (phi2, second) = (
            fused(kernels.group_dispersion)(kept["n"][rows, own], *pool)
            for rows, pool in zip(self.groups, (found[0], found[-1]), strict=True)
        )
        return kept.restore({"phi1": phi1, "phi2": phi2}), (float(xp.sum(first)), float(xp.sum(second)))

    def test(self, chunk: Chunk, *, means: Sequence[float], mean_weights: Sequence[float]) -> Outcome:
        """The Wald test. Its summary is the number of sites tested."""
        mask = chunk["kept"] if self.span else fused(kernels.both_have_reads)(chunk["kept"], chunk["n"], self.sizes[0])
        kept = chunk.where(mask)
        windows = _Windows(kept.keys, self.span, slice(None))
        pairs = Pairs(kept.keys, windows.edges, self.span) if self.span else None
        (mu1, first), (mu2, second) = (
            self._level_and_variance(kept, g, windows, pairs, means[g], 1.0 / mean_weights[g]) for g in (0, 1)
        )
        found = mu1, mu2, *fused(kernels.bounded_wald)(mu1, mu2, first, second, self.span > 0)
        names = "mu1", "mu2", "diff", "diff.se", "stat", "pval"
        return kept.restore({name: values[kept.own] for name, values in zip(names, found, strict=True)}), kept.size

    def _level(self, group: int, x: Any, n: Any, windows: "_Windows", mean: float) -> Array:
        pseudo = 0.4 if self.sizes[group] == 1 and self.span else 1.0
        return fused(kernels.level)(x, n, windows.size, pseudo, mean)

    def _level_and_variance(
        self, kept: Chunk, group: int, windows: "_Windows", pairs: Pairs | None, mean: float, scale: float
    ) -> tuple[Array, Deferred]:
        (x, n), phi = _counts(kept, self.groups[group]), kept[f"phi{group + 1}"]
        added = 1.0 / self.sizes[group] if self.span else 0.0
        methylated, total, spread = fused(kernels.weighted_sums)(x, n, phi, scale, added)
        mu = self._level(group, windows.sum(methylated), reads := windows.sum(total), windows, mean)
        if pairs is None:
            return mu, deferred(kernels.site_variance)(mu, spread, total)
        paired = pairs.sum(fused(kernels.covariance_load)(n, phi, mu, scale, added))
        return mu, deferred(kernels.smoothed_variance)(mu, spread, paired, reads, windows.size)


def _counts(chunk: Chunk, rows: slice, sites: slice = slice(None)) -> tuple[Array, Array]:
    return chunk["x"][rows, sites], chunk["n"][rows, sites]


class _Windows:
    """Sums over the windows of the sites `at`, as operands that the kernel which takes them computes."""

    def __init__(self, keys: Array, span: int, at: slice) -> None:
        self.edges, self._at = Windows(keys, span, at).edges, at
        self._ends = () if self.edges is None else (self.edges[0, :], self.edges[1, :])
        self.size = deferred(kernels.window_size)(*self._ends) if self._ends else 1.0

    def sum(self, values: Array) -> Any:
        return running_sums(values).over(*self._ends) if self._ends else values[self._at]
