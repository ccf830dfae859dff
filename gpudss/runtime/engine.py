"""Passes over the sites, on threads, on GPUs or on a cluster."""

import contextlib
import copy
import functools
import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpudss.backend import cards
from gpudss.backend.arrays import Array, each_array, is_device_array, to_host
from gpudss.backend.devices import CudaDevice, Device, choose_device
from gpudss.backend.jit import native
from gpudss.data.sites import Sites
from gpudss.data.storage import CountStorage
from gpudss.options.execution import Execution
from gpudss.runtime import resident
from gpudss.runtime.budget import FLOAT_BYTES, THREAD_BYTES, Budget, working_bytes
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.cluster import Cluster
from gpudss.runtime.plan import Halo, Span, batches, checked_spans, chunk_spans, extent
from gpudss.runtime.resources import reuse_freed_memory
from gpudss.runtime.spill import NpyColumn
from gpudss.runtime.tasks import Piece, Task
from gpudss.runtime.threads import threaded_map

# On the CPU a chunk's arrays hold about this many floats: enough to hide Python and the waits for its lock.
_CPU_FLOATS = 7_000_000
_CPU_SITES = 256, 1 << 17
_HALOS = 20  # where there is room, a chunk is so many times its halo, whose work is done twice
_DEVICE_BYTES = 24  # for each float of a pass's width: the temporaries of array code are live beside it
_TASK_CELLS = 1 << 24  # the most counts that are read or sent at once
_TASKS_A_WORKER = 4  # so that none waits long for the slowest
_LEAST_SHARED_CELLS = 1 << 18  # a GPU gains nothing from a smaller task
_CUDA_BYTES = 500_000_000  # of the host's memory, for CuPy and the driver
SCRATCH_FROM_SITES = 4_000_000  # smaller columns are quicker in memory
_CHECKED_CELLS, _CHECKED_SITES = 6_000, (64, 1_000)

_TaskOf = Callable[[Sequence[Span], bool], Task]  # from some chunks, and whether the CPU is to check them


