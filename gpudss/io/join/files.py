"""A sheet's count files to `Counts`: read each, check that they agree, and join them."""

import logging
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing

import numpy as np
import pyarrow as pa

from gpudss.data.counts import Counts
from gpudss.data.sites import natural_order
from gpudss.errors import ResourceError
from gpudss.io.fields import listed
from gpudss.io.formats.rows import Wanted
from gpudss.io.join import merge, mismatch
from gpudss.io.join.assemble import Assembly, check_positions_fit
from gpudss.io.join.runs import Runs
from gpudss.io.join.sample import Sample, read_sample
from gpudss.io.join.selection import Block, Depths, report
from gpudss.io.join.shelf import Shelf
from gpudss.io.sheet import Sheet
from gpudss.runtime.resources import describe_bytes
from gpudss.runtime.threads import Progress, affordable_threads, threaded_map

logger = logging.getLogger(__name__)

_ROW_BYTES = 8  # of a kept row in temporary files: its position, and two small counts before and after joining
_RUN_ROWS = 1 << 20
_JOIN_ROWS, _JOIN_ROWS_A_SAMPLE = 1 << 17, 1 << 12  # small enough for the cache, large enough to hide Python
_WORTH_RETURNING = 100_000_000  # bytes
_FORECAST_AFTER = 8 << 20  # bytes of a file


