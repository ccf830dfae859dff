"""Newton's method on the beta-binomial posterior of t = log(dispersion)."""

import math

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import clip

LOWEST = -5.0
HIGHEST = math.log(0.99) - 5.3e-4  # where R's optimiser stops, on average, when the optimum is at its upper end
TOLERANCE = 2e-3  # a Newton step this small leaves an error of about its square


def _polygamma(z: Value) -> tuple[Value, Value, Value, Value]:
    """z + 4 and its inverse, digamma(z) - log(z + 4) and trigamma(z): four steps of recurrence, then the series."""
    outer, slope, far = z * (z + 3.0), 2.0 * z + 3.0, z + 4.0
    product, pair = outer * (outer + 2.0), 2.0 * outer + 2.0  # product = z (z + 1) (z + 2) (z + 3)
    inverse = 1.0 / (product * far)
    r, over_product = inverse * product, inverse * far
    reciprocals = pair * slope * over_product
    squares = reciprocals * reciprocals - 2.0 * (slope * slope + pair) * over_product
    r2 = r * r
    digamma = -reciprocals - 0.5 * r - r2 * (1 / 12 - r2 * (1 / 120 - r2 * (1 / 252 - r2 * (1 / 240))))
    trigamma = squares + r + r2 * (0.5 + r * (1 / 6 - r2 * (1 / 30 - r2 * (1 / 42))))
    return far, r, digamma, trigamma


def _rising(z: Value, count: Value) -> tuple[Value, Value, Value, Value]:
    """The first derivative of log Gamma(z + count) - log Gamma(z), as log(ratio) + rest; 1 / ratio; the second."""
    far, inverse, digamma, trigamma = _polygamma(z)
    far_after, inverse_after, digamma_after, trigamma_after = _polygamma(z + count)
    return far_after * inverse, digamma_after - digamma, far * inverse_after, trigamma_after - trigamma


def _likelihood_slopes(xp: Ops, x: Value, n: Value, mu: Value, s: Value) -> tuple[Value, Value]:
    """The first two derivatives of one cell's log likelihood in s = 1 / dispersion - 1."""
    mu = clip(xp, mu, 1e-9, 1.0 - 1e-9)
    nu = 1.0 - mu
    a_ratio, a_rest, _, a_second = _rising(mu * s, x)
    b_ratio, b_rest, _, b_second = _rising(nu * s, n - x)
    _, s_rest, s_inverse, s_second = _rising(s, n)
    first = mu * (xp.log(a_ratio * s_inverse) + a_rest) + nu * (xp.log(b_ratio * s_inverse) + b_rest) - s_rest
    return first, mu * mu * a_second + nu * nu * b_second - s_second


def _newton_step(
    xp: Ops,
    cells: tuple[Value, Value, Value],
    t: Value,
    below: Value,
    above: Value,
    bend: Value,
    m0: Value,
    precision: Value,
) -> tuple[Value, Value, Value, Value]:
    """The next t; the bracket around the optimum, which closes when the search has ended; and the curvature."""
    s = xp.exp(-t) - 1.0
    first, second = map(xp.total, _likelihood_slopes(xp, *cells, s))
    slope = -(s + 1.0) * first - (t - m0) * precision
    searching = below < above
    bend = xp.where(searching, precision - (s + 1.0) * ((s + 1.0) * second + first), bend)
    below, above = xp.where(slope > 0.0, t, below), xp.where(slope > 0.0, above, t)
    newton = clip(xp, t + clip(xp, slope / xp.maximum(bend, 1e-12), -1.5, 1.5), LOWEST, HIGHEST)
    # The posterior bends sharply as t nears 0, so a step counts as small relative to that distance.
    done = xp.abs(newton - t) <= TOLERANCE * xp.minimum(-t, 1.0)
    halfway = 0.5 * (xp.maximum(below, LOWEST) + xp.minimum(above, HIGHEST))
    t = xp.where(searching, xp.where(done | ((newton > below) & (newton < above)), newton, halfway), t)
    return t, xp.where(done, t, below), xp.where(done, t, above), bend


def newton_round(
    xp: Ops, x: Value, n: Value, mu: Value, t: Value, below: Value, above: Value, bend: Value, m0: Value,
    precision: Value,
) -> tuple[Value, ...]:  # fmt: skip
    """After three steps: the dispersion, whether it may have a second mode, whether it still moves, and the state."""
    for _ in range(3):
        t, below, above, bend = _newton_step(xp, (x, n, mu), t, below, above, bend, m0, precision)
    # A second mode needs a likelihood whose convexity nearly cancels the prior's bend, or reaches the upper end.
    doubtful = (bend < 0.5 * precision) | ((t > -1.0) & (bend < 2.0 * precision)) | (t >= HIGHEST)
    return xp.exp(t), doubtful, below < above, t, below, above, bend
