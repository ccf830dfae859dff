"""Runs of significant sites: found chunk by chunk on the device, then stitched and joined on the host.

A set of runs is one float64 array, (fields, runs), in the order of the genome.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, as_float, namespace, to_host
from gpudss.backend.scans import prefix_sums
from gpudss.data.sites import Sites
from gpudss.runtime.chunk import Chunk

Runs: TypeAlias = NDArray[np.float64]

# The first four fields are taken at a run's first site, the next three at its last, and AREA is summed over it.
# RANK and DIFF are running totals over tested sites, so they also give the totals between two runs. Runs whose
# BARRIER differs have something between them that no region may cross.
FIRST, RANK_BEFORE, DIFF_BEFORE, BARRIER, SIGN, LAST, RANK_AFTER, DIFF_AFTER, AREA = range(FIELDS := 9)

CANDIDATE_GAP, CANDIDATE_SITES = 1_000, 3


class Fragments(NamedTuple):
    """One chunk's runs for each of several labellings, with running totals that start from 0."""

    runs: Runs
    offsets: NDArray[np.int64]  # labelling k has runs[:, offsets[k]:offsets[k + 1]]
    totals: NDArray[np.float64]  # (labellings, 4): tested sites, their diff, and barriers to negative and positive runs


def candidate_fragments(
    chunk: Chunk, tested: Array, window: Array, cells: Array, stat: Array, diff: Array
) -> Fragments:
    """The calibrated method's candidates, among the significant `cells` of the flattened (labellings, sites) `diff`.

    A run's area is the sum of stat ** 2 / window. Its barrier is the number of earlier sites of the other sign.
    """
    xp, labellings = namespace(diff), diff.shape[0]
    bounds = xp.searchsorted(cells, xp.arange(labellings + 1, dtype=cells.dtype, device=cells.device) * chunk.size)
    labelling, sites = cells // max(chunk.size, 1), cells % max(chunk.size, 1)
    positive = stat > 0.0
    positives = prefix_sums(positive)
    negatives = xp.arange(cells.shape[0] + 1, dtype=xp.float64, device=cells.device) - positives
    starts = [xp.take(count, bounds) for count in (positives, negatives)]
    barrier = xp.where(
        positive, negatives[:-1] - xp.take(starts[1], labelling), positives[:-1] - xp.take(starts[0], labelling)
    )
    totals = [start[1:] - start[:-1] for start in starts]
    marks = _Marks(labelling, sites, 2.0 * as_float(positive) - 1.0, barrier, stat * stat / xp.take(window, sites))
    return _fragments(chunk, tested, marks, xp.where(tested, diff, 0.0), totals, CANDIDATE_GAP, CANDIDATE_SITES)


class _Marks(NamedTuple):
    """The significant cells, in order of labelling and site."""

    labelling: Array
    site: Array
    sign: Array
    barrier: Array
    area: Array


def _fragments(
    chunk: Chunk, tested: Array, marks: _Marks, diff: Array, barriers: Sequence[Array], gap: int, least: int
) -> Fragments:
    xp, ranks, diffs = namespace(diff), prefix_sums(tested), prefix_sums(diff)
    rank, keys = xp.take(ranks, marks.site), xp.take(chunk.keys[chunk.own], marks.site)
    edges = xp.zeros(1, dtype=xp.int64, device=rank.device)
    if count := rank.shape[0]:
        cut = (rank[1:] != rank[:-1] + 1.0) | (keys[1:] > keys[:-1] + gap)
        cut |= (marks.sign[1:] != marks.sign[:-1]) | (marks.labelling[1:] != marks.labelling[:-1])
        edges = xp.concat([edges, xp.nonzero(cut)[0] + 1, edges + count])
    first, stop = edges[:-1], edges[1:]
    # A short run at either end of the chunk may go on in the next one.
    keep = (stop - first >= least) | (xp.take(rank, first) == 0.0) | (xp.take(rank, stop - 1) + 1.0 == ranks[-1])
    chosen = xp.nonzero(keep)[0]
    first, stop = xp.take(first, chosen), xp.take(stop, chosen)
    labelling, begin, end = xp.take(marks.labelling, first), xp.take(marks.site, first), xp.take(marks.site, stop - 1)
    flat, row, areas = xp.reshape(diffs, (-1,)), labelling * diffs.shape[1], prefix_sums(marks.area)
    fields = [
        begin + chunk.start, xp.take(ranks, begin), xp.take(flat, row + begin), xp.take(marks.barrier, first),
        xp.take(marks.sign, first), end + chunk.start, xp.take(ranks, end + 1), xp.take(flat, row + end + 1),
        xp.take(areas, stop) - xp.take(areas, first), labelling,
    ]  # fmt: skip
    found = to_host(xp.stack([as_float(field) for field in fields]))
    totals = to_host(xp.stack([xp.broadcast_to(ranks[-1], diffs.shape[:1]), diffs[:, -1], *barriers], axis=1))
    return Fragments(found[:FIELDS], np.searchsorted(found[FIELDS], np.arange(len(totals) + 1)), totals)


def stitch(parts: Sequence[Fragments], sites: Sites, gap: int, least: int) -> Iterator[Runs]:
    """Each labelling's whole runs of at least `least` sites, from the fragments of consecutive chunks."""
    totals = np.stack([part.totals for part in parts])
    earlier = np.cumsum(totals, axis=0) - totals

    def whole(k: int) -> Runs:
        pieces = [part.runs[:, part.offsets[k] : part.offsets[k + 1]] for part in parts]
        runs = np.concatenate(pieces, axis=1)
        rank, diff, negative, positive = np.repeat(earlier[:, k].T, [piece.shape[1] for piece in pieces], axis=1)
        for field, before in ((RANK_BEFORE, rank), (RANK_AFTER, rank), (DIFF_BEFORE, diff), (DIFF_AFTER, diff)):
            runs[field] += before
        runs[BARRIER] += np.where(runs[SIGN] > 0, positive, negative)
        runs = join(runs, sites, gap, runs[RANK_BEFORE, 1:] == runs[RANK_AFTER, :-1])
        return runs.compress(site_counts(runs) >= least, axis=1)

    return map(whole, range(totals.shape[1]))


def join(runs: Runs, sites: Sites, distance: int, allowed: NDArray[np.bool_] | bool = True) -> Runs:
    """Neighbours of one sign made one, where they are at most `distance` bp apart with no barrier between."""
    at = np.flatnonzero(allowed & (runs[SIGN, 1:] == runs[SIGN, :-1]) & (runs[BARRIER, 1:] == runs[BARRIER, :-1]))
    last, first = (sites.keys_at(site.astype(np.int64)) for site in (runs[LAST].take(at), runs[FIRST].take(at + 1)))
    if not len(at := at[first - last <= distance]):
        return runs
    starts = np.delete(np.arange(runs.shape[1]), at + 1)
    joined, group = runs.take(starts, axis=1), at - np.arange(len(at))  # few runs join, so only those are touched
    final = np.append(group[1:] != group[:-1], True)
    joined[LAST:AREA, group[final]] = runs[LAST:AREA, at[final] + 1]
    np.add.at(joined[AREA], group, runs[AREA].take(at + 1))
    return joined


def ends(runs: Runs, sites: Sites) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The keys of each run's first and last site."""
    return sites.keys_at(runs[FIRST].astype(np.int64)), sites.keys_at(runs[LAST].astype(np.int64))


def site_counts(runs: Runs) -> NDArray[np.float64]:
    """The tested sites from each run's first to its last."""
    return runs[RANK_AFTER] - runs[RANK_BEFORE]
