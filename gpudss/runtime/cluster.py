"""Tasks on Dask workers."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from gpudss.backend.arrays import is_device_array, to_host
from gpudss.backend.devices import choose_device
from gpudss.errors import InputError, MissingExtraError, ResourceError
from gpudss.runtime.tasks import Piece, Task
from gpudss.runtime.threads import in_order

_SECONDS_FOR_A_WORKER = 600  # a batch queue may take a while to start the first


class Cluster:
    """A connection to `scheduler`: "local", an address, or a Client, which stays the caller's to close."""

    def __init__(self, scheduler: Any, device: str, cells: int, threads: int) -> None:
        try:
            import distributed
        except ImportError as error:
            raise MissingExtraError.of("A scheduler", "dask") from error
        self._request, self._owned = (device, cells), contextlib.ExitStack()
        if scheduler == "local":
            cluster = distributed.LocalCluster(
                n_workers=threads, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
                memory_limit=0, silence_logs=logging.ERROR,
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
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise ResourceError("The scheduler has no workers. Start some, then run again.") from error
        devices = self._client.run(_describe, *self._request).values()
        self.name = f"{len(devices)} Dask workers on {', '.join(sorted({name for name, _ in devices}))}"
        self.threads = sum(self._client.nthreads().values())
        # The least memory of a worker's GPU; 0 if any worker computes on its CPU.
        self.device_bytes: int = min(free for _, free in devices)

    def map(self, tasks: Iterable[Task]) -> Iterator[list[Piece]]:
        """Each task's pieces. Dask runs a task again if its worker dies."""
        # In an object of its own a task is opaque to Dask, which would otherwise search its tuples for keys.
        return in_order(
            lambda task: self._client.submit(_Work(task, self._request), pure=False), tasks, 2 * self.threads
        )

    def close(self) -> None:
        self._owned.close()


def _describe(device: str, cells: int) -> tuple[str, int]:
    chosen = choose_device(device, cells)
    return chosen.name, chosen.free_bytes()


class _Work:
    def __init__(self, task: Task, request: tuple[str, int]) -> None:
        self._task, self._request = task, request

    def __call__(self) -> list[Piece]:
        return [_on_host(piece) for piece in self._task.run(choose_device(*self._request))]


def _on_host(value: Any) -> Any:
    """A copy of nested tuples, lists and dicts, with every device array in host memory."""
    if isinstance(value, dict):
        return {key: _on_host(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([_on_host(item) for item in value])
    return to_host(value) if is_device_array(value) else value