def read_files(
    sheet: Sheet, wanted: Wanted, depths: Depths, threads: int, budget: int, progress: Progress | None
) -> Counts:
    threads = affordable_threads(threads, budget)
    shelf = Shelf(budget // 8)
    samples = _read_all(sheet, wanted, shelf, threads, _Meter(sheet, wanted, depths, budget, progress))

    names = wanted.chromosomes.names
    seen = np.flatnonzero(np.bincount(np.concatenate([sample.chromosomes for sample in samples])))
    doubts = mismatch.check_names(samples, names)
    if wanted.places:
        doubts += wanted.places.check_names([names[number] for number in seen.tolist()])
    doubts += mismatch.check_contents(samples)
    names = natural_order(names)
    ranks = np.argsort(wanted.chromosomes.numbers(names))
    list(threaded_map(lambda sample: sample.sort(ranks), samples, threads))
    doubts += mismatch.check_overlap(samples, names, wanted.merge_strands)

    def joined(bounds: tuple[int, int]) -> tuple[Block, Counter[str], Counter[str]]:
        block, tally = merge.join(samples, *bounds)
        return *depths.apply(block), tally

    ranges = merge.key_ranges(samples, min(max(_JOIN_ROWS, _JOIN_ROWS_A_SAMPLE * len(samples)), _RUN_ROWS))
    assembly = Assembly(len(samples), budget, shelf.allowance - shelf.resident)
    left_out: Counter[str] = sum((sample.left_out for sample in samples), Counter())
    tally: Counter[str] = Counter()
    with closing(threaded_map(joined, ranges, threads)) as blocks:
        for done, (block, lost, counted) in enumerate(blocks, 1):
            assembly.add(block)
            left_out += lost
            tally += counted
            if progress:
                progress("Joining samples", done, len(ranges))
    notes = _recognised(samples) + _joining_notes(samples, tally, wanted.merge_strands)
    inputs = [sample.record() for sample in samples]
    samples.clear()  # their rows make room for the cells
    for note in notes:
        logger.info(note)
    report(left_out, assembly.sites, doubts)
    provenance = {"inputs": inputs, "left_out": dict(left_out), "notes": notes + doubts}
    counts = Counts.of(*assembly.finish(names), sheet.samples, sheet.covariates, provenance)
    if shelf.resident > _WORTH_RETURNING:
        pa.system_memory_pool().release_unused()  # malloc would keep the rows' many small blocks for good
    return counts


class _Meter:
    """Follows the reading of all files: reports progress, and stops a job that will not fit or has failed elsewhere."""

    def __init__(self, sheet: Sheet, wanted: Wanted, depths: Depths, budget: int, progress: Progress | None) -> None:
        self._paths, self._budget, self._progress = [entry.path for entry in sheet.entries], budget, progress
        self._shrinks = bool(wanted.merge_strands or depths)  # whether there may be fewer sites than a file has rows
        self._sizes = [path.stat().st_size for path in self._paths]  # 0 for a pipe
        self._total, self._read, self._done = sum(self._sizes), [0] * len(self._sizes), 0
        # A part of the genome is not spread evenly over a file, so its first rows say nothing about the rest.
        self._unjudged, self._disk_judged = set(() if wanted.places else range(len(self._sizes))), False
        self._lock = threading.Lock()
        self.stopped = False

    def advance(self, file: int, consumed: int, rows: int) -> None:
        if self.stopped:
            raise CancelledError
        with self._lock:
            consumed = min(consumed, self._sizes[file])
            self._done += consumed - self._read[file]
            self._read[file] = consumed
            if file in self._unjudged and consumed >= min(_FORECAST_AFTER, self._sizes[file]) > 0:
                self._unjudged.remove(file)
                self._check_fit(file, rows / consumed)
            if self._progress and self._total:
                self._progress("Reading", self._done, self._total)

    def _check_fit(self, file: int, rows_a_byte: float) -> None:
        """Judges a file, and all that are named like it, by its start, with a margin for what differs from that."""
        rows_a_byte, path = 0.7 * rows_a_byte, self._paths[file]
        if not self._shrinks:
            check_positions_fit(int(rows_a_byte * self._sizes[file]), self._budget, f"By its size, {path} has over")
        if self._disk_judged:
            return
        self._disk_judged = True  # later, the free space no longer includes what the job has taken
        alike = sum(size for other, size in zip(self._paths, self._sizes, strict=True) if other.suffix == path.suffix)
        needed = rows_a_byte * alike * _ROW_BYTES - self._budget // 8
        if needed > 0 and needed > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise ResourceError(
                f"Reading these files needs over {describe_bytes(needed)} in {tempfile.gettempdir()}, which has "
                f"{describe_bytes(free)} free. Point TMPDIR at a larger disk, or raise --memory."
            )


def _read_all(sheet: Sheet, wanted: Wanted, shelf: Shelf, threads: int, meter: _Meter) -> list[Sample]:
    """Files are read side by side; threads beyond their number parse blocks within each."""
    count = len(sheet.samples)

    def read(file: int) -> Sample:
        def advance(consumed: int, rows: int) -> None:
            meter.advance(file, consumed, rows)

        about = sheet.samples[file], sheet.entries[file].path, sheet.entries[file].format
        return read_sample(*about, wanted, Runs(shelf, _RUN_ROWS), -(-threads // count), advance)

    pool = ThreadPoolExecutor(min(threads, count))
    try:
        futures = [pool.submit(read, file) for file in range(count)]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        meter.stopped = True
        pool.shutdown(cancel_futures=True)


def _recognised(samples: Sequence[Sample]) -> list[str]:
    """One line for each kind of file."""
    kinds: dict[str, list[str]] = {}
    for sample in samples:
        chosen = [name for name in (sample.mod, sample.context) if name and name != "all"]
        details = ", ".join(["0-based" if sample.format.zero_based else "1-based", *chosen])
        kinds.setdefault(" ".join([f"{sample.format.title} ({details}).", *sample.notes]), []).append(sample.name)
    if len(kinds) == 1 and len(samples) > 1:
        return [f"Read {len(samples)} files as {kind}" for kind in kinds]
    return [f"Read {listed(names, 3)} as {kind}" for kind, names in kinds.items()]


def _joining_notes(samples: Sequence[Sample], tally: Counter[str], merging: bool) -> list[str]:
    notes = []
    if repeats := {s.name: count for s in samples if (count := tally[f"{merge.SUMMED} {s.name}"])}:
        cause = "merged strands or repeated positions" if merging else "repeated positions"
        notes.append(f"Summed the reads of {cause}: {sum(repeats.values()):,} rows in {listed(list(repeats), 3)}.")
    if blind := [sample.name for sample in samples if sample.needs_pairing]:
        notes.append(
            f"The rows of {listed(blind, 3)} have no strand, so positions one base apart were merged as CpGs. "
            f"{tally[merge.UNPAIRED]:,} positions in odd-length stretches of neighbours were left unmerged."
        )
    return notes
