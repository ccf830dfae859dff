"""The rank of a design, and a well-conditioned matrix with the same span, however its covariates are scaled."""

import numpy as np
from numpy.typing import NDArray

# A column is aliased if what earlier ones leave of it is under this share of the numbers that cancelled.
_ROUNDING = 1e-12


def is_indicator(matrix: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which columns code levels: they hold only 0, 1 and -1."""
    return np.asarray(np.isin(matrix, (-1.0, 0.0, 1.0)).all(axis=0))


def aliases(matrix: NDArray[np.float64]) -> dict[int, NDArray[np.float64]]:
    """Each column that is a combination of earlier ones, with weights for which `matrix @ weights` is 0.

    Its own weight is 1, and those of columns that play no part are 0.
    """
    peaks = np.abs(matrix).max(axis=0, initial=0.0)
    peaks = np.where(peaks > 0, peaks, 1.0)
    unit = matrix / peaks
    sizes = np.linalg.norm(unit, axis=0)
    found = {}
    basis, inverse = np.zeros(unit.shape), np.zeros((len(sizes), len(sizes)))  # basis = unit @ inverse
    for j, column in enumerate(unit.T):
        left, along = column, np.zeros(len(sizes))
        for _ in range(2):  # the second pass removes the first one's rounding error
            step = left @ basis
            left, along = left - basis @ step, along + step
        weights = inverse @ along
        shares, size = np.abs(weights) * sizes, np.linalg.norm(left)
        noise = _ROUNDING * (sizes[j] + shares.sum())
        if size <= noise:
            found[j] = np.where(shares > noise, -weights * peaks[j] / peaks, 0.0)
            found[j][j] = 1.0
        else:
            weights[j] = -1.0
            basis[:, j], inverse[:, j] = left / size, -weights / size
    return found


def independent(matrix: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which columns do not follow from earlier ones."""
    return ~np.isin(np.arange(matrix.shape[1]), list(aliases(matrix)))


def classes(columns: NDArray[np.float64]) -> NDArray[np.intp]:
    """A number for each row, in order of first appearance, the same for rows that differ only by rounding."""
    codes = np.zeros((len(columns), columns.shape[1] + 1), np.intp)
    rounding = 1e-13 * np.abs(columns).max(initial=0.0)
    for k, column in enumerate(columns.T):
        order = np.argsort(column)
        codes[order[1:], k] = np.cumsum(np.diff(column[order]) > rounding)
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in codes], np.intp)


def without(basis: NDArray[np.float64], columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """What an orthonormal basis leaves of the columns."""
    for _ in range(2):  # the second pass removes the first one's rounding error
        columns = columns - basis @ (basis.T @ columns)
    return columns


def complement(contrast: NDArray[np.float64]) -> NDArray[np.float64]:
    """An orthonormal basis of the directions that a contrast of full rank does not test."""
    return np.linalg.qr(contrast, mode="complete").Q[:, contrast.shape[1] :]


def spans(matrix: NDArray[np.float64], columns: NDArray[np.float64]) -> bool:
    """Whether columns of unit size follow from those of a matrix of full rank."""
    return bool(np.abs(without(np.linalg.qr(well_scaled(matrix)[0]).Q, columns)).max() < 1e-6)


def well_scaled(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`scaled` and an invertible `transform`, with scaled = matrix @ transform, for a matrix of full column rank.

    So beta = transform @ beta_scaled, a contrast C becomes transform.T @ C, and a design row r becomes r @ transform.
    Indicator columns come first, unchanged and sparsest first, which keeps a factorisation sparse. The others follow,
    orthogonal to those and to each other, with a mean square of 1.
    """
    indicator, identity = is_indicator(matrix), np.eye(matrix.shape[1])
    order = np.flatnonzero(indicator)[np.argsort(np.count_nonzero(matrix[:, indicator], axis=0), kind="stable")]
    levels, to_levels = matrix[:, order], identity[:, order]
    if indicator.all():
        return levels, to_levels
    rest, to_rest, fit = matrix[:, ~indicator], identity[:, ~indicator], np.linalg.pinv(levels)
    for _ in range(2):
        means = fit @ rest
        # Rounded to 40 bits, a sample's means add up exactly, so subtracting them loses nothing of a small spread.
        _, exponent = np.frexp(np.abs(means).max(axis=0, initial=0.0))
        means = np.ldexp(np.rint(np.ldexp(means, 40 - exponent)), exponent - 40)
        rest, to_rest = rest - levels @ means, to_rest - to_levels @ means
    triangle = np.linalg.qr(rest, mode="r")
    whiten = np.linalg.inv(triangle) * np.sign(np.diag(triangle)) * np.sqrt(len(matrix))
    return np.hstack([levels, rest @ whiten]), np.hstack([to_levels, to_rest @ whiten])
