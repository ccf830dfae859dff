"""Counts to the arrays of a store."""

import json
import math
import threading
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec
from zarr.storage import FsspecStore, LocalStore

from gpudss import __version__
from gpudss.backend.arrays import to_host
from gpudss.data.counts import Counts
from gpudss.io.place import Place, Url, checksum
from gpudss.io.store.location import FORMAT_KEY, FORMAT_VERSION, replacing
from gpudss.runtime.resources import thread_count
from gpudss.runtime.stopping import tidying

STAGE = "Writing the store"
# One chunk of sites holds about this many cells, within these lengths, in files of at most this many samples.
CHUNK_CELLS = 2**22
CHUNK_SITES = (2**14, 2**18)
CHUNK_SAMPLES = 32

Progress = Callable[[str, int, int], None]


class _TooNarrowError(Exception):
    """A chunk came in a wider type than the arrays were made with. Its argument is that type."""


def write(counts: Counts, target: Place, threads: int | None, progress: Progress | None) -> None:
    """Zarr makes the folders that it misses, so its threads must have ended before a draft is removed.

    The work has a thread of its own, which no signal can interrupt between a call to Zarr and its answer.
    """
    workers, stopping, idle = thread_count(threads), threading.Event(), threading.Lock()

    def report(stage: str, done: int, total: int) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        if progress:
            progress(stage, done, total)

    def work() -> None:
        with idle:
            if not stopping.is_set():
                _write(counts, draft, workers, report)

    def end() -> None:
        stopping.set()
        with idle:
            pass

    with replacing(target) as draft, ThreadPoolExecutor(1) as writer, tidying(end), draft.calling():
        writer.submit(work).result()


def _write(counts: Counts, draft: Place, workers: int, progress: Progress) -> None:
    identity, dtype = uuid.uuid4().hex, to_host(counts.cells.read(0, min(len(counts), 1))[1]).dtype
    while True:
        try:
            sums = _write_sites(counts, draft, identity, dtype, workers, progress)
            break
        except _TooNarrowError as error:
            (dtype,) = error.args
    _write_labels(counts, draft)
    contents = [sums, counts.samples, counts.sites.chromosomes, counts.sites.offsets.tolist()]
    attributes = {
        FORMAT_KEY: FORMAT_VERSION,
        "gpudss_version": __version__,
        "id": identity,
        "checksum": checksum([json.dumps(contents).encode()]),
        "levels": {name: column.levels for name, column in counts.covariates.items() if column.levels is not None},
        "provenance": counts.provenance,
    }
    zarr.create_group(_zarr_store(draft), attributes=attributes, zarr_format=3)
    # xarray looks for consolidated metadata. Zarr warns that it is an extension, and of an import's marker and lock.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Consolidated metadata|Object at \.?gpudss-")
        zarr.consolidate_metadata(_zarr_store(draft))


def _zarr_store(place: Place) -> Any:
    if isinstance(place, Url):
        return FsspecStore.from_mapper(place.fs.get_mapper(place.path))
    return LocalStore(place.path)


def _create(
    draft: Place, name: str, dimensions: dict[str, int], dtype: Any, chunks: Sequence[int] = (), **options: Any
) -> zarr.Array[Any]:
    """An array with a checksum on every chunk. All chunks are written, zeros too, so a missing one is damage."""
    return zarr.create_array(
        _zarr_store(draft / name),  # a store of its own, or Zarr would create the root now
        shape=tuple(dimensions.values()),
        dimension_names=tuple(dimensions),
        dtype=dtype,
        chunks=tuple(max(length, 1) for length in chunks or dimensions.values()),
        chunk_key_encoding={"name": "default", "separator": "."},
        compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle"), Crc32cCodec()],
        config={"write_empty_chunks": True},
        overwrite=True,
        zarr_format=3,
        **options,
    )


def _write_sites(
    counts: Counts, draft: Place, identity: str, dtype: np.dtype[Any], workers: int, progress: Progress
) -> list[str]:
    """Returns a checksum for each chunk of sites."""
    size, samples = len(counts), len(counts.samples)
    length = min(int(np.clip(2 ** int(math.log2(CHUNK_CELLS / samples)), *CHUNK_SITES)), max(size, 1))
    chunks = (length, math.ceil(samples / math.ceil(samples / CHUNK_SAMPLES)))
    options = {
        "filters": [TransposeCodec(order=(1, 0))],  # each sample's sites lie together, as the statistics want them
        "attributes": {"coordinates": "chr pos", "id": identity},
    }
    shape = {"site": size, "sample": samples}
    methylated, total = (_create(draft, name, shape, dtype, chunks, **options) for name in ("methylated", "total"))
    pos, number = (_create(draft, name, {"site": size}, np.uint32, [length]) for name in ("pos", "chr"))

    def write_chunk(start: int) -> tuple[int, str]:
        stop = min(start + length, size)
        x, n = map(to_host, counts.cells.read(start, stop))
        if not np.can_cast(n.dtype, dtype):
            raise _TooNarrowError(n.dtype)
        # One file a call: when one of several fails, Zarr raises and goes on writing the others behind the clean-up.
        for rows in (slice(first, first + chunks[1]) for first in range(0, samples, chunks[1])):
            methylated[start:stop, rows], total[start:stop, rows] = x[rows].T, n[rows].T
        pos[start:stop], number[start:stop] = counts.sites.pos[start:stop], counts.sites.chromosome_numbers(start, stop)
        return stop, checksum(map(np.ascontiguousarray, (x, n, counts.sites.pos[start:stop])))

    pool, sums = ThreadPoolExecutor(workers), []
    try:
        for done, value in pool.map(write_chunk, range(0, size, length)):
            sums.append(value)
            progress(STAGE, done, size)
    finally:
        pool.shutdown(cancel_futures=True)
    return sums


def _write_labels(counts: Counts, draft: Place) -> None:
    def put(name: str, dimensions: Sequence[str], values: np.ndarray[Any, Any]) -> None:
        dtype = str if values.dtype == object else values.dtype
        _create(draft, name, dict(zip(dimensions, values.shape, strict=True)), dtype)[...] = values

    names = {"sample": counts.samples, "chromosome": counts.sites.chromosomes, "covariate": tuple(counts.covariates)}
    for name, labels in names.items():
        put(name, [name], np.array(labels, dtype=object))
    put("chromosome_sites", ["chromosome"], np.diff(counts.sites.offsets))
    table = [[column.values[row] or "" for column in counts.covariates.values()] for row in range(len(counts.samples))]
    put("covariates", ["sample", "covariate"], np.array(table, dtype=object))
