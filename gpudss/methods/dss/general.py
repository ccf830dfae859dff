"""DSS's test for general designs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, as_float, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.kernels import gls as kernels
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.stats.smoothing import Windows
from gpudss.stats.systems import Systems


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
        solve = self.systems.solver(kernels.dss_test, contrast.T[None], contrast.shape[1])
        stat, pval = solve(*self.equations(chunk))
        return {"stat": stat, "pvals": pval}, None
