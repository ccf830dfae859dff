"""Tasks on Dask workers."""

import concurrent.futures
import contextlib
import logging
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from gpudss.backend.arrays import each_array, to_host
from gpudss.backend.devices import Device, choose_device
from gpudss.errors import InputError, MissingExtraError, ResourceError
from gpudss.runtime.stopping import on_stop, uninterrupted
from gpudss.runtime.tasks import Piece, Task
from gpudss.runtime.threads import in_order

_SECONDS_FOR_A_WORKER = 600  # a batch queue may take a while to start the first


class Cluster:
    """A connection to `scheduler`: "local", an address, or a Client, which stays the caller's to close."""

    def __init__(self, scheduler: Any, device: str, cells: int, threads: int) -> None:
        try:
            import dask
            import distributed
        except ImportError as error:
            raise MissingExtraError.of("A scheduler", "dask") from error
        self._owned = contextlib.ExitStack()
        if scheduler == "local":
            on_stop(self._owned.close)
            with uninterrupted(), _deaf_children():  # workers that are still starting cannot be closed
                scratch = self._owned.enter_context(tempfile.TemporaryDirectory(prefix="gpudss-"))
                with dask.config.set(temporary_directory=scratch):
                    cluster = distributed.LocalCluster(
                        n_workers=threads, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
                        memory_limit=0, silence_logs=logging.ERROR, local_directory=scratch,
                    )  # fmt: skip
                scheduler = self._owned.enter_context(cluster)
        if not isinstance(scheduler, distributed.Client):
            try:
                scheduler = self._owned.enter_context(distributed.Client(scheduler, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot reach the scheduler {scheduler}: {error}. Give its address, or local."
                ) from error
        self._client = scheduler
        with self._connected():
            try:
                self._client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
            except TimeoutError as error:
                raise ResourceError("The scheduler has no workers. Start some, then run again.") from error
            workers = self._client.nthreads()
            self.threads = sum(workers.values())
            # A worker weighs its GPU against its own threads, for its own share of the work.
            self._request = device, cells, max(self.threads // max(len(workers), 1), 1), max(len(workers), 1)
            devices = self._client.run(_describe, self._request)
        self.name = f"{len(devices)} Dask workers on {', '.join(sorted({name for name, _ in devices.values()}))}"
        # The least GPU memory for one task of a worker; 0 if any worker computes on its CPU.
        self.device_bytes: int = min(free // workers.get(worker, 1) for worker, (_, free) in devices.items())

    def map(self, tasks: Iterable[Task]) -> Iterator[list[Piece]]:
        """Each task's pieces. Dask runs a task again if its worker dies."""
        # In an object of its own a task is opaque to Dask, which would otherwise search its tuples for keys.
        with self._connected():
            yield from in_order(
                lambda task: self._client.submit(_Work(task, self._request), pure=False), tasks, 2 * self.threads
            )

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        import distributed

        try:
            yield
        except distributed.KilledWorker as error:
            problem = "Dask's workers died on one task again and again. Give them more memory, then run again."
            raise ResourceError(problem) from error
        except Exception as error:
            lost = concurrent.futures.CancelledError, distributed.comm.CommClosedError
            if self._client.status == "running" and not isinstance(error, lost):
                raise
            problem = "The connection to the Dask scheduler was lost. Start the scheduler again, then run again."
            raise ResourceError(problem) from error

    def close(self) -> None:
        with uninterrupted(), contextlib.suppress(OSError):  # the scheduler may be gone
            self._owned.close()


@contextlib.contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes that start in the block do not hear a terminal's Ctrl-C, at which each would print a traceback."""
    with contextlib.ExitStack() as restore:
        if sys.platform != "win32":
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # its start would clear the mask
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


_Request = tuple[str, int, int, int]  # the device, the cells, a worker's threads, and the workers


def _device(request: _Request) -> Device:
    device, cells, threads, workers = request
    chosen = choose_device(device, cells // workers, threads=threads)
    return choose_device("cpu", cells) if chosen.is_host else chosen.members[0]


def _describe(request: _Request) -> tuple[str, int]:
    return (chosen := _device(request)).name, chosen.free_bytes()


class _Work:
    def __init__(self, task: Task, request: _Request) -> None:
        self._task, self._request = task, request

    def __call__(self) -> list[Piece]:
        return [each_array(piece, to_host) for piece in self._task.run(_device(self._request))]
