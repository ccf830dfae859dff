"""One weight for each sample across the genome, so that a more variable sample or group counts for less."""

import numpy as np

from gpudss.design.model import Floats, Grouping

_UNITS, _FLOATS = 5_000, 500_000  # the most that the weights are fitted on
_FIRST_STEPS, _STEPS = 4, 5
_EQUAL_DF = 20.0  # the residual degrees of freedom that speak for equal weights before any unit is seen
_UNIT_DF = 4.0  # and those that speak for a unit's variance being the usual one
_LEAST, _MOST = 1 / 32, 4.0  # times the geometric mean; an unusual person can be twenty times as variable
_CAUTION = 1.15  # a power on the factors: a variable sample's excess is above its average in deep windows


def sample_precisions(
    weights: Floats, weighted: Floats, share: Floats, columns: Floats, grouping: Grouping | None, hidden: Floats
) -> Floats:
    """The factors under which each sample's squared residuals are as large as its leverage leads one to expect.

    `weights` and `weighted` are (samples, units), and each unit is a `share` of an independent one. A grouping's means
    are fitted with the columns. Each unit is scaled by its own variance, so that no few of them decide.
    """
    samples = len(columns)
    usable = np.flatnonzero((share > 0) & (np.count_nonzero(weights, axis=0) > columns.shape[1]))
    step = max(-(-len(usable) // max(min(_UNITS, _FLOATS // (columns.size + samples)), 1)), 1)
    at = usable[::step]
    weights, share = weights[:, at].T, np.minimum(step * share[at], 1.0)
    z, precisions = weighted[:, at].T / np.maximum(weights, 1e-9), np.ones(samples)
    # Residuals cannot tell which of a group of two is the variable one. The other samples can, so they give the start.
    for fitted in [(np.c_[np.ones(samples), hidden], None)] * _FIRST_STEPS + [(columns, grouping)] * _STEPS:
        errors, freedom = _residuals(z, weights * precisions, *fitted)
        df, sums, expected = freedom.sum(axis=1).round(), errors.sum(axis=1), share @ freedom
        if not df.any():
            break
        usual = sums.sum() / df.sum() + 1e-6
        seen = (share * (df + _UNIT_DF) / (sums + _UNIT_DF * usual)) @ errors + 1e-6 * expected
        precisions = (expected + _EQUAL_DF) / (seen * expected.sum() / seen.sum() / precisions + _EQUAL_DF)
        precisions = np.clip(precisions / np.exp(np.log(precisions).mean()), _LEAST, _MOST)
    # A small group that is quiet on average has the same read sampling as the rest, so none counts for more than most.
    precisions = np.minimum(precisions, np.sort(precisions)[samples // 2]) ** _CAUTION
    return precisions * np.mean(1 / precisions)  # the mean variance stays on the scale of read sampling


def _residuals(z: Floats, weights: Floats, columns: Floats, grouping: Grouping | None) -> tuple[Floats, Floats]:
    """Each (unit, sample)'s weighted squared residual, and one less its leverage.

    The columns are taken out one at a time, so that one which adds nothing at a unit is passed over there.
    """
    root, freedom = np.sqrt(weights), (weights > 0).astype(np.float64)
    left = [*(root * column for column in columns.T), root * z]
    if grouping is not None:
        members = grouping.members
        unit = root / np.sqrt(np.maximum(weights @ members, 1e-300))[:, grouping.codes]
        left = [values - unit * ((unit * values) @ members)[:, grouping.codes] for values in left]
        freedom -= unit * unit
    least = 1e-9 * weights.sum(axis=1)
    while len(left) > 1:
        column = left.pop(0)
        size = np.einsum("ij,ij->i", column, column)
        unit = column / np.sqrt(np.where(size > least, size, np.inf))[:, None]
        freedom -= unit * unit
        for values in left:
            values -= unit * np.einsum("ij,ij->i", unit, values)[:, None]
    return left[0] ** 2, np.maximum(freedom, 0.0)
