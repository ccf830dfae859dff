"""Every site's weighted least squares at once, for a design that must keep its full rank at a site."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Stack
from gpudss.design.scaling import well_scaled
from gpudss.kernels import gls as kernels
from gpudss.kernels.linear import Layout, solving


def _distinct(vectors: Sequence[NDArray[np.float64]]) -> tuple[NDArray[np.float64], tuple[int, ...]]:
    """The distinct vectors as rows, so that one matrix product sums each against every site, and each one's row."""
    numbers: dict[bytes, int] = {}
    rows = tuple(numbers.setdefault((vector + 0.0).tobytes(), len(numbers)) for vector in vectors)
    return np.stack([np.frombuffer(vector) for vector in numbers]), rows


class Systems:
    """The normal equations of a (samples, coefficients) design, which is scaled first."""

    def __init__(self, design: NDArray[np.float64]) -> None:
        scaled, self._transform = well_scaled(design)
        self.samples, self.coefficients = scaled.shape
        pairs = [(i, j) for i, j in np.argwhere(np.tril(np.abs(scaled).T @ np.abs(scaled))).tolist()]
        self._products, rows = _distinct([scaled[:, i] * scaled[:, j] for i, j in pairs])
        self._gram = tuple(zip(pairs, rows, strict=True))
        self._columns, self._moments = _distinct(list(scaled.T))

    @property
    def width(self) -> int:
        """The numbers that one site's equations hold."""
        return len(self._products) + len(self._columns)

    def test_width(self, tested: int) -> int:
        """Those that a test of several columns holds at once, if it is too long to compile."""
        return 4 * self.width + tested * (self.coefficients + 2 * tested)

    def gram(self, weights: Array) -> Array:
        """The distinct entries of X'WX, from (samples, sites) weights."""
        return beside(self._products, weights) @ weights

    def moments(self, weighted: Array) -> Array:
        """X'Wz, from the (samples, sites) products of weights and responses."""
        return beside(self._columns, weighted) @ weighted

    def covered_samples(self, weights: Array) -> Array:
        """Each site's number of samples with reads, or NaN where those leave the design short of full rank."""
        covered, samples = fused(kernels.covered)(weights)
        return self.solver(kernels.rank_or_nan)(self.gram(covered), None, samples)

    def solver(
        self, kernel: Callable[..., Any], vectors: NDArray[np.float64] | None = None, tested: int = 0
    ) -> Callable[..., Any]:
        """`kernel(xp, solution, *rest)` as a function of (gram, moments, *rest).

        `vectors` is (vectors, coefficients): the `tested` columns of a contrast, then rows of the design.
        """
        scaled = np.empty((0, 0)) if vectors is None else vectors @ self._transform
        if tested > 1:  # a joint test depends only on their span, and scaling can leave them nearly parallel
            scaled[:tested] = np.linalg.inv(np.linalg.qr(scaled[:tested].T, mode="r")).T @ scaled[:tested]
        places = tuple(tuple(np.flatnonzero(vector).tolist()) for vector in scaled)
        solve = fused(solving(kernel), layout=Layout(self._gram, self._moments, places, tested))
        weights = Stack(scaled[scaled != 0]) if scaled.any() else None

        def solved(gram: Array, moments: Array | None, *rest: Array) -> Any:
            return solve(Stack(gram), None if moments is None else Stack(moments), weights, *rest)

        return solved
