"""A sheet's count files to `Counts`: read each, check that they agree, and join them."""

import logging
from collections import Counter
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from gpudss.backend.jit import native
from gpudss.data.counts import Counts
from gpudss.data.sites import natural_order
from gpudss.errors import listed
from gpudss.io.formats import labels
from gpudss.io.join import contents, merge, mismatch
from gpudss.io.join.assemble import Assembly, KeptBlock
from gpudss.io.join.lane import Lane, distinct_numbers, holdings, read_lanes
from gpudss.io.join.meter import Meter
from gpudss.io.join.selection import Depths, report
from gpudss.io.join.slabs import Slabs
from gpudss.io.join.wanted import Wanted
from gpudss.io.sheet import Entry, Sheet, file_identity
from gpudss.runtime.budget import THREAD_BYTES, Budget
from gpudss.runtime.threads import Progress, threaded_map

logger = logging.getLogger(__name__)

_JOIN_CELLS, _JOIN_SITES = 1 << 17, 1 << 15  # at least, and for each lane: enough to hide Python, and within the cache
_JOIN_CELL_BYTES = 48
_PREPARE_FROM_BYTES = 4_000_000  # of files whose test will be compiled


def read_files(sheet: Sheet, wanted: Wanted, depths: Depths, budget: Budget, progress: Progress | None) -> list[Counts]:
    """The counts of each selection."""
    every = _read_all(sheet, wanted, budget, progress, shrinks=bool(wanted.merge_strands or depths))
    names = wanted.chromosomes.names
    doubts = mismatch.check_names(every, names)
    if wanted.places:
        seen = distinct_numbers([lane.chromosomes for lane in every])
        doubts += wanted.places.check_names([names[number] for number in seen.tolist()])
    names = natural_order(names)
    ranks = np.argsort(wanted.chromosomes.numbers(names))
    list(threaded_map(lambda lane: lane.sort(ranks), every, budget.threads))

    selected = [[lane for lane in every if lane.choice.selection == selection] for selection in wanted.selections]
    del every
    found = [
        doubts + contents.check_contents(lanes) + mismatch.check_overlap(lanes, names, wanted.merge_strands)
        for lanes in selected
    ]
    return [_joined(sheet, selected.pop(0), names, own, wanted, depths, budget, progress) for own in found]