class Engine:
    """Runs chunk functions over one set of sites and, where there are any, their counts. `held` bytes are taken."""

    def __init__(
        self, sites: Sites, cells: CountStorage | None, samples: int, execution: Execution, held: int = 0
    ) -> None:
        self.sites, self.samples, self.execution = sites, samples, execution
        self.seconds: dict[str, float] = {}
        self.budget = Budget(execution, len(sites), held + (0 if cells is None else cells.resident_bytes))
        self._cells, self._cluster = cells, None
        self._lock, size, request = threading.Lock(), len(sites) * max(samples, 1), execution.device
        if execution.scheduler is not None and cells is not None:
            self._cluster = Cluster(execution.scheduler, str(request), size, self.budget.threads)
            weakref.finalize(self, self._cluster.close)
            request = "cpu"
        sample = None if cells is None or cells.grain else cells.read(0, 0)[1]
        self._given_on_device = is_device_array(sample)
        if request == "auto" and not self._given_on_device and self.budget.spare < _CUDA_BYTES:
            request = "cpu"
        self.device = choose_device(request, size, sample, threads=self.budget.threads)
        self._compiles = self.device.compiled and (self.device.is_host or size >= native.COMPILE_FROM_CELLS)
        self._checked: set[tuple[str, Device]] = set()
        self.budget.device_reserve = working_bytes(self.device.free_bytes())
        # Several GPUs each take other chunks in every pass, so those go up as they are needed.
        self._resides = not self.device.is_host and len(self.device.members) == 1
        if self._resides and cells is not None and not self._given_on_device:
            with self.timed("upload"):
                self._cells = resident.counts(cells, samples, len(sites), self.device, self.budget)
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
        """A stage of the job. In a large job its kernels are compiled, even those on a few of the host's sites."""
        began = time.perf_counter()
        with native.compiling(self._compiles), _single_threaded_blas():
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
        are overwritten rather than made. `wanted(start, stop)` can skip chunks of a pass that makes no column. `fold`
        consumes each summary as it comes. A pass without counts always runs in this process, where the columns are.

        The function must have no side effects: beside a GPU, the CPU runs it again on a few sites.
        """
        cluster, around = self._cluster if counts else None, Halo(reach, halo)
        devices = self.device.members if counts else self.device.members[:1]
        spans, threads = self._spans(self._chunk_sites(width, halo, cluster, devices), around, width, cluster is None)
        spans = [span for span in spans if wanted is None or wanted(span.start, span.stop)]
        groups = batches(spans, self._batch_sites(cluster, devices) if counts else 0)
        columns = dict(into or {})
        summaries: list[Any] = []
        task = functools.partial(self._task, function, around, reads or {}, counts, cluster is not None)

        def keep(pieces: Iterable[Piece]) -> list[Any]:
            return [self._keep(piece, columns) for piece in pieces]

        if cluster is not None:
            results = (keep(pieces) for pieces in cluster.map(task(group, True) for group in groups))
        elif self.device.is_host:
            threads = max(min(threads, len(groups)), 1)
            results = threaded_map(lambda group: keep(task(group, False).run(self.device)), groups, threads)
        else:
            results = self._on_devices(devices, _kind(function), task, groups, keep)
        with self.timed(stage), contextlib.closing(results):
            for done, found in enumerate(results, 1):
                with self.device.active():
                    summaries += found if fold is None else map(fold, found)
                if self.execution.progress:
                    self.execution.progress(stage, done, len(groups))
        return columns, summaries

    def _spans(self, size: int, halo: Halo, width: int, local: bool) -> tuple[list[Span], int]:
        """A pass's chunks and threads. Many samples under a wide halo get shorter chunks first, then fewer threads."""
        spans, budget = list(chunk_spans(self.sites, size, halo)), self.budget
        if not (local and self.device.is_host and any(halo)):
            return spans, budget.threads

        def largest() -> int:
            return FLOAT_BYTES * width * max(span.last - span.first for span in spans)

        if largest() > THREAD_BYTES + budget.spare // budget.threads:
            spans = list(chunk_spans(self.sites, size, halo, halos=1))
        return spans, budget.threads_for(largest(), f"These {self.samples:,} samples need")

    def _on_devices(
        self, devices: Sequence[Device], kind: str, task: _TaskOf, groups: Sequence[Sequence[Span]],
        keep: Callable[[Iterable[Piece]], list[Any]],
    ) -> Generator[list[Any], None, None]:  # fmt: skip
        """Each group goes to the device that is free. The CPU checks the first of each `kind` that a GPU takes."""
        idle = queue.SimpleQueue[Device]()
        for device in devices:
            idle.put(device)

        def work(group: Sequence[Span]) -> list[Any]:
            device = idle.get()
            try:
                if checked := isinstance(device, CudaDevice) and (kind, device) not in self._checked:
                    self._checked.add((kind, device))
                with device.active():
                    pieces = task(group, checked).run(device)
                    with contextlib.closing(pieces):
                        return keep(each_array(piece, self.device.put) for piece in pieces)
            finally:
                idle.put(device)

        return threaded_map(work, groups, len(devices))

    def on_cpu(self) -> "Engine":
        """For passes without counts that a GPU has no room for. It shares this engine's budget and clock."""
        other = copy.copy(self)
        other.device, other._resides = Device(compiled=self._compiles), False
        vars(other).pop("_keys", None)
        return other

    def device_holds(self, size: int) -> bool:
        """Whether this many bytes more can stay on a GPU, and leave it room to work."""
        return not self.device.is_host and size < self.device.free_bytes() - self.budget.device_reserve

    def delivered(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """A finished test's columns. Those of a GPU that nobody asked for come to the host, safe from its faults."""
        if isinstance(self.device, CudaDevice):
            cards.note_kernels_cached()
        if self.execution.device != "auto" or self._given_on_device:
            return dict(columns)
        with self.timed("download") if not self.device.is_host else contextlib.nullcontext():
            return {name: resident.on_host(column, self.budget) for name, column in columns.items()}

    def _chunk_sites(self, width: int, halo: int, cluster: Cluster | None, devices: Sequence[Device]) -> int:
        if self.execution.chunk_sites:
            return self.execution.chunk_sites
        room = min(self.budget.device_reserve, *(device.free_bytes() for device in devices))
        if not (room := working_bytes(cluster.device_bytes) if cluster else room):
            each = min(self.budget.spare // (2 * FLOAT_BYTES * width), len(self.sites) // _TASKS_A_WORKER)
            thrifty = min(_HALOS * halo, each // self.budget.threads)
            return min(max(_CPU_FLOATS // width, thrifty, _CPU_SITES[0]), _CPU_SITES[1])
        size, workers = room // (_DEVICE_BYTES * width), cluster.threads if cluster else len(devices)
        if cluster or workers > 1:
            share = len(self.sites) // (_TASKS_A_WORKER * workers)
            size = min(size, max(share, _LEAST_SHARED_CELLS // self.samples))
        if not self._resides or (self._cells is not None and self._cells.grain):  # the host holds each task's counts
            size = min(size, 4 * _TASK_CELLS // max(self.samples, 1))
        return max(size, _CPU_SITES[0])

    def _batch_sites(self, cluster: Cluster | None, devices: Sequence[Device]) -> int:
        """A store is read in pieces of its own size, and a cluster's tasks must be worth sending."""
        grain = 0 if self._cells is None else self._cells.grain
        if not grain and cluster is None:
            return 0
        workers = cluster.threads if cluster else max(self.budget.threads, len(devices))
        return max(min(_TASK_CELLS // self.samples, len(self.sites) // (_TASKS_A_WORKER * workers)), grain)

    @functools.cached_property
    def _keys(self) -> Array | None:
        return resident.keys(self.sites, self.device, self.budget) if self._resides else None

    def _task(
        self, function: Any, halo: Halo, reads: Mapping[str, Array], counts: bool, remote: bool,
        spans: Sequence[Span], checked: bool,
    ) -> Task:  # fmt: skip
        first, _, _, last = extent(spans)
        keys = np.broadcast_to(np.int64(0), last - first)
        if counts or any(halo):
            keys = self.sites.keys(first, last) if self._keys is None else self._keys[first:last]
        arrays = {name: column[..., first:last] for name, column in reads.items()}
        cells = self._cells if counts else None
        if remote and cells is not None:
            if cells.portable:
                cells = cells.for_range(first, last)
            else:
                arrays["x"], arrays["n"], cells = *map(to_host, cells.read(first, last)), None
        size = int(np.clip(_CHECKED_CELLS // max(self.samples, 1), *_CHECKED_SITES))
        checks = checked_spans(self.sites, spans[0], size, halo) if checked else ()
        return Task(function, spans, halo, keys, arrays, cells, checks)

    def _column(self, rows: tuple[int, ...], dtype: str) -> Array:
        size, scratch = len(self.sites), self.execution.scratch
        if scratch and self.device.is_host and not rows and size >= SCRATCH_FROM_SITES:
            return NpyColumn(size, dtype, Path(scratch))
        return self.budget.array((*rows, size), dtype, self.device)

    def _keep(self, piece: Piece, columns: dict[str, Array]) -> Any:
        for name, values in piece.columns.items():
            if name not in columns:
                with self._lock:
                    if name not in columns:
                        columns[name] = self._column(values.shape[:-1], resident.dtype_name(values))
            column = columns[name]
            with self.device.active():
                column[..., piece.start : piece.start + values.shape[-1]] = (
                    values if is_device_array(column) else to_host(values)
                )
        return piece.summary


def _kind(function: Any) -> str:
    """The name of a chunk function, whatever it is bound to."""
    function = getattr(function, "func", function)
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"


def _single_threaded_blas() -> contextlib.AbstractContextManager[Any]:
    """The engine's threads already fill the cores, and between passes the products are too small to share."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
