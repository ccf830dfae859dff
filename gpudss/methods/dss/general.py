"""DSS's test for general designs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, as_float, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError
from gpudss.kernels import gls as kernels
from gpudss.methods._fit import NO_RANK, Estimate, Findings, Fit
from gpudss.options.testing import Fitting, Relabelling
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.stats.smoothing import Windows
from gpudss.stats.systems import Systems


class GeneralFit(Fit):
    """Keeps each site's final normal equations, so a test reads no counts."""

    has_difference, pval_names = False, ("pvals", "fdrs")

    @classmethod
    def check(cls, design: Design, fitting: Fitting) -> None:
        samples, columns = design.matrix.shape
        if grouping := design.grouping:
            raise InputError(
                f"The dss method has no groupings such as (1|{grouping.name}). Leave out --method dss, or for pairs "
                f"write '~ {grouping.name} + group'."
            )
        if fitting.equal_disp:
            raise InputError("--equal-disp applies to DSS's two-group test, not to a --design. Leave it out.")
        if samples <= columns + 1:
            raise InputError(
                f"The dss method needs more than {columns + 1} samples for {columns} design columns, and there are "
                f"{samples}. Remove a term, or choose --method calibrated."
            )

    def _fit(self) -> None:
        self._gls = ArcsineGls(systems := Systems(self.design.matrix), self.span)
        width = 8 * systems.samples + 3 * systems.width
        equations, counts = self.engine.run("fit", self._gls.fit, width=width, reach=self.span // 2)
        self._run = partial(self.engine.run, reads=equations, counts=False)
        no_rank, usable = np.sum(counts, axis=0).tolist()
        spare = "no more samples have reads than the design has columns"
        self._dropped = {NO_RANK: no_rank, spare: len(self.engine.sites) - no_rank - usable}

    def _test(self, hypothesis: Hypothesis, relabelling: Relabelling) -> Findings:
        test = partial(self._gls.test, contrast=hypothesis.contrast)
        width = self._gls.systems.test_width(hypothesis.contrast.shape[1])
        return Findings(self._run("test", test, width=width)[0], self._dropped)

    def _estimate(self, rows: NDArray[np.float64], kind: Estimate) -> Sequence[Array]:
        estimate, width = partial(self._gls.estimate, rows=rows, kind=kind), self._gls.systems.width + 4 * len(rows)
        return list(self._run("estimates", estimate, width=width)[0].values())


@dataclass(frozen=True)
class ArcsineGls:
    systems: Systems
    span: int

    def fit(self, chunk: Chunk) -> Outcome:
        """The final normal equations, and a `scale` of 1 where they can be solved and NaN elsewhere.

        The summary counts the sites that lack full rank, and those that can be tested.
        """
        xp, systems, n = namespace(chunk.keys), self.systems, as_float(chunk.mine("n"))
        reads = chunk.mine("x"), n
        if self.span:
            windows = Windows(chunk.keys, self.span, chunk.own)
            x, total = (fused(kernels.window_average)(windows.sum(chunk[name]), windows.size) for name in "xn")
            reads = x, total
        z, weighted = fused(kernels.dss_response)(*reads, n)
        squares, excess = fused(kernels.dss_sums, summed=True)(z, n)
        df = systems.samples - systems.coefficients
        dispersion = systems.solver(kernels.dss_dispersion)
        phi = dispersion(systems.gram(n), systems.moments(weighted), squares, excess, systems.samples, df)
        weights, weighted = fused(kernels.dss_weights)(z, n, phi)
        samples = systems.covered_samples(n)
        usable = samples > systems.coefficients
        columns = {
            "gram": systems.gram(weights),
            "moments": systems.moments(weighted),
            "scale": xp.where(usable, xp.ones_like(phi), xp.nan),
        }
        return columns, to_host(xp.stack([xp.count_nonzero(xp.isnan(samples)), xp.count_nonzero(usable)]))

    def equations(self, chunk: Chunk) -> tuple[Array, Array, Array]:
        """X'WX, X'Wz and the factor on the covariance, as `fit` left them."""
        return chunk.mine("gram"), chunk.mine("moments"), chunk.mine("scale")

    def test(self, chunk: Chunk, *, contrast: NDArray[np.float64]) -> Outcome:
        solve = self.systems.solver(kernels.dss_test, contrast.T, contrast.shape[1])
        stat, pval = solve(*self.equations(chunk))
        return {"stat": stat, "pvals": pval}, None

    def estimate(self, chunk: Chunk, *, rows: NDArray[np.float64], kind: Estimate) -> Outcome:
        found = self.systems.solver(kernels.estimates, rows)(*self.equations(chunk))
        values = found[len(rows) :] if kind == "error" else found[: len(rows)]
        return {str(k): fused(kernels.level)(z) if kind == "level" else z for k, z in enumerate(values)}, None
