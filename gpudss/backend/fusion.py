"""One kernel, run as plain array code, as a compiled CPU loop or as one CUDA kernel."""

import functools
import logging
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gpudss.backend import plain
from gpudss.backend.arrays import Array, as_float, beside, is_cupy
from gpudss.backend.jit import cuda, native, tracing
from gpudss.backend.operands import Argument, Call, Kernel

log = logging.getLogger(__name__)

_ON_HOST = np.empty(0)
_Settings = tuple[tuple[str, Hashable], ...]


def fused(kernel: Kernel, *, summed: bool = False, **settings: Hashable) -> Callable[..., Any]:
    """`kernel(xp, *operands, **settings)` as a function of its operands alone, on their device.

    Operands are numbers, arrays that broadcast to (sites,) or (rows, sites), those of `operands.py`, and tuples or
    lists of these. The kernel sees them as float64, and host arrays follow the others to their device. An output is
    (rows, sites) if it varies by row, and otherwise (sites,); `summed` takes the total of each over the rows.
    Each value of `settings` is compiled apart.
    """
    fixed = tuple(settings.items())

    def run(*operands: Any) -> Any:
        call = Call(operands)
        like = _gathered(call)
        compiled, on_gpu = None, is_cupy(like)
        if on_gpu or (isinstance(like, np.ndarray) and _suits_a_loop(call)):
            compiled = _compiled(kernel, summed, fixed, call.form, call.arguments(any_length=on_gpu), on_gpu)
        outputs = compiled(call) if compiled else plain.run(_whole(kernel, summed, fixed), call, like)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    return run


def _gathered(call: Call) -> Array:
    """Put every array on the device of any that is not on the host, and give one of them."""
    if all(
        type(value) is float or (type(value) is np.ndarray and value.dtype in native.COMPACT) for value in call.values
    ):
        return _ON_HOST
    arrays = {slot: value for slot, value in enumerate(call.values) if not isinstance(value, float)}
    like = next((array for array in arrays.values() if not isinstance(array, np.ndarray)), None)
    for slot, array in arrays.items():
        if (isinstance(array, np.ndarray) or is_cupy(array)) and array.dtype not in native.COMPACT:
            array = call.values[slot] = as_float(array)
        if like is not None and isinstance(array, np.ndarray):
            call.values[slot] = beside(array, like)
        elif like is not array and is_cupy(array) and array.device != getattr(like, "device", None):
            raise ValueError("A kernel's operands are on different GPUs.")
    return _ON_HOST if like is None else like


def _suits_a_loop(call: Call) -> bool:
    if not call.rows or not native.should_compile(call.rows * call.sites):
        return False
    return all(
        0 < value.shape[-1] < 2**31 for value, role in zip(call.values, call.roles, strict=True) if role == "table"
    )


def _whole(kernel: Kernel, summed: bool, settings: _Settings) -> Kernel:
    def whole(xp: Any, *operands: Any) -> tuple[Any, ...]:
        result = kernel(xp, *operands, **dict(settings))
        outputs = result if isinstance(result, tuple) else (result,)
        return tuple(map(xp.total, outputs)) if summed else outputs

    return whole


@functools.lru_cache(1024)
def _compiled(
    kernel: Kernel, summed: bool, settings: _Settings, form: Any, arguments: tuple[Argument, ...], on_gpu: bool
) -> Callable[[Call], list[Array]] | None:
    name = getattr(kernel, "__name__", "kernel").strip("<_>")
    try:
        program = tracing.trace(_whole(kernel, summed, settings), name, form, arguments)
    except tracing.TooLongError:
        log.info("The kernel %s is too long to compile, so it runs an operation at a time.", name)
        return None
    return cuda.Launcher(program) if on_gpu else native.loop(program)
