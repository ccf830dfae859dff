"""One elementwise kernel, run as plain array code, as a compiled CPU loop or as one CUDA kernel."""

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpudss.backend.arrays import Array, Namespace, as_float, beside, is_cupy, namespace, to_host
from gpudss.backend.jit import native, tracing

Kernel = Callable[..., Any]

_MOST_CPU_OPERANDS = 160  # with more, compiling takes longer than it saves
# A CUDA kernel's parameters must fit in 4 KB. CuPy passes up to 48 bytes for each operand and output, and an indexer.
_MOST_GPU_PARAMETERS = 4096 // 48 - 2
_STANDARD = ("where", "minimum", "maximum", "abs", "sqrt", "log", "exp", "asin", "round", "floor")


def fused(kernel: Kernel, *, summed: bool = False) -> Callable[..., Any]:
    """`kernel(xp, *operands)` as a function of its operands alone, on their device.

    Operands are numbers, or arrays that broadcast to (sites,) or (rows, sites); they are widened to float64. Every
    output is float64 of the broadcast shape or, with `summed`, summed over the rows.
    """

    def call(*operands: Any) -> Any:
        values = [as_float(value) if getattr(value, "ndim", 0) else float(value) for value in operands]
        arrays = [value for value in values if not isinstance(value, float)]
        shape = np.broadcast_shapes(*{array.shape for array in arrays})
        on_cpu = isinstance(arrays[0], np.ndarray)
        if on_cpu and len(values) <= _MOST_CPU_OPERANDS and native.should_compile(math.prod(shape)):
            outputs = _run_loop(kernel, values, shape, summed)
        else:
            outputs = _run_arrays(kernel, values, arrays[0], shape, summed)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    return call


def _run_arrays(kernel: Kernel, values: list[Any], like: Array, shape: tuple[int, ...], summed: bool) -> list[Array]:
    xp = namespace(like)
    if is_cupy(like) and fits_one_launch(kernel, len(values)):
        result = cuda_kernel(kernel)(*values)
    else:
        if xp is not np:  # only NumPy's functions all take plain numbers
            number = functools.partial(xp.full, (), dtype=xp.float64, device=like.device)
            values = [number(value) if isinstance(value, float) else value for value in values]
        with np.errstate(all="ignore"):  # both sides of a `where` are computed
            result = kernel(cupy_operations() if is_cupy(like) else operations(xp), *values)
    outputs = [xp.broadcast_to(output, shape) if output.shape != shape else output for output in _as_tuple(result)]
    return [xp.sum(output, axis=0) for output in outputs] if summed else outputs


def _as_tuple(result: Any) -> tuple[Array, ...]:
    return result if isinstance(result, tuple) else (result,)


@functools.cache
def operations(xp: Namespace) -> SimpleNamespace:
    """All that a kernel may call, for an array API namespace whose arrays can reach SciPy."""

    def erfc(values: Array) -> Array:
        from scipy import special

        return beside(special.erfc(to_host(values)), values)

    return SimpleNamespace(erfc=erfc, **{name: getattr(xp, name) for name in _STANDARD})


@functools.cache
def cupy_operations() -> SimpleNamespace:
    import cupy
    from cupyx.scipy import special

    ufuncs = {"asin": "arcsin", "round": "rint", "abs": "absolute"}  # only ufuncs and `where` can be fused
    return SimpleNamespace(erfc=special.erfc, **{name: getattr(cupy, ufuncs.get(name, name)) for name in _STANDARD})


@functools.cache
def fits_one_launch(kernel: Kernel, operands: int) -> bool:
    """Whether the kernel can be fused for a GPU. If not, each of its operations is a launch."""
    if operands >= _MOST_GPU_PARAMETERS:
        return False
    _, _, outputs = tracing.loop_source(kernel, [tracing.SITE] * operands, summed=False)
    return operands + outputs <= _MOST_GPU_PARAMETERS


@functools.cache
def cuda_kernel(kernel: Kernel) -> Any:
    import cupy

    # Without the prefix, a name such as `cost` could clash with one in CUDA's headers.
    return cupy.fuse(kernel_name=f"gpudss_{kernel.__name__}")(functools.partial(kernel, cupy_operations()))


@functools.cache
def _loop(kernel: Kernel, kinds: tuple[int, ...], summed: bool) -> tuple[Callable[..., None], int]:
    source, signature, outputs = tracing.loop_source(kernel, kinds, summed)
    return native.load(source, signature), outputs


def _run_loop(kernel: Kernel, values: list[Any], shape: tuple[int, ...], summed: bool) -> Array:
    rows, sites = (1, *shape)[-2:]
    kinds: list[int] = []
    arguments: list[Any] = []
    for k, value in enumerate(values):
        if isinstance(value, float):
            kinds.append(0)
            arguments.append(value)
            continue
        by_site, by_row = value.shape[-1] == sites, value.ndim == 2 and value.shape[0] == rows
        if by_site and value.strides[-1] != 8:
            value = values[k] = np.ascontiguousarray(value)  # `values` keeps the copy alive during the call
        # An array of one value varies with neither; it is read as a column whose stride is 0.
        kinds.append(tracing.SITE * by_site | tracing.ROW * (by_row or not by_site))
        arguments += [value.ctypes.data, value.strides[0] // 8 if by_row else 0]
    loop, outputs = _loop(kernel, tuple(kinds), summed)
    out = np.empty((outputs, sites) if summed else (outputs, *shape))
    loop(rows, sites, out.ctypes.data, *arguments)
    return out
