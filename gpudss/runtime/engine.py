"""Passes over the sites, on threads, on one device or on a cluster."""

import contextlib
import functools
import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpudss.backend.arrays import Array, beside, is_device_array, namespace, to_host
from gpudss.backend.devices import Device, choose_device
from gpudss.data.sites import KEY_SHIFT, Sites
from gpudss.data.storage import ArrayCells, Cells
from gpudss.options.execution import Execution
from gpudss.runtime.budget import Budget, working_bytes
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.cluster import Cluster
from gpudss.runtime.plan import Halo, Span, batches, chunk_spans, extent
from gpudss.runtime.resources import reuse_freed_memory
from gpudss.runtime.tasks import Piece, Task
from gpudss.runtime.threads import threaded_map

log = logging.getLogger(__name__)

# On the CPU a chunk's arrays hold about this many floats: enough to hide Python and the waits for its lock.
_CPU_FLOATS = 7_000_000
_CPU_SITES = 256, 1 << 17
_DEVICE_BYTES = 24  # for each float of a pass's width: the temporaries of array code are live beside it
_TASK_CELLS = 1 << 24  # the most counts that are read, uploaded or sent at once


class Engine:
    """Runs chunk functions over one set of sites and, where there are any, their counts. `held` bytes are taken."""

    def __init__(self, sites: Sites, cells: Cells | None, samples: int, execution: Execution, held: int = 0) -> None:
        self.sites, self.samples, self.execution = sites, samples, execution
        self.seconds: dict[str, float] = {}
        self.budget = Budget(execution, len(sites), held + (0 if cells is None else cells.resident_bytes))
        self._cells, self._keys, self._cluster = cells, None, None
        self._lock, size, request = threading.Lock(), len(sites) * max(samples, 1), execution.device
        if execution.scheduler is not None and cells is not None:
            self._cluster = Cluster(execution.scheduler, str(request), size, self.budget.threads)
            weakref.finalize(self, self._cluster.close)
            request = "cpu"
        sample = None if cells is None or cells.grain else cells.read(0, 0)[1]
        self.device = choose_device(request, size, sample)
        self.budget.device_reserve = working_bytes(self.device.free_bytes())
        if not self.device.is_host and cells is not None:
            # Counts that find no room after all go up a chunk at a time.
            with self.timed("upload"), self.device.active(), contextlib.suppress(MemoryError):
                self._upload(cells)
        reuse_freed_memory()

    @property
    def device_name(self) -> str:
        return (self._cluster or self.device).name

    def close(self) -> None:
        """Let go of the cluster. Later passes run in this process."""
        if self._cluster is not None:
            self._cluster.close()
            self._cluster = None

    @contextlib.contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.device.wait()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - began

    def run(
        self,
        stage: str,
        function: Callable[[Chunk], Outcome],
        *,
        width: int,
        reach: int = 0,
        halo: int = 0,
        reads: Mapping[str, Array] | None = None,
        counts: bool = True,
        into: Mapping[str, Array] | None = None,
        wanted: Callable[[int, int], bool] | None = None,
        fold: Callable[[Any], Any] | None = None,
    ) -> tuple[dict[str, Array], list[Any]]:
        """One pass: the columns that `function` returns, whole, and each chunk's summary in order.

        A chunk has the columns `reads`, the counts if `counts`, and neighbours to `reach` bp or `halo` sites,
        whichever is further. `width` is about how many floats the function holds for each site. Columns named in `into`
        are overwritten rather than made.
        `wanted(start, stop)` can skip chunks of a pass that makes no column. `fold` consumes each summary as it comes.
        A pass without counts always runs in this process, where the columns are.
        """
        cluster = self._cluster if counts else None
        spans = list(chunk_spans(self.sites, self._chunk_sites(width, cluster), Halo(reach, halo)))
        spans = [span for span in spans if wanted is None or wanted(span.start, span.stop)]
        groups = batches(spans, self._batch_sites(cluster) if counts else 0)
        columns = dict(into or {})
        summaries: list[Any] = []
        task = functools.partial(self._task, function, Halo(reach, halo), reads or {}, counts, cluster is not None)

        def keep(pieces: Iterable[Piece]) -> list[Any]:
            return [self._keep(piece, columns) for piece in pieces]

        results: Iterator[list[Any]]
        if cluster is not None:
            results = (keep(pieces) for pieces in cluster.map(map(task, groups)))
        else:
            threads = min(self.budget.threads, len(groups)) if self.device.is_host and groups else 1
            results = threaded_map(lambda group: keep(task(group).run(self.device)), groups, threads)
        with self.timed(stage), _single_threaded_blas(), self.device.active(), contextlib.closing(results):
            for done, found in enumerate(results, 1):
                summaries += found if fold is None else map(fold, found)
                if self.execution.progress:
                    self.execution.progress(stage, done, len(groups))
        return columns, summaries

    def _chunk_sites(self, width: int, cluster: Cluster | None) -> int:
        if self.execution.chunk_sites:
            return self.execution.chunk_sites
        room = min(self.device.free_bytes(), self.budget.device_reserve)
        if room := working_bytes(cluster.device_bytes) if cluster else room:
            return max(room // (_DEVICE_BYTES * width), _CPU_SITES[0])
        return min(max(_CPU_FLOATS // width, _CPU_SITES[0]), _CPU_SITES[1])

    def _batch_sites(self, cluster: Cluster | None) -> int:
        """A store is read in pieces of its own size, and a cluster's tasks must be worth sending."""
        grain = 0 if self._cells is None else self._cells.grain
        if not grain and cluster is None:
            return 0
        share = len(self.sites) // (4 * (cluster or self.budget).threads)
        return max(min(_TASK_CELLS // self.samples, share), grain)

    def _task(
        self, function: Any, halo: Halo, reads: Mapping[str, Array], counts: bool, remote: bool, spans: Sequence[Span]
    ) -> Task:
        first, _, _, last = extent(spans)
        keys = self.sites.keys(first, last) if self._keys is None else self._keys[first:last]
        arrays, cells = (
            {name: column[..., first:last] for name, column in reads.items()},
            self._cells if counts else None,
        )
        if remote and cells is not None:
            if cells.portable:
                cells = cells.for_range(first, last)
            else:
                arrays["x"], arrays["n"], cells = *map(to_host, cells.read(first, last)), None
        return Task(function, spans, halo, keys, arrays, cells)

    def _keep(self, piece: Piece, columns: dict[str, Array]) -> Any:
        for name, values in piece.columns.items():
            if name not in columns:
                with self._lock:
                    if name not in columns:
                        shape = (*values.shape[:-1], len(self.sites))
                        columns[name] = self.budget.array(shape, _dtype_name(values), self.device)
            column = columns[name]
            column[..., piece.start : piece.start + values.shape[-1]] = (
                values if is_device_array(column) else to_host(values)
            )
        return piece.summary

    def _upload(self, cells: Cells) -> None:
        """Keep the keys and the compact counts on the device, if that leaves it room to work."""
        size, sample = len(self.sites), cells.read(0, 0)[1]
        dtype = _dtype_name(sample)
        needed = size * (8 + (0 if is_device_array(sample) else 2 * self.samples * np.dtype(dtype).itemsize))
        if needed > 2 * (self.device.free_bytes() - self.budget.device_reserve) // 3:
            return
        self._keys = _device_keys(self.sites, self.device)
        if is_device_array(sample):
            return
        if isinstance(cells, ArrayCells) and isinstance(cells.total, np.ndarray):
            self._cells = ArrayCells(self.device.put(cells.methylated), self.device.put(cells.total))
            return
        x, n = (self.device.empty((self.samples, size), dtype) for _ in "xn")
        for start in range(0, size, step := max(_TASK_CELLS // self.samples, cells.grain, 1)):
            stop = min(start + step, size)
            x[:, start:stop], n[:, start:stop] = map(self.device.put, cells.read(start, stop))
        self._cells = ArrayCells(x, n)


def _device_keys(sites: Sites, device: Device) -> Array:
    """Made on the device from the positions, which are half their size."""
    pos = device.put(sites.pos)
    xp = namespace(pos)
    site = xp.arange(len(sites), dtype=xp.int64, device=pos.device)
    keys = xp.astype(xp.searchsorted(beside(sites.offsets[1:], pos), site, side="right"), xp.int64, copy=False)
    keys <<= KEY_SHIFT
    keys |= xp.astype(pos, xp.int64)
    return keys


def _dtype_name(array: Array) -> str:
    return str(array.dtype).rpartition(".")[2]


def _single_threaded_blas() -> contextlib.AbstractContextManager[Any]:
    """The engine's threads already fill the cores."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
