"""The empirical-Bayes estimate of each site's beta-binomial dispersion."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.backend.scans import nonzero, sort
from gpudss.kernels import brent
from gpudss.kernels import dispersion as kernels

_MOST_ROUNDS = 20  # of three steps each; bisection alone would need under 30 steps
_Arrays = tuple[Array, ...]


class DispersionPrior(NamedTuple):
    """The normal prior of log dispersion."""

    mean: float = -3.0
    sd: float = 1.0

    @property
    def typical(self) -> float:
        """The dispersion of a site with no reads."""
        return math.exp(min(self.mean, kernels.HIGHEST))


def estimate_prior(parts: Sequence[Array]) -> DispersionPrior:
    """The prior from the moment estimates of log dispersion at deep sites, of which the finite ones count."""
    xp = namespace(parts[0])
    values = sort(xp.concat(list(parts)))
    sites = values.shape[0]
    values = values[int(xp.count_nonzero(values == -math.inf)) : sites]
    last = values.shape[0] - 1
    if sites < 50 or last < 0:
        return DispersionPrior()
    places = [last * share for share in (0.25, 0.5, 0.75)]
    ends = to_host(xp.take(values, beside([end(at) for at in places for end in (math.floor, math.ceil)], values)))
    low, median, high = (a + (b - a) * (at % 1) for at, (a, b) in zip(places, ends.reshape(3, 2).tolist(), strict=True))
    return DispersionPrior(median, max((high - low) / 1.39, 1e-3))


def shrunken_dispersion(x: Array, n: Array, mu: Array, prior: DispersionPrior, *, as_dss: bool = False) -> Array:
    """The posterior mode for (samples, sites) counts whose levels `mu` are (sites,) or (samples, sites).

    Of two modes, it is the one uphill of the prior's mean or, with `as_dss`, the one that R's optimiser finds.
    """
    t, data = min(max(prior.mean, kernels.LOWEST), kernels.HIGHEST), (x, n, mu)
    phi, doubtful = _search(data, (t, kernels.LOWEST - 1.0, 1.0, 0.0), prior)
    if as_dss and (index := nonzero(doubtful)).shape[0]:
        data = _taken(data, index)
        start = fused(brent.start_for_newton)(*data, prior.mean, prior.sd**-2)
        phi[doubtful] = _search(data, start, prior)[0]
    return phi


def _taken(arrays: Sequence[Array], index: Array) -> _Arrays:
    return tuple(namespace(index).take(array, index, axis=-1) for array in arrays)


def _search(
    data: _Arrays, state: Sequence[Array], prior: DispersionPrior, rounds: int = _MOST_ROUNDS
) -> tuple[Array, Array]:
    """A round of Newton steps, then more on the sites that have not settled. Gives the dispersion and its doubt."""
    phi, doubtful, moving, *state = fused(kernels.newton_round)(*data, *state, prior.mean, prior.sd**-2)
    if rounds > 1 and (index := nonzero(moving)).shape[0]:
        phi[moving], doubtful[moving] = _search(_taken(data, index), _taken(state, index), prior, rounds - 1)
    return phi, doubtful
