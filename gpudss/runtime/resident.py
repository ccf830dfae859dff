"""What stays on a device for a whole job, and how it gets there and back: in blocks, on the host's threads."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from gpudss.backend.arrays import Array, is_device_array, to_host
from gpudss.backend.devices import Device
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Counting, Table
from gpudss.data.sites import Sites, pack_keys
from gpudss.data.storage import ArrayStorage, CountStorage
from gpudss.runtime.budget import Budget
from gpudss.runtime.threads import threaded_map

_BLOCK_CELLS = 1 << 22


def dtype_name(array: Array) -> str:
    return str(array.dtype).rpartition(".")[2]


def _in_blocks(copy: Callable[[int, int], None], sites: int, step: int, budget: Budget) -> None:
    starts = range(0, sites, step)
    threads = max(min(budget.threads, len(starts)), 1)
    list(threaded_map(lambda start: copy(start, min(start + step, sites)), starts, threads))


def _fits(size: int, device: Device, budget: Budget) -> bool:
    """With room left for the results and for a chunk's work."""
    return size <= 2 * (device.free_bytes() - budget.device_reserve) // 3


def counts(cells: CountStorage, samples: int, sites: int, device: Device, budget: Budget) -> CountStorage:
    """The compact counts on the device or, if they find no room, as they are: they then go up a chunk at a time."""
    dtype = dtype_name(cells.read(0, 0)[1])
    if not _fits(sites * (8 + 2 * samples * np.dtype(dtype).itemsize), device, budget):
        return cells
    with contextlib.suppress(MemoryError):
        x, n = (device.empty((samples, sites), dtype) for _ in "xn")

        def copy(start: int, stop: int) -> None:
            for whole, block in zip((x, n), cells.read(start, stop), strict=True):
                device.fill(whole[:, start:stop], block)

        _in_blocks(copy, sites, max(_BLOCK_CELLS // samples, cells.grain, 1), budget)
        return ArrayStorage(x, n)
    return cells


def _keys(xp: Any, site: Any, pos: Any, ends: Any, bases: Any) -> Any:
    return xp.astype(bases[ends.count_below(site + 0.5)] + pos, "int64")


def keys(sites: Sites, device: Device, budget: Budget) -> Array | None:
    """Made on the device from the positions, which are half their size. None if they are to go up a chunk at a time."""
    bases = pack_keys(np.arange(len(sites.chromosomes) + 1), 0)
    if bases[-1] > 2**53 or not _fits(12 * len(sites), device, budget):  # a kernel's floats must hold them exactly
        return None
    with contextlib.suppress(MemoryError), device.active():
        pos = device.empty((len(sites),), "uint32")
        _in_blocks(lambda a, b: device.fill(pos[a:b], sites.pos[a:b]), len(sites), _BLOCK_CELLS // 4, budget)
        return fused(_keys)(Counting(len(sites)), pos, Table(sites.offsets[1:]), Table(bases))
    return None


def on_host(column: Array, budget: Budget) -> Array:
    """A device's column in host memory, or in a temporary file if the budget has no room."""
    if not is_device_array(column):
        return column
    host = budget.array(column.shape, dtype_name(column))

    def copy(start: int, stop: int) -> None:
        if type(host) is np.ndarray and host.ndim == 1:
            to_host(column[start:stop], host[start:stop])
        else:
            host[..., start:stop] = to_host(column[..., start:stop])

    _in_blocks(copy, column.shape[-1], _BLOCK_CELLS // 8, budget)
    return host
