"""A kernel as plain array code, an operation at a time. On NumPy it is the oracle for the compiled forms."""

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpudss.backend.arrays import Array, Namespace, as_float, beside, is_cupy, namespace, to_host
from gpudss.backend.operands import Call, Kernel, rebuild

_STANDARD = "minimum", "maximum", "abs", "sqrt", "log", "log1p", "exp", "asin", "round", "floor", "isnan"


def erfc(values: Array) -> Array:
    """The array API has none."""
    if is_cupy(values):
        from cupyx.scipy import special

        return special.erfc(values)
    host = to_host(values)
    return beside(np.fromiter(map(math.erfc, host.ravel().tolist()), np.float64, host.size).reshape(host.shape), values)


class _Table:
    def __init__(self, array: Array, number: Callable[[Any], Array]) -> None:
        self._xp, self._array, self._number = namespace(array), array, number

    def _entries(self, place: Any) -> Array:
        xp, array, place = self._xp, self._array, self._number(place)
        if not array.shape[-1]:
            array = xp.zeros((*array.shape[:-1], 1), dtype=array.dtype, device=array.device)
        place = xp.minimum(xp.where(place > 0.0, place, self._number(0.0)), self._number(array.shape[-1] - 1))
        index = xp.astype(place, xp.int64)
        if array.ndim == 2 and index.ndim == 2:
            return xp.take_along_axis(array, xp.broadcast_to(index, (array.shape[0], index.shape[1])), axis=1)
        found = xp.take(array, xp.reshape(index, (-1,)), axis=-1)
        return found if array.ndim == 2 else xp.reshape(found, index.shape)

    def __getitem__(self, place: Any) -> Array:
        return as_float(self._entries(place))

    def difference(self, first: Any, second: Any) -> Array:
        if self._array.dtype == self._xp.int64:
            return as_float(self._entries(second) - self._entries(first))
        return self[second] - self[first]

    def count_below(self, value: Any) -> Array:
        return as_float(self._xp.searchsorted(as_float(self._array), self._number(value)))


def _operations(xp: Namespace, call: Call, number: Callable[[Any], Array], device: Any) -> SimpleNamespace:
    def of_numbers(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *values: function(*map(number, values))

    def over_rows(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda value: function(xp.broadcast_to(as_float(number(value)), (call.rows, call.sites)), axis=0)

    count = functools.partial(xp.arange, dtype=xp.float64, device=device)
    return SimpleNamespace(
        **{name: of_numbers(getattr(xp, name)) for name in _STANDARD},
        where=of_numbers(xp.where),
        erfc=of_numbers(erfc),
        total=over_rows(xp.sum),
        greatest=over_rows(xp.max),
        site=lambda: count(call.sites),
        row=lambda: count(call.rows)[:, None],
        astype=lambda value, dtype: xp.astype(number(value), getattr(xp, dtype)),
    )


def run(kernel: Kernel, call: Call, like: Array) -> list[Array]:
    xp = namespace(like)

    def number(value: Any) -> Array:
        return value if hasattr(value, "device") else xp.full((), value, dtype=xp.float64, device=like.device)

    def seen(value: Any, role: str) -> Any:
        if role == "table":
            return _Table(value, number)
        value = as_float(number(value))
        return [value[k, ...] for k in range(value.shape[0])] if role == "stack" else value

    operations = _operations(xp, call, number, like.device)
    with np.errstate(all="ignore"):  # both sides of a `where` are computed
        result = kernel(operations, *rebuild(call.form, operations, list(map(seen, call.values, call.roles))))
    outputs = []
    for output in map(number, result if isinstance(result, tuple) else (result,)):
        shape = (call.rows, call.sites)[output.ndim < 2 :]
        outputs.append(output if output.shape == shape else xp.asarray(xp.broadcast_to(output, shape), copy=True))
    return outputs
