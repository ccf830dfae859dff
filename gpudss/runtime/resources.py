"""The cores and memory that this process may really use."""

import functools
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpudss.errors import InputError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the files `names`, for this process's control group and each one above it that sets a limit."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            files = [_CGROUPS / controllers / level / name for name in names]
            if all(os.access(file, os.R_OK) for file in files):
                words = [word for file in files for word in file.read_text().split()]
                if all(word.isdigit() for word in words):  # "max" and -1 mean no limit
                    yield [int(word) for word in words]


def usable_cores() -> int:
    """Cores left by the CPU affinity and by container quotas."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_cgroup_limits("cpu", "cpu.max"), *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> int:
    """Bytes left by the machine and by container, batch or shell limits."""
    import psutil

    limits = [*_cgroup_limits("memory", "memory.max"), *_cgroup_limits("memory", "memory.limit_in_bytes")]
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    if sys.platform == "linux":
        import resource

        # ulimit also counts what libraries reserve and never touch. Under a very low one, the least budget may do.
        for kind, reserved in ((resource.RLIMIT_AS, 250_000_000), (resource.RLIMIT_DATA, 100_000_000)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                limits.append([max(limit - reserved, 500_000_000)])
    return min([free, *(limit for (limit,) in limits)])


def thread_count(threads: int | None) -> int:
    """The number of threads asked for, or one for each usable core."""
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}. Give 1 or more, or leave it out to use every core.")
    return threads or usable_cores()


def memory_budget(memory: int | str | None) -> int:
    """A budget in bytes from a number or a size such as '4GB' or '512MiB'; by default 80% of the usable memory."""
    if memory is None:
        return int(0.8 * usable_memory())
    if isinstance(memory, int):
        return memory
    match = re.fullmatch(r"\s*(\d+(?:\.\d*)?)\s*([kmgt]i?)b?\s*", memory.lower())
    if match is None:
        raise InputError(f"memory is {memory!r}. Give a size with a unit, such as 4GB or 512MiB.")
    return int(float(match[1]) * _UNITS[match[2]])


@functools.cache
def reuse_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones instead of mapping each chunk's arrays afresh."""
    np.empty(32_000_000, np.uint8)


def describe_bytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
