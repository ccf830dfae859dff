"""Samples' rows joined into blocks of shared sites, a range of the genome at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import pack_keys, unpack_keys
from gpudss.data.storage import MAX_DEPTH, compact_dtype
from gpudss.errors import InputError
from gpudss.io.join.lane import Lane
from gpudss.io.join.rows import FENCE, SampleRows
from gpudss.io.join.selection import SiteBlock

END = 1 << 62  # above every key
_LONGEST_REPEAT = 256  # bases of CGCG... within which rows without a strand are paired
MARGIN = _LONGEST_REPEAT + 2  # how far beyond its range a join looks
_TABLE_KEYS, _TABLE_KEYS_A_ROW = 6_000_000, 256  # the widest range of keys that is joined through a table

# What joining counts, besides rows left out.
SUMMED, UNPAIRED = "summed", "unpaired"


def key_ranges(lanes: Sequence[Lane], cells: int) -> list[tuple[int, int]]:
    """Ranges of keys that cover every site, each with about `cells` sites times lanes."""
    fences = np.sort(np.concatenate([lane.rows.fences for lane in lanes]))
    middle = fences[len(fences) // 2 :][: len(lanes) + 1].tolist() or [0]
    keys = np.sort(np.concatenate([lane.rows.between(middle[0], middle[-1] + FENCE).keys for lane in lanes]))
    filled = min((len(keys) + 1) / (np.count_nonzero(starts_of(keys)) * len(lanes) + 1), 1)  # the cells with a row
    step = max(int(cells * filled) // FENCE, 1)
    # Within one chromosome keys are joined through a table, which is quicker. So large ones start a range.
    chromosomes = pack_keys(unpack_keys(fences)[0], 0)
    firsts = np.flatnonzero(starts_of(chromosomes)).tolist()
    spans = pairwise([*(firsts if len(firsts) * step <= 2 * len(fences) else firsts[:1]), len(fences)])
    bounds = {int(key) for start, stop in spans for key in (chromosomes[start], *fences[start + step : stop : step])}
    return list(pairwise([0, *sorted(bounds)[1:], END]))


def starts_of(keys: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of some sorted keys differ from the one before."""
    starts = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


def join(samples: Sequence[Sequence[Lane]], low: int, high: int) -> tuple[SiteBlock, Counter[str]]:
    """The sites in a range of keys, from each sample's lanes, with the repeated rows that each sample had."""
    tally: Counter[str] = Counter()
    if any(lane.choice.needs_pairing for lanes in samples for lane in lanes):
        near = (lane.rows.between(low - MARGIN, high + MARGIN).keys for lanes in samples for lane in lanes)
        keys = np.sort(np.concatenate(list(near)))
        keys = keys[starts_of(keys)]
        second, doubtful = second_of_pairs(keys)
        seconds, tally[UNPAIRED] = keys[second], int(np.count_nonzero(doubtful & (keys >= low) & (keys < high)))
        low, high = (bound + int(bound in seconds) for bound in (low, high))  # a pair stays with its first site
    joined = []
    for lanes in samples:
        parts = []
        for lane in lanes:
            given = lane.rows.between(low, high)
            rows = summed(given, path := lane.choice.entry.path)
            if len(lane.choice.summands) < 2:
                tally[f"{SUMMED} {lane.sample}"] += len(given.keys) - len(rows.keys)
            if lane.choice.needs_pairing:
                rows = summed(rows._replace(keys=rows.keys - np.isin(rows.keys, seconds)), path)
            parts.append(rows)
        rows = parts[0] if len(parts) == 1 else summed(SampleRows.join(parts).in_order(), path)
        if any(len(lane.choice.summands) > 1 for lane in lanes):
            # A site without a row for the first modification has no total, and separate files may differ in depth.
            rows = rows._replace(methylated=np.minimum(rows.methylated, rows.total)).take(np.flatnonzero(rows.total))
        joined.append(rows)
    return _aligned(joined), tally


def second_of_pairs(keys: NDArray[np.int64]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which of the sorted, distinct sites of CpGs are on the minus strand, and which are in doubt.

    Neighbouring positions pair up as C and G. In a stretch of odd length one partner is missing and nothing shows
    which, so it is left as it is.
    """
    first = np.flatnonzero(starts_of(keys - np.arange(len(keys))))
    lengths = np.diff(first, append=len(keys))
    length, place = np.repeat(lengths, lengths), np.arange(len(keys)) - np.repeat(first, lengths)
    paired = (length % 2 == 0) & (length <= _LONGEST_REPEAT)
    return paired & (place % 2 == 1), ~paired & (length > 1)


def summed(rows: SampleRows, path: Path) -> SampleRows:
    """One row for each key, from rows in order."""
    starts = starts_of(rows.keys)
    if starts.all():
        return rows
    first = np.flatnonzero(starts)
    # Differences of running sums, which are far quicker than reduceat's many short sums.
    last = np.append(first[1:], len(starts)) - 1
    methylated, total = (np.diff(counts.cumsum(dtype=np.int64).take(last), prepend=0) for counts in rows[1:])
    if (deepest := max(total.max(), methylated.max())) > MAX_DEPTH:
        pos = unpack_keys(rows.keys[first[total.argmax()]])[1]
        problem = f"the rows at position {pos} add up to more than the limit of {MAX_DEPTH:,} reads. Check them."
        raise InputError.at(path, None, problem)
    dtype = compact_dtype(deepest)
    return SampleRows(rows.keys.take(first), methylated.astype(dtype), total.astype(dtype))


def _aligned(samples: Sequence[SampleRows]) -> SiteBlock:
    keys = [rows.keys for rows in samples]
    if all(np.array_equal(own, keys[0]) for own in keys[1:]):
        return SiteBlock(keys[0], np.stack([s.methylated for s in samples]), np.stack([s.total for s in samples]))
    low, high = min(own[0] for own in keys if len(own)), max(own[-1] for own in keys if len(own))
    narrow = high - low < min(_TABLE_KEYS, _TABLE_KEYS_A_ROW * sum(map(len, keys)))
    sites, places = _union_by_table(keys, low, high) if narrow else _union_by_sorting(keys)
    methylated, total = np.zeros((2, len(samples), len(sites)), np.result_type(*{s.total.dtype for s in samples}))
    for rows, place, x, n in zip(samples, places, methylated, total, strict=True):
        place = place.astype(np.intp, copy=False)
        x[place], n[place] = rows.methylated, rows.total
    return SiteBlock(sites, methylated, total)


_Union = tuple[NDArray[np.int64], Iterable[NDArray[np.integer]]]  # the distinct keys, and each sample's places in them


def _union_by_table(keys: Sequence[NDArray[np.int64]], low: int, high: int) -> _Union:
    seen, found = np.zeros(high - low + 1, bool), []
    for own in keys:
        offsets = own - low
        found.append(offsets[~seen.take(offsets)])
        seen[found[-1]] = True
    sites, places = np.sort(np.concatenate(found), kind="stable"), np.empty(len(seen), np.int32)
    places[sites] = np.arange(len(sites), dtype=np.int32)
    return sites + low, (places.take(own - low) for own in keys)


def _union_by_sorting(keys: Sequence[NDArray[np.int64]]) -> _Union:
    every = np.concatenate(keys)
    order = np.argsort(every, kind="stable")  # merges the sorted parts, rather than sorting afresh
    starts = starts_of(merged := every.take(order))
    sites, starts[0] = merged.compress(starts), False
    places = every  # whose keys are not needed again
    places[order] = starts.cumsum(out=merged)
    return sites, [places[start:stop] for start, stop in pairwise(accumulate(map(len, keys), initial=0))]
