"""The progress of reading, and whether the job will fit."""

import shutil
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from gpudss.errors import ResourceError
from gpudss.io.join.assemble import check_positions_fit
from gpudss.runtime.budget import Budget
from gpudss.runtime.resources import describe_bytes
from gpudss.runtime.threads import Progress

_ROW_BYTES = 6  # of a kept row in temporary files, at least: its step, and two small counts before and after joining
_FORECAST_AFTER = 8 << 20  # bytes of a file


class Meter:
    """Follows the reading of all files: reports progress, and stops a job that will not fit or has failed elsewhere.

    `even` says that the kept rows are spread over a file, as those of a part of the genome are not. `shrinks` says
    that there may be fewer sites than a file has rows.
    """

    def __init__(self, paths: Sequence[Path], budget: Budget, progress: Progress | None, *, even: bool, shrinks: bool):
        self._paths, self._budget, self._progress, self._shrinks = paths, budget, progress, shrinks
        self._sizes = [path.stat().st_size for path in paths]  # 0 for a pipe
        self.total_bytes, self._read, self._done = sum(self._sizes), [0] * len(paths), 0
        self._unjudged, self._disk_judged = set(range(len(paths)) if even else ()), False
        self._lock = threading.Lock()
        self.stopped = False

    def advance(self, file: int, consumed: int, sites: int, rows: int) -> None:
        if self.stopped:
            raise CancelledError
        with self._lock:
            consumed = min(consumed, self._sizes[file])
            self._done += consumed - self._read[file]
            self._read[file] = consumed
            if file in self._unjudged and consumed >= min(_FORECAST_AFTER, self._sizes[file]) > 0:
                self._unjudged.remove(file)
                self._check_fit(file, 0.7 * sites / consumed, 0.7 * rows / consumed)
            if self._progress and self.total_bytes:
                self._progress("Reading", self._done, self.total_bytes)

    def _check_fit(self, file: int, sites_a_byte: float, rows_a_byte: float) -> None:
        """Judges a file, and all that are named like it, by its start, less a margin for what differs from that."""
        path = self._paths[file]
        if not self._shrinks:
            check_positions_fit(int(sites_a_byte * self._sizes[file]), self._budget, f"By its size, {path} has over")
        if self._disk_judged:
            return
        self._disk_judged = True  # later, the free space no longer includes what the job has taken
        alike = sum(size for other, size in zip(self._paths, self._sizes, strict=True) if other.suffix == path.suffix)
        needed = rows_a_byte * alike * _ROW_BYTES - self._budget.spare
        if needed > 0 and needed > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise ResourceError(
                f"Reading these files needs over {describe_bytes(needed)} in {tempfile.gettempdir()}, which has "
                f"{describe_bytes(free)} free. Point TMPDIR at a larger disk, or raise --memory."
            )
