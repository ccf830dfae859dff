"""The first steps of Brent's minimiser (Algorithms for Minimization without Derivatives, 1973) on the log dispersion.

A flat posterior can have two modes. R's `optimize` uses this method, and returns whichever mode its path leads to.
"""

import math

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import clip, with_sign
from gpudss.kernels.dispersion import HIGHEST, LOWEST, TOLERANCE

_GOLDEN = (3.0 - math.sqrt(5.0)) / 2.0
_LEAST_STEP = 1e-3 / 3.0
_STEPS = 6


def _log_gamma(xp: Ops, z: Value) -> Value:
    """Less a constant: four steps of recurrence, then Stirling's series."""
    far = z + 4.0
    r = 1.0 / far
    r2, outer = r * r, z * (z + 3.0)
    series = r * (1 / 12 - r2 * (1 / 360 - r2 * (1 / 1260 - r2 * (1 / 1680))))
    return (far - 0.5) * xp.log(far) - far + series - xp.log(outer * (outer + 2.0))


def _log_likelihood(xp: Ops, x: Value, n: Value, mu: Value, t: Value) -> Value:
    """One cell's beta-binomial log likelihood, less what does not depend on t."""
    s = xp.exp(-t) - 1.0
    a = clip(xp, mu, 1e-9, 1.0 - 1e-9) * s
    a_part, b_part, s_part = (_log_gamma(xp, z + k) - _log_gamma(xp, z) for z, k in ((a, x), (s - a, n - x), (s, n)))
    return a_part + b_part - s_part


def _step(
    xp: Ops, a: Value, b: Value, x: Value, w: Value, v: Value, fx: Value, fw: Value, fv: Value, d: Value, e: Value,
    u: Value, fu: Value,
) -> tuple[Value, ...]:  # fmt: skip
    """Take in the cost `fu` of the trial `u`, and choose the next. x, w and v are the best points so far, in order."""
    better, left = fu <= fx, u < x
    a, b = (
        xp.where(better, xp.where(left, a, x), xp.where(left, u, a)),
        xp.where(better, xp.where(left, x, b), xp.where(left, b, u)),
    )
    second = better | (fu <= fw) | (xp.abs(w - x) <= 0.0)
    third = (fu <= fv) | (xp.abs(v - x) <= 0.0) | (xp.abs(v - w) <= 0.0)
    (x, w, v), (fx, fw, fv) = (
        (
            xp.where(better, new, one),
            xp.where(better, one, xp.where(second, new, two)),
            xp.where(second, two, xp.where(third, new, three)),
        )
        for new, one, two, three in ((u, x, w, v), (fu, fx, fw, fv))
    )
    near, far = (x - w) * (fx - fv), (x - v) * (fx - fw)
    parabolic = ((x - w) * near - (x - v) * far) / (2.0 * (far - near))  # NaN or infinite fails every test below
    fits = (xp.abs(e) > _LEAST_STEP) & (xp.abs(parabolic) < 0.5 * xp.abs(e)) & (x + parabolic > a) & (x + parabolic < b)
    wider = xp.where(2.0 * x < a + b, b, a) - x
    d, e = xp.where(fits, parabolic, _GOLDEN * wider), xp.where(fits, d, wider)
    return a, b, x, w, v, fx, fw, fv, d, e, xp.minimum(x + with_sign(xp, xp.maximum(xp.abs(d), _LEAST_STEP), d), -0.01)


def start_for_newton(xp: Ops, x: Value, n: Value, mu: Value, m0: Value, precision: Value) -> tuple[Value, ...]:
    """The state from which Newton's method goes on, once Brent's has left only one mode in its bracket."""

    def cost(t: Value) -> Value:
        return 0.5 * precision * (t - m0) * (t - m0) - xp.total(_log_likelihood(xp, x, n, mu, t))

    high = math.log(0.99)
    first = LOWEST + _GOLDEN * (high - LOWEST)
    stride, zero = _GOLDEN * (high - first), 0.0 * precision
    a, b, t, *rest = (zero + value for value in (LOWEST, high, first, stride, high - first, first + stride))
    state = (a, b, t, t, t, *[cost(t)] * 3, *rest)
    for _ in range(_STEPS):
        state = _step(xp, *state, cost(state[-1]))  # type: ignore[call-arg]
    a, b, t = state[:3]
    return clip(xp, t, LOWEST, HIGHEST), a - TOLERANCE, b + TOLERANCE, t
