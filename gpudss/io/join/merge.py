"""Samples' rows joined into blocks of shared sites, a range of the genome at a time."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import POSITION_MASK
from gpudss.data.storage import MAX_DEPTH, compact_dtype
from gpudss.errors import InputError
from gpudss.io.join.runs import FENCE, Piece
from gpudss.io.join.sample import Sample
from gpudss.io.join.selection import Block

END = 1 << 62  # above every key
_LONGEST_REPEAT = 256  # bases of CGCG... within which rows without a strand are paired

# What joining counts, besides rows left out.
SUMMED, UNPAIRED = "summed", "unpaired"


def key_ranges(samples: Sequence[Sample], rows: int) -> list[tuple[int, int]]:
    """Ranges of keys that cover every site, each with about `rows` rows of all samples together."""
    step = max(rows // FENCE, 1)
    fences = np.sort(np.concatenate([sample.runs.fences for sample in samples]))
    return list(pairwise([0, *dict.fromkeys(fences[step::step].tolist()), END]))


def starts_of(keys: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of some sorted keys differ from the one before."""
    starts = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


def join(samples: Sequence[Sample], low: int, high: int) -> tuple[Block, Counter[str]]:
    """The sites in a range of keys, with the number of repeated rows that each sample had, by its name."""
    pairing = any(sample.needs_pairing for sample in samples)
    tally: Counter[str] = Counter()
    if pairing:
        seconds, tally[UNPAIRED] = _second_of_pairs(samples, low, high)
        low, high = (bound + int(bound in seconds) for bound in (low, high))  # a pair stays with its first site
    pieces = []
    for sample in samples:
        rows = sample.runs.between(low, high)
        piece = _summed(rows, sample)
        if repeats := len(rows.keys) - len(piece.keys):
            tally[f"{SUMMED} {sample.name}"] = repeats
        if sample.needs_pairing:
            piece = _summed(piece._replace(keys=piece.keys - np.isin(piece.keys, seconds)), sample)
        pieces.append(piece)
    return _aligned(pieces), tally


def _summed(piece: Piece, sample: Sample) -> Piece:
    """One row for each key."""
    starts = starts_of(piece.keys)
    if starts.all():
        return piece
    first = np.flatnonzero(starts)
    methylated, total = (np.add.reduceat(counts, first, dtype=np.uint64) for counts in piece[1:])
    if total.max() > MAX_DEPTH:
        pos = piece.keys[first[total.argmax()]] & POSITION_MASK
        problem = f"the rows at position {pos} add up to more than the limit of {MAX_DEPTH:,} reads. Check them."
        raise InputError.at(sample.path, None, problem)
    dtype = compact_dtype(total.max())
    return Piece(piece.keys[first], methylated.astype(dtype), total.astype(dtype))


def _aligned(pieces: Sequence[Piece]) -> Block:
    if all(np.array_equal(piece.keys, pieces[0].keys) for piece in pieces[1:]):
        return Block(pieces[0].keys, np.stack([p.methylated for p in pieces]), np.stack([p.total for p in pieces]))
    keys = np.concatenate([piece.keys for piece in pieces])
    order = np.argsort(keys, kind="stable")  # merges the sorted pieces, rather than sorting afresh
    starts = starts_of(keys := keys.take(order))
    keys, ranks, site = keys.take(np.flatnonzero(starts)), starts.astype(np.int64), np.empty_like(order)
    ranks[0] = 0
    site[order] = np.cumsum(ranks, out=ranks)
    methylated, total = np.zeros((2, len(pieces), len(keys)), np.result_type(*{piece.total.dtype for piece in pieces}))
    bounds = pairwise(accumulate((len(piece.keys) for piece in pieces), initial=0))
    for piece, x, n, (start, stop) in zip(pieces, methylated, total, bounds, strict=True):
        x[site[start:stop]], n[site[start:stop]] = piece.methylated, piece.total
    return Block(keys, methylated, total)


def _second_of_pairs(samples: Sequence[Sample], low: int, high: int) -> tuple[NDArray[np.int64], int]:
    """The minus-strand CpG sites around a range, judged from all samples' positions, and the doubtful sites within it.

    Neighbouring positions pair up as C and G. In a stretch of odd length one partner is missing and nothing shows
    which, so it is left as it is.
    """
    margin = _LONGEST_REPEAT + 2
    keys = np.sort(np.concatenate([sample.runs.between(low - margin, high + margin).keys for sample in samples]))
    keys = keys[starts_of(keys)]
    first = np.flatnonzero(starts_of(keys - np.arange(len(keys))))
    lengths = np.diff(first, append=len(keys))
    length, place = np.repeat(lengths, lengths), np.arange(len(keys)) - np.repeat(first, lengths)
    paired = (length % 2 == 0) & (length <= _LONGEST_REPEAT)
    doubtful = ~paired & (length > 1) & (keys >= low) & (keys < high)
    return keys[paired & (place % 2 == 1)], int(np.count_nonzero(doubtful))
