"""Selection applied to counts that are already joined, such as a store's."""

from collections import Counter
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.data.storage import SiteSubset
from gpudss.io.join.assemble import Assembly, KeptBlock
from gpudss.io.join.selection import Depths, Places, SiteBlock, report, sift
from gpudss.runtime.budget import Budget
from gpudss.runtime.threads import Progress, threaded_map

_BLOCK_CELLS = 1 << 22


def listed_sites(chosen: Counts, threads: int) -> Counts:
    """A store's chosen samples at the sites that their own files would give. No count is copied.

    Those are the sites where one of them has reads or, if their files list rows with no reads, all of them.
    """
    files = chosen.provenance.get("inputs", ())
    inputs = [entry for entry in files if entry["sample"] in chosen.samples]
    if len(inputs) == len(files):
        return chosen
    chosen.provenance["inputs"] = inputs
    if not len(chosen) or any(entry.get("empty_rows") for entry in inputs):
        return chosen
    step = _step(chosen)

    def covered(start: int) -> NDArray[np.uint32]:
        total = chosen.cells.read(start, min(start + step, len(chosen)))[1]
        return (start + np.flatnonzero(total.max(axis=0))).astype(np.uint32)

    index = np.concatenate(list(threaded_map(covered, range(0, len(chosen), step), threads)))
    if len(index) == len(chosen):
        return chosen
    cells = SiteSubset(chosen.cells, index)
    return Counts.of(chosen.sites.take(index), cells, chosen.samples, chosen.covariates, chosen.provenance)


def _step(counts: Counts) -> int:
    return counts.cells.grain or max(_BLOCK_CELLS // len(counts.samples), 1)


def select_sites(counts: Counts, places: Places, depths: Depths, budget: Budget, progress: Progress | None) -> Counts:
    """A copy of the wanted sites, in memory or a temporary file. `places` numbers chromosomes as `counts` does."""
    doubts = places.check_names(list(counts.sites.chromosomes))
    step, assembly = _step(counts), Assembly(len(counts.samples), budget)

    def selected(start: int) -> tuple[KeptBlock | None, Counter[str]]:
        stop = min(start + step, len(counts))
        keys, kept = counts.sites.keys(start, stop), np.ones(stop - start, bool)
        lost = sift(kept, ((reason.replace("rows", "sites"), out) for reason, out in places.unwanted(keys)))
        if not kept.any():
            return None, lost
        block, failed = depths.apply(SiteBlock(keys, *counts.cells.read(start, stop)).where(kept))
        return assembly.keep(block), lost + failed

    starts = range(0, len(counts), step)
    left_out: Counter[str] = Counter()
    with closing(threaded_map(selected, starts, budget.threads)) as blocks:
        for done, (block, lost) in enumerate(blocks, 1):
            if block is not None:
                assembly.add(block)
            left_out += lost
            if progress:
                progress("Selecting sites", done, len(starts))
    report(left_out, assembly.sites, doubts)
    provenance = counts.provenance | {
        "left_out": dict(Counter(counts.provenance.get("left_out", {})) + left_out),
        "notes": [*counts.provenance.get("notes", ()), *doubts],
    }
    return Counts.of(*assembly.finish(counts.sites.chromosomes), counts.samples, counts.covariates, provenance)
