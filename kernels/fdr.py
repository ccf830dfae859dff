"""Benjamini and Hochberg's adjustment."""

from typing import Any

from gpudss.kernels import Ops, Value


def untested_last(xp: Ops, pval: Value) -> Value:
    return xp.where(xp.isnan(pval), 2.0, pval)


def over_rank(xp: Ops, pval: Value, place: Value, top: Value, below: Value, up_to_top: Value, tests: Value) -> Value:
    """Each of a band's rising p-values over its rank, times the tests. The last stands for all that equal `top`."""
    return xp.minimum(pval / xp.where(pval < top, below + place + 1.0, up_to_top) * tests, 1.0)


def capped(xp: Ops, fdr: Value, ceiling: Value) -> Value:
    return xp.minimum(fdr, ceiling)


def adjusted(
    xp: Ops, pval: Value, elsewhere: Value, step: Value, values: Any, bottom: Value, top: Value, rate: Value
) -> tuple[Value, Value]:
    inside, fdr = (pval > bottom) & (pval <= top), values[step]
    return xp.where(inside, fdr, elsewhere), inside & (fdr <= rate)
