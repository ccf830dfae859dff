"""A thread that follows a large file as it is written: it takes the checksum, and lets the system reuse the memory.

Left alone, gigabytes of a table that nobody reads would push other files out of the cache. On a virtual machine,
touching that much fresh memory also takes as long as formatting the table.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpudss.io.place import checksum

_BLOCK_BYTES, _PAUSE_SECONDS = 1 << 20, 0.02


def followed(path: Path, write: Callable[[Path], Any]) -> str:
    """The checksum of the new file to which `write` appends."""
    path.touch()
    finished = threading.Event()
    with ThreadPoolExecutor(1) as follower:
        found = follower.submit(checksum, _growing(path, finished))
        try:
            write(path)
        finally:
            finished.set()
        return found.result()


def _growing(path: Path, finished: threading.Event) -> Iterator[memoryview]:
    buffer, last = memoryview(bytearray(_BLOCK_BYTES)), False
    with path.open("rb", buffering=0) as file:
        while not last:
            last = finished.wait(_PAUSE_SECONDS)
            while size := file.readinto(buffer):
                yield buffer[:size]
            if not last and (behind := file.tell() - _BLOCK_BYTES) > 0 and hasattr(os, "posix_fadvise"):
                with suppress(OSError):  # it is only advice, and frees only what has reached the disk
                    os.posix_fadvise(file.fileno(), 0, behind, os.POSIX_FADV_DONTNEED)
