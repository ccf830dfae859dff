"""How far two devices' results lie apart, and what to do when a GPU's cannot be trusted."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpudss.errors import DeviceError
from gpudss.options.execution import Execution

CLOSED_FORM, SEARCHED = 1e-9, 1e-5  # the largest difference allowed, without and with the dispersion search


def largest_difference(found: Any, expected: Any) -> float:
    """Between host arrays or numbers, which may be nested in tuples, lists, dicts and dataclasses.

    It is absolute for numbers under 1 and relative above, and infinite if rows, NaNs, labels or whole numbers differ.
    """
    if dataclasses.is_dataclass(expected):
        found, expected = vars(found), vars(expected)
    if isinstance(expected, tuple | list):
        found, expected = dict(enumerate(found)), dict(enumerate(expected))
    if isinstance(expected, Mapping):
        if found.keys() != expected.keys():
            return math.inf
        return max((largest_difference(found[name], expected[name]) for name in expected), default=0.0)
    got, want = np.asarray(found), np.asarray(expected)
    if want.dtype.kind != "f" or got.shape != want.shape:
        return 0.0 if np.array_equal(got, want) else math.inf
    finite = np.isfinite(want)
    if not (np.array_equal(got[~finite], want[~finite], equal_nan=True) and np.isfinite(got[finite]).all()):
        return math.inf
    got, want = got[finite], want[finite]
    return float((np.abs(got - want) / np.maximum(np.abs(want), 1.0)).max(initial=0.0))


def instead_of_the_gpu(error: DeviceError, execution: Execution) -> tuple[Execution, str]:
    """How to do the work again after a GPU's failure, and a note that says why. A GPU that was asked for stops."""
    if execution.device != "auto":
        raise error
    why = str(error).rpartition(". ")[0] or str(error)  # the last sentence is the remedy
    return dataclasses.replace(execution, device="cpu"), f"{why}. The test was done again on the CPU."
