"""One weight for each sample across the genome, so that a more variable sample or group counts for less."""

import numpy as np

from gpudss.backend.fusion import fused
from gpudss.design.scaling import well_scaled
from gpudss.kernels.gls import residual
from gpudss.kernels.moderated import squares
from gpudss.methods.calibrated.prior import Floats, Survey
from gpudss.stats.systems import Systems

_SITES, _FLOATS = 5_000, 4_000_000  # the most that the weights are fitted on
_STEPS = 5
_EQUAL_DF = 20.0  # the residual degrees of freedom that speak for equal weights before any site is seen
_SITE_DF = 4.0  # and those that speak for a site's variance being the usual one
_MOST = 4.0
_CAUTION = 1.15  # a power on the factors: a variable sample's excess is above its average in deep windows


def sample_precisions(survey: Survey, design: Floats, systems: Systems) -> tuple[Floats, Floats]:
    """Each sample's factor on its weights, and the surveyed sites' residual sums under those factors."""
    usable = np.flatnonzero(survey.df > 0)
    step = max(-(-len(usable) // max(min(_SITES, _FLOATS // design.size), 1)), 1)
    at = usable[::step]
    weights, share = survey.weights[:, at].T, np.minimum(step * survey.share[at], 1.0)
    z = survey.weighted[:, at].T / np.maximum(weights, 1e-9)
    precisions = _fitted(z, weights, survey.df[at], share, well_scaled(design)[0]) if len(at) else np.ones(len(design))

    cells = precisions[:, None] * survey.weights, precisions[:, None] * survey.weighted
    equations = systems.gram(cells[0]), systems.moments(cells[1]), fused(squares, summed=True)(*cells)
    return precisions, systems.solver(residual)(*equations)


def _fitted(z: Floats, weights: Floats, df: Floats, share: Floats, design: Floats) -> Floats:
    """The factors under which each sample's squared residuals are as large as its leverage leads one to expect.

    `z` and `weights` are (sites, samples). Each site is scaled by its own variance, so that no few sites decide.
    """
    precisions = np.ones(len(design))
    for _ in range(_STEPS):
        w = weights * precisions
        weighted_rows = design.T * w[:, None, :]
        solved = np.linalg.inv(weighted_rows @ design) @ weighted_rows
        expected = share @ ((w > 0) - np.einsum("ijk,kj->ik", solved, design))
        errors = w * (z - np.einsum("ijk,ik->ij", solved, z) @ design.T) ** 2
        sums = errors.sum(axis=1)
        usual = sums.sum() / df.sum() + 1e-6
        seen = (share * (df + _SITE_DF) / (sums + _SITE_DF * usual)) @ errors + 1e-6 * expected
        precisions = (expected + _EQUAL_DF) / (seen * expected.sum() / seen.sum() / precisions + _EQUAL_DF)
        precisions = np.clip(precisions / np.exp(np.log(precisions).mean()), 1 / _MOST, _MOST)
    # A small group that is quiet on average has the same read sampling as the rest, so none counts for more than most.
    precisions = np.minimum(precisions, np.sort(precisions)[len(precisions) // 2]) ** _CAUTION
    return precisions * np.mean(1 / precisions)  # the mean variance stays on the scale of read sampling
