"""Arithmetic that several statistics share."""

import math

from gpudss.kernels import Ops, Value

_SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11))]


def clip(xp: Ops, value: Value, least: Value, most: Value) -> Value:
    return xp.minimum(xp.maximum(value, least), most)


def weight(n: Value, phi: Value) -> Value:
    """What one of `n` reads is worth when they share a dispersion `phi`."""
    return 1.0 / (1.0 + (n - 1.0) * phi)


def arcsine(xp: Ops, x: Value, n: Value, pseudo: float) -> Value:
    return xp.asin(2.0 * (x + pseudo) / (n + 2.0 * pseudo) - 1.0)


def sine(xp: Ops, angle: Value) -> Value:
    """The inverse of the arcsine, flat outside its range. A series, since a library call would not vectorise."""
    angle = clip(xp, angle, -0.5 * math.pi, 0.5 * math.pi)
    square, total = angle * angle, _SINE_SERIES[0]
    for coefficient in _SINE_SERIES[1:]:
        total = total * square + coefficient
    return angle * total


def with_sign(xp: Ops, size: Value, sign: Value) -> Value:
    return xp.where(sign < 0.0, -size, size)


def two_sided_p(xp: Ops, stat: Value) -> Value:
    return xp.erfc(xp.abs(stat) * math.sqrt(0.5))


def chance_within(xp: Ops, diff: Value, se: Value, delta: Value) -> Value:
    """The normal probability that a difference lies within delta of zero."""
    size, scale = xp.abs(diff), math.sqrt(0.5) / se
    return 0.5 * (xp.erfc((size - delta) * scale) - xp.erfc((size + delta) * scale))


def six_digits(xp: Ops, value: Value) -> tuple[Value, Value]:
    """The value rounded to six significant digits, or to a whole number if it has more before the point.

    Also whether it is too small for that, because the power of ten that it needs is not exact.
    """
    size, scale = xp.abs(value), 1.0
    for power in (1e16, 1e8, 1e4, 1e2, 1e1):
        scale = xp.where(size * (scale * power) < 1e6, scale * power, scale)
    return xp.round(value * scale) / scale, (size < 1e-17) & (size > 0.0)