def _read_all(sheet: Sheet, wanted: Wanted, budget: Budget, progress: Progress | None, shrinks: bool) -> list[Lane]:
    """Every lane, in the sheet's order. Files are read side by side; threads beyond their number share each."""
    sharing: dict[Hashable, list[Entry]] = {}
    for entry in sheet.entries:
        sharing.setdefault(file_identity(entry.path), []).append(entry)
    files, slabs = list(sharing.values()), Slabs(budget)
    meter = Meter([entries[0].path for entries in files], budget, progress, even=not wanted.places, shrinks=shrinks)
    threads = -(-budget.threads // len(files))
    # A reader waits while Polars parses its block, so one more than the threads keeps them busy.
    spare = budget.threads > 1 and budget.spare > 2 * THREAD_BYTES
    pool = ThreadPoolExecutor(min(budget.threads + spare, len(files)))
    try:
        futures = [
            pool.submit(read_lanes, entries, wanted, slabs, threads, partial(meter.advance, file))
            for file, entries in enumerate(files)
        ]
        import_module("polars")  # while the first blocks are inflated
        if meter.total_bytes > _PREPARE_FROM_BYTES:
            native.prepare()
        for future in as_completed(futures):
            future.result()
    finally:
        meter.stopped = True
        pool.shutdown(cancel_futures=True)
    order = {entry: row for row, entry in enumerate(sheet.entries)}
    return sorted((lane for future in futures for lane in future.result()), key=lambda lane: order[lane.choice.entry])


def _joined(
    sheet: Sheet,
    lanes: list[Lane],
    names: Sequence[str],
    doubts: list[str],
    wanted: Wanted,
    depths: Depths,
    budget: Budget,
    progress: Progress | None,
) -> Counts:
    by_sample: dict[str, list[Lane]] = {sample: [] for sample in sheet.samples}
    for lane in lanes:
        by_sample[lane.sample].append(lane)
    samples, assembly = list(by_sample.values()), Assembly(len(sheet.samples), budget)

    def joined(bounds: tuple[int, int]) -> tuple[KeptBlock, Counter[str], Counter[str]]:
        block, tally = merge.join(samples, *bounds)
        block, lost = depths.apply(block)
        return assembly.keep(block), lost, tally

    affordable = (THREAD_BYTES + budget.spare // (2 * budget.threads)) // _JOIN_CELL_BYTES
    ranges = merge.key_ranges(lanes, min(max(_JOIN_CELLS, _JOIN_SITES * len(lanes)), affordable, 1 << 22))
    left_out: Counter[str] = sum((lane.left_out for lane in lanes), Counter())
    tally: Counter[str] = Counter()
    with closing(threaded_map(joined, ranges, budget.threads)) as blocks:
        for done, (block, lost, counted) in enumerate(blocks, 1):
            assembly.add(block)
            left_out += lost
            tally += counted
            if done % 8 == 0 or done == len(ranges):
                for lane in lanes:
                    lane.rows.forget_below(ranges[done - 1][1] - merge.MARGIN)
            if progress:
                progress("Joining samples", done, len(ranges))
    notes = _recognised(lanes) + _joining_notes(samples, tally, wanted.merge_strands)
    doubts = doubts + list(dict.fromkeys(doubt for lane in lanes for doubt in lane.choice.doubts))
    provenance = {"inputs": [lane.record() for lane in lanes], "left_out": dict(left_out), "notes": notes + doubts}
    counts = Counts.of(*assembly.finish(names), sheet.samples, sheet.covariates, provenance | _counted(lanes))
    for note in notes:
        logger.info(note)
    contents.refuse_mixed_contexts(counts, lanes)
    report(left_out, len(counts), doubts, holdings(lanes))
    return counts


def _counted(lanes: Sequence[Lane]) -> dict[str, Any]:
    """What the counts are of, where the files or the user say so."""
    choices = [lane.choice for lane in lanes if len(lane.rows)] or [lanes[0].choice]
    mod = max((choice.mod or "" for choice in choices), key=len) or choices[0].selection.mod
    return {
        "context": next((choice.context for choice in choices if choice.context), None),
        "modification": mod,
        "smooth": labels.is_smooth(mod) and not any(choice.rna for choice in choices),
    }


def _recognised(lanes: Sequence[Lane]) -> list[str]:
    """One line for each kind of file."""
    kinds: dict[str, list[Lane]] = {}
    for lane in lanes:
        format = lane.choice.format
        chosen = [name for name in (lane.choice.mod, lane.choice.context) if name and name != "all"]
        details = ", ".join(["0-based" if format.zero_based else "1-based", *chosen])
        kinds.setdefault(" ".join([f"{format.title} ({details}).", *lane.notes]), []).append(lane)
    if len(kinds) == 1 and (files := len({lane.choice.entry.path for lane in lanes})) > 1:
        return [f"Read {files} files as {kind}" for kind in kinds]
    return [f"Read {_samples(own)} as {kind}" for kind, own in kinds.items()]


def _samples(lanes: Sequence[Lane]) -> str:
    return listed(list(dict.fromkeys(lane.sample for lane in lanes)), 3)


def _joining_notes(samples: Sequence[Sequence[Lane]], tally: Counter[str], merging: bool) -> list[str]:
    notes = []
    if several := [lane for lanes in samples if len(lanes) > 1 for lane in lanes]:
        notes.append(f"Added up each sample's files for {_samples(several)} ({len(several)} files in all).")
    if repeats := {lanes[0]: count for lanes in samples if (count := tally[f"{merge.SUMMED} {lanes[0].sample}"])}:
        cause = "merged strands or repeated positions" if merging else "repeated positions"
        notes.append(f"Summed the reads of {cause}: {sum(repeats.values()):,} rows in {_samples(list(repeats))}.")
    if blind := [lane for lanes in samples for lane in lanes if lane.choice.needs_pairing]:
        notes.append(
            f"The rows of {_samples(blind)} have no strand, so positions one base apart were merged as CpGs. "
            f"{tally[merge.UNPAIRED]:,} positions in odd-length stretches of neighbours were left unmerged."
        )
    return notes
