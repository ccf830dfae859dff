"""Normal scores of t and F statistics, on any degrees of freedom and far beyond where the p-value underflows."""

import math

from gpudss.kernels import Ops, Value

KNOWN_VARIANCE = 1e9  # degrees of freedom that make F a chi-square
# With L = -2 log p and c = 8 / pi, the score is L / sqrt(L + c) times this polynomial in 2 (1 + L / c)^(-1/4) - 1,
# to 7 digits. It is a least-squares fit at Chebyshev's nodes.
_INVERSE = (
    0.0011507559718, 0.0014506659376, -0.0021742887995, -0.0021122003998, 0.0034080060403, 0.0036402244281,
    -0.00067712974083, 0.003527379806, 0.0069858622451, -0.001577868673, 0.02340085808, 0.048162378298,
    -0.008782407938, -0.053091023502, 0.97668871267,
)  # fmt: skip


def normal_score(xp: Ops, chi2: Value, tested: Value, df: Value, most: int) -> Value:
    """The z whose two-sided p is that of chi2 / tested on F(tested, df). No site tests more than `most` columns."""
    spent = -2.0 * xp.minimum(_log_tail(xp, chi2, tested, df, most), 0.0)
    unit = 1.0 / xp.sqrt(1.0 + spent * (math.pi / 8))
    at, total = 2.0 * xp.sqrt(unit) - 1.0, _INVERSE[0]
    for coefficient in _INVERSE[1:]:
        total = total * at + coefficient
    return spent * unit * total * math.sqrt(math.pi / 8)


def _log_tail(xp: Ops, chi2: Value, tested: Value, df: Value, most: int) -> Value:
    """log I_x(a, b) by its continued fraction or, near the centre, by that of 1 - I_(1-x)(b, a)."""
    a, b, ratio = 0.5 * df, 0.5 * tested, xp.maximum(chi2, 1e-30) / df
    x = 1.0 / (1.0 + ratio)
    y = ratio * x
    front = b * xp.log(y) - a * xp.log1p(ratio) - _log_beta(xp, a, b, most)
    far = y * (a + b + 6.0) > b + 3.0
    a, b, x = xp.where(far, a, b), xp.where(far, b, a), xp.where(far, x, y)
    # Each step's two terms are cleared of fractions, and the convergents are kept as top / bottom.
    top, bottom, last_top, last_bottom = a + 1.0, a + 1.0 - (a + b) * x, 1.0, 1.0
    for k in range(1, 7 + math.ceil(1.5 * math.sqrt(most))):
        for term, base in ((k * (b - k) * x, a + 2 * k), (-(a + k) * (a + b + k) * x, a + 2 * k + 1)):
            top, last_top = base * top + term * last_top, top
            bottom, last_bottom = base * bottom + term * last_bottom, bottom
        if not k % 4:
            scale = 1.0 / bottom
            top, bottom, last_top, last_bottom = top * scale, 1.0, last_top * scale, last_bottom * scale
    fraction = top / (bottom * a)
    return xp.where(far, front, 0.0) + xp.log(xp.where(far, fraction, 1.0 - fraction * xp.exp(front)))


def _log_beta(xp: Ops, a: Value, b: Value, most: int) -> Value:
    """By Stirling's series four steps further on, in a form that loses no digits when a is huge."""
    rising, far = a * (a + 1.0) * (a + 2.0) * (a + 3.0), a + 4.0
    steps = (a + b) * (a + b + 1.0) * (a + b + 2.0) * (a + b + 3.0) / rising
    gap = b - (far - 0.5) * xp.log1p(b / far) - b * xp.log(far + b) + _stirling(far) - _stirling(far + b)
    if most == 1:
        return gap + xp.log(steps) + math.lgamma(0.5)
    steps, far = steps / (b * (b + 1.0) * (b + 2.0) * (b + 3.0)), b + 4.0
    return gap + xp.log(steps) + (far - 0.5) * xp.log(far) - far + 0.5 * math.log(2 * math.pi) + _stirling(far)


def _stirling(z: Value) -> Value:
    inverse = 1.0 / z
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))
