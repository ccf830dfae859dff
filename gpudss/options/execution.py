"""Where and within what limits a job runs. None of it changes a result beyond rounding."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpudss.options import Options, option


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Resources(Options):
    threads: int | None = option(None, "Threads to use.", "N", shown="every usable core", within=(1, 4096))
    memory: int | str | None = option(
        None, "A memory budget, such as 4GB. What does not fit goes to temporary files.", "SIZE",
        shown="80% of the usable memory")
    progress: Callable[[str, int, int], None] | None = option(
        None, "Called as progress(stage, done, total).", command=False)


@dataclass(frozen=True, kw_only=True)
class Execution(Resources):
    device: Any = option("auto", "Where to compute.", "auto|cpu|cuda[:N|all]")
    scheduler: Any = option(None, "Compute on a Dask cluster: a new local one, or one that runs.", "local|ADDRESS")
    scratch: Path | None = option(
        None, "A folder that holds a large result's columns, in place of memory.", command=False)
    chunk_sites: int | None = option(None, "Sites in a chunk.", within=(1, 2**40), command=False)
