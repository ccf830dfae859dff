"""Counts in a Zarr store: parsed once, then read by chunks from any thread, process or machine."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gpudss.data.counts import Counts
from gpudss.io.place import place_of
from gpudss.io.staging import staging_folder
from gpudss.io.store.location import METADATA, UNFINISHED, check_writable, header


def is_store(source: Any) -> bool:
    """Whether `source` is a path or URL that is meant as a store. `open_store` says what is wrong with a bad one."""
    if not isinstance(source, str | PathLike):
        return False
    if str(source).rstrip("/").endswith(".zarr"):
        return True
    with (place := place_of(source)).reading():
        return (place / METADATA).exists() or (place / UNFINISHED).exists()


def open_store(source: str | PathLike[str], *, samples: Sequence[str] | None = None) -> Counts:
    """The counts of a store at a path or fsspec URL, or those of some samples. Only the positions are loaded."""
    from gpudss.io.store.reading import read

    return read(place_of(source), samples)


def store_identity(source: str | PathLike[str]) -> str:
    """Text that changes when the store's sites, samples or counts do."""
    with (place := place_of(source)).reading():
        found = header(place)
    return str(found.get("checksum", found["id"]))


def write_store(
    counts: Counts,
    target: str | PathLike[str],
    *,
    threads: int | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> None:
    """Write counts, covariates and provenance to a store, which appears whole or not at all.

    A local store at `target` is replaced; anything else there is refused. Memory holds one chunk of sites a thread.
    `progress` is given the stage's name, the sites written and all sites.
    """
    from gpudss.io.store.writing import write

    write(counts, place_of(target), threads, progress)


def check_target(target: str | PathLike[str]) -> None:
    """Raise if `write_store` would refuse `target`, so that a caller can stop before it parses any file."""
    with (place := place_of(target)).writing():
        check_writable(place)
        if place.is_local:
            with staging_folder(Path(place.parent.path)):
                pass
