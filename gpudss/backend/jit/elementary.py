"""Elementary functions as series, good to a few ulp. A call to the C library's would make a whole loop scalar.

`xp` has a kernel's operations and three more, which reach into a float's bits: `exponent` and `mantissa`, for which
x = mantissa * 2 ** exponent with a mantissa between the roots of one half and of two, and `two_to`.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_LOG_SERIES = [2 / (2 * k + 1) for k in range(11)]
_EXP_SERIES = [1 / math.factorial(k) for k in range(14)]
_ASIN_SERIES = [math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(24)]
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first's product with an exponent is exact
_WHOLE = 2.0**52  # from here on, floats are whole numbers
_ERFC_END, _ERFC_BEND = 27.5, 4.0  # where erfc underflows, and the middle of its series' range


def _polynomial(series: Sequence[float], x: Any) -> Any:
    """Horner's rule on the even and the odd terms apart, so that the two chains overlap."""
    square = x * x
    even, odd = (functools.reduce(lambda total, c: total * square + c, series[k::2][::-1]) for k in (0, 1))
    return even + x * odd


def log(xp: Any, x: Any) -> Any:
    mantissa = xp.mantissa(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    value = xp.exponent(x) * math.log(2) + s * _polynomial(_LOG_SERIES, s * s)
    return xp.where(x > 0.0, xp.where(x < math.inf, value, x), xp.where(x == 0.0, -math.inf, math.nan))


def log1p(xp: Any, x: Any) -> Any:
    whole = 1.0 + x
    return log(xp, whole) + xp.where((whole > 0.0) & (x < _WHOLE), (x - (whole - 1.0)) / whole, 0.0)


def exp(xp: Any, x: Any) -> Any:
    exponent = x * (1 / math.log(2)) + 1.5 * _WHOLE - 1.5 * _WHOLE
    value = _polynomial(_EXP_SERIES, x - exponent * _LN2_HIGH - exponent * _LN2_LOW) * xp.two_to(exponent)
    return xp.where(x < -708.0, 0.0, xp.where(x > 709.0, math.inf, value))


def asin(xp: Any, x: Any) -> Any:
    size = xp.abs(x)
    near = size <= 0.5
    square = xp.where(near, x * x, 0.5 * (1.0 - size))
    angle = xp.sqrt(square) * _polynomial(_ASIN_SERIES, square)
    return xp.copysign(xp.where(near, angle, 0.5 * math.pi - 2.0 * angle), x)


def erfc(xp: Any, x: Any) -> Any:
    size = xp.where(xp.abs(x) > _ERFC_END, _ERFC_END, xp.abs(x))
    over = 1.0 / (size + _ERFC_BEND)
    high = size + 2.0**32 - 2.0**32  # so few digits that its square is exact
    rest = (high - size) * (high + size)
    root = exp(xp, -0.5 * high * high)  # the root keeps the way to the smallest floats open
    tail = _polynomial(_erfc_series(), (size - _ERFC_BEND) * over) * over * _polynomial(_EXP_SERIES[:4], rest)
    tail = tail * root * root
    return xp.where(size < 1e-6, 1.0 - 2.0 / math.sqrt(math.pi) * x, xp.where(x < 0.0, 2.0 - tail, tail))


@functools.cache
def _erfc_series() -> list[float]:
    """Of (x + bend) exp(x * x) erfc(x), in (x - bend) / (x + bend)."""

    def scaled(x: float) -> float:
        if x < 2.0:
            return math.exp(x * x) * math.erfc(x)
        return 1.0 / math.sqrt(math.pi) / functools.reduce(lambda f, k: x + 0.5 * k / f, range(200, 0, -1), x)

    angles = np.pi * (np.arange(512) + 0.5) / 512
    x = _ERFC_BEND * np.tan(0.5 * angles) ** -2.0
    values = np.array([scaled(value) for value in x]) * (x + _ERFC_BEND)
    terms = [math.fsum(values * np.cos(k * angles)) / (256 if k else 512) for k in range(23)]
    return np.polynomial.chebyshev.cheb2poly(terms).tolist()


def round(xp: Any, x: Any) -> Any:
    """Half to even. Older processors have no instruction for it."""
    shift = xp.copysign(_WHOLE, x)
    return xp.where(xp.abs(x) < _WHOLE, x + shift - shift, x)


def floor(xp: Any, x: Any) -> Any:
    nearest = round(xp, x)
    return xp.where(nearest > x, nearest - 1.0, nearest)
