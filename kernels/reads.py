"""Counts to weighted reads, for the calibrated method."""

from gpudss.kernels import Ops, Value
from gpudss.kernels.common import weight


def own_level(xp: Ops, x: Value, n: Value) -> Value:
    return (x + 0.5) / (n + 1.0)


def weighted_reads(xp: Ops, x: Value, n: Value, phi: Value, rate: Value, gain: Value) -> tuple[Value, Value]:
    """Each read is worth what it would be at `rate` times the depth, times `gain`."""
    w = gain * weight(n * rate, phi)
    return w * x, w * n


def sampling_load(xp: Ops, n: Value, phi: Value, rate: Value, gain: Value) -> tuple[Value, Value]:
    """A cell's part of the variance that read sampling alone gives, and its reads."""
    w = gain * weight(n * rate, phi)
    return w * w * n, n


def support(xp: Ops, n: Value) -> tuple[Value, Value]:
    return n, xp.minimum(n, 1.0)


def bin_number(xp: Ops, value: Value, *edges: Value) -> Value:
    """How many edges the value is above."""
    zero = 0.0 * value
    return sum((xp.where(value > edge, 1.0, zero) for edge in edges), zero + zero)
