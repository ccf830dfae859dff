"""The namespace of an array, and moves between the host and a device."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpudss.backend import cards

Array: TypeAlias = Any
Namespace: TypeAlias = Any


def namespace(array: Array) -> Namespace:
    """The array API namespace that `array` belongs to."""
    if isinstance(array, np.ndarray | np.generic):
        return np  # NumPy 2 follows the standard, and the compatibility layer costs a tenth of a second to import
    import array_api_compat

    return array_api_compat.array_namespace(array)


def is_cupy(array: Array) -> bool:
    return type(array).__module__.partition(".")[0] == "cupy"


def is_device_array(array: object) -> bool:
    """Whether this is an array of a library other than NumPy."""
    return is_cupy(array) or (hasattr(array, "__array_namespace__") and not isinstance(array, np.ndarray | np.generic))


def to_host(array: Array, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """The array in host memory, or written to the contiguous `out` there. On a GPU this waits for the device."""
    if is_cupy(array):
        return cards.download(array, out)
    if is_device_array(array):
        array = np.from_dlpack(array.to_device(type(array.device)()))  # the library's default device is the host
    if out is None:
        return np.asarray(array)
    out[...] = array
    return out


def beside(values: Any, like: Array) -> Array:
    """Host values as an array on the device of `like`."""
    return namespace(like).asarray(np.asarray(values), device=like.device)


def near(array: Array) -> contextlib.AbstractContextManager[Any]:
    """A context in which new arrays are made where `array` is. CuPy computes on the current GPU, not the operands'."""
    return cards.using(array.device.id) if is_cupy(array) else contextlib.nullcontext()


def each_array(value: Any, change: Callable[[Array], Array]) -> Any:
    """Nested tuples, lists, dicts, dataclasses and partial functions, with a change to every device array in them."""
    if is_device_array(value):
        return change(value)
    if isinstance(value, functools.partial):
        return functools.partial(value.func, *each_array(value.args, change), **each_array(value.keywords, change))
    if dataclasses.is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, type):
        changed = copy.copy(value)
        vars(changed).update(each_array(vars(value), change))
        return changed
    if isinstance(value, dict):
        return {key: each_array(item, change) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([each_array(item, change) for item in value])
    return value


def as_float(array: Array) -> Array:
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)
