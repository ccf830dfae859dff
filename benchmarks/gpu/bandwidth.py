"""How fast a device copies, and so the least time that a stage can take on it."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpudss.backend.arrays import namespace, to_host
from gpudss.backend.devices import CudaDevice, Device
from gpudss.runtime.resources import usable_cores
from gpudss.runtime.threads import threaded_map

_RUNS, _ENOUGH_SECONDS = 3, 3.0


def best_seconds(device: Device, function: Callable[[], Any]) -> float:
    """The least of a few runs, or of one if it is long. Each ends when the device has finished."""
    times: list[float] = []
    while len(times) < _RUNS and sum(times) < _ENOUGH_SECONDS:
        device.wait()
        began = time.perf_counter()
        result = function()
        device.wait()
        times.append(time.perf_counter() - began)
        del result
    return min(times)


class Bandwidth(NamedTuple):
    """Bytes a second."""

    within: float  # read or written in the device's own memory
    up: float = math.inf
    down: float = math.inf

    def floors(self, inputs: int, outputs: int) -> tuple[float, float]:
        """Seconds to touch each byte once: with the transfers, and without."""
        touch = (inputs + outputs) / self.within
        return touch + inputs / self.up + outputs / self.down, touch


def measure(device: Device, size: int) -> Bandwidth:
    host = np.ones(size // 8)
    if device.is_host:
        cores = usable_cores()
        parts = list(zip(np.array_split(np.ones_like(host), cores), np.array_split(host, cores), strict=True))
        copy = best_seconds(device, lambda: list(threaded_map(lambda pair: np.copyto(*pair), parts, cores)))
        return Bandwidth(2 * host.nbytes / copy)
    with device.active():
        there = device.put(host)
        copy = best_seconds(device, lambda: namespace(there).asarray(there, copy=True))
        up, down = (lambda: device.put(host)), (lambda: to_host(there))
        if isinstance(device, CudaDevice):  # only page-locked memory shows what the link can carry
            import cupyx

            locked = cupyx.zeros_pinned(host.shape, host.dtype)
            up, down = (lambda: there.set(locked)), (lambda: there.get(out=locked))
        return Bandwidth(2 * host.nbytes / copy, *(host.nbytes / best_seconds(device, move) for move in (up, down)))
