"""Samples that cannot be compared as they are, found from how their sites overlap."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import KEY_SHIFT
from gpudss.errors import InputError
from gpudss.io.fields import listed
from gpudss.io.join.chromosomes import common_name
from gpudss.io.join.merge import END, starts_of
from gpudss.io.join.runs import Piece
from gpudss.io.join.sample import Sample
from gpudss.io.join.selection import BY_PLACE

_WINDOWS, _WINDOW_FENCES = 16, 3  # the stretches of the genome in which samples are compared
_MERGED = 0
_ENOUGH = 200  # sites from which a lack of overlap, or identical counts, cannot be chance


def check_contents(samples: Sequence[Sample]) -> list[str]:
    """Refuse samples that count different things, or nothing where others have reads. Returns lesser doubts."""
    for sample in samples:
        emptied = not sample.runs.rows and not any(sample.left_out[reason] for reason in BY_PLACE)
        if emptied and any(other.runs.rows for other in samples):
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in sample.left_out.items())
            raise InputError(
                f"Sample {sample} has no sites: it has only {reasons}. Check --context and --mod, or leave it out."
            )
    contexts = {sample.context: sample for sample in samples if sample.context not in (None, "all")}
    mods = {sample.mod: sample for sample in samples if sample.mod}
    for kinds, remedy in ((contexts, "Give files of one context."), (mods, "Choose one with --mod.")):
        if len(kinds) > 1:
            (first, one), (second, other), *_ = kinds.items()
            problem = f"Sample {one} counts {first} and sample {other} counts {second}."
            if kinds.keys() != {"5mC", "modC"}:
                raise InputError(f"{problem} {remedy}")
            return [f"{problem} The latter includes 5hmC and other modifications."]
    return []


def check_names(samples: Sequence[Sample], names: Sequence[str]) -> list[str]:
    """Refuse samples that name their chromosomes differently. Returns lesser doubts."""
    holders = np.bincount(np.concatenate([sample.chromosomes for sample in samples]), minlength=len(names))
    spellings: dict[str, int] = {}
    for number in np.flatnonzero((holders > 0) & (holders < len(samples))).tolist():
        first = spellings.setdefault(common_name(names[number]), number)
        if first == number:
            continue
        have = [[sample for sample in samples if chromosome in sample.chromosomes] for chromosome in (first, number)]
        one, other = ([s for s in mine if s not in theirs] for mine, theirs in (have, have[::-1]))
        if one and other:
            raise InputError(
                f"Chromosomes are named in two ways: {names[first]!r} in {_some(one)}, but {names[number]!r} in "
                f"{_some(other)}. Rename them in the files, so that every sample has the same names."
            )
    cased: dict[str, str] = {}
    used = [names[number] for number in np.flatnonzero(holders).tolist()]
    if len(set(map(str.lower, used))) < len(used):
        twin = next(name for name in used if cased.setdefault(name.lower(), name) != name)
        return [f"{cased[twin.lower()]!r} and {twin!r} differ only in case, and are read as two chromosomes."]
    return []


def check_overlap(samples: Sequence[Sample], names: Sequence[str], merging: bool) -> list[str]:
    """Refuse shifted, differently merged, disjoint and copied samples. Returns lesser doubts."""
    if len(samples) < 2:
        return []
    reference = max(samples, key=lambda sample: sample.runs.rows)
    fences = np.sort(reference.runs.fences)
    step = len(fences) // _WINDOWS
    firsts = range(0, _WINDOWS * step, step) if step > _WINDOW_FENCES else ()
    windows = [(int(fences[first]), int(fences[first + _WINDOW_FENCES])) for first in firsts] or [(0, END)]

    def probe(sample: Sample) -> Piece:
        piece = Piece.join([sample.runs.between(low, high) for low, high in windows])
        return Piece(*(array[starts_of(piece.keys)] for array in piece))

    theirs = probe(reference).keys
    their_pairs = _pairs(theirs)
    copies: dict[tuple[int, int], Sample] = {}
    shifted: dict[int, list[Sample]] = {}
    sparse = []
    for sample in samples:
        _refuse_other_reference(sample, reference, names)
        piece = probe(sample)
        _refuse_copy(sample, piece, copies)
        ours = piece.keys
        if sample is reference or not len(ours):
            continue
        sides = _against_pairs(ours, their_pairs), _against_pairs(theirs, _pairs(ours))
        if _MERGED in sides:
            if merging:
                continue
            merged, unmerged = (sample, reference) if sides[0] == _MERGED else (reference, sample)
            raise InputError(
                f"Sample {merged} has one row for each CpG, but sample {unmerged} has one for each strand. "
                "Give --merge-strands, or make every file the same way."
            )
        shared = _within(ours, theirs)
        if shift := sides[0] or -(sides[1] or 0) or _shift(ours, theirs, shared):
            shifted.setdefault(shift, []).append(sample)
        elif len(ours) >= _ENOUGH and np.count_nonzero(shared) < 0.05 * len(ours):
            sparse.append(sample)
    for shift, moved in shifted.items():
        rest = [sample for sample in samples if sample not in moved]
        early, late = (moved, rest) if shift > 0 else (rest, moved)
        raise InputError(
            f"The sites of {_some(early)} lie one base before those of {_some(late)}. One file is probably 0-based "
            "and read as 1-based, or the reverse. Give its format with --format or in a format column of the sheet, "
            "or correct its positions."
        )
    if sparse:
        return [
            f"Under 5% of the sites of {_some(sparse)} are in sample {reference.name}. "
            "Check that the files have the same reference assembly and context."
        ]
    return []


def _some(samples: Sequence[Sample]) -> str:
    return f"sample {samples[0]}" if len(samples) == 1 else f"samples {listed([s.name for s in samples])}"


def _refuse_other_reference(sample: Sample, reference: Sample, names: Sequence[str]) -> None:
    """Two references can share a spike-in or an organelle, so a few rows on common chromosomes prove nothing."""
    common = np.isin(sample.runs.fences >> KEY_SHIFT, reference.chromosomes)
    few = len(common) >= 20 and common.mean() < 0.05
    if few or not np.isin(sample.chromosomes, reference.chromosomes).any():
        its, theirs = (listed([names[number] for number in s.chromosomes], 3) for s in (sample, reference))
        raise InputError(
            f"Sample {sample} is on {its}, but sample {reference} is on {theirs}. "
            "Give files from one reference, with the same chromosome names."
        )


def _within(keys: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which keys are among the sorted `others`, of which there is at least one."""
    return others.take(others.searchsorted(keys), mode="clip") == keys


def _pairs(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """The first of every two neighbouring sites that have no third neighbour: the Cs of CpGs read on both strands."""
    touching = np.concatenate([[False], np.diff(keys) == 1, [False, False]])
    return keys[touching[1:-1] & ~touching[:-2] & ~touching[2:]]


def _against_pairs(keys: NDArray[np.int64], pairs: NDArray[np.int64]) -> int | None:
    """How `keys` lie on another sample's pairs: `_MERGED`, a move of one base that would mend them, or None if well.

    However shallow it is, a sample with both strands has the two sites of a pair about equally often. Merged strands
    are on the first alone, and a shifted file misses one of the two.
    """
    before, first, second = (np.count_nonzero(_within(pairs + side, keys)) for side in (-1, 0, 1))
    if max(first, second) < 16 or min(first, second) > 0.02 * max(first, second):
        return None
    return -1 if second > first else 1 if 2 * before > first else _MERGED


def _shift(ours: NDArray[np.int64], theirs: NDArray[np.int64], shared: NDArray[np.bool_]) -> int:
    """The move of one base after which clearly more of our sites are theirs, or 0."""
    for shift in (1, -1):
        moved = _within(ours + shift, theirs)
        gained, lost = np.count_nonzero(moved & ~shared), np.count_nonzero(shared & ~moved)
        beyond_chance = gained - lost > 4 * math.sqrt(gained + lost) or (gained >= 3 and moved.all())
        if beyond_chance and np.count_nonzero(moved) > 1.2 * np.count_nonzero(shared):
            return shift
    return 0


def _refuse_copy(sample: Sample, piece: Piece, seen: dict[tuple[int, int], Sample]) -> None:
    """Real samples never agree at hundreds of sites with varied counts. Made-up ones with a few values may."""
    counts = piece.total.astype(np.uint64) << 32 | piece.methylated
    twin = seen.setdefault((sample.runs.rows, hash((piece.keys.tobytes(), counts.tobytes()))), sample)
    if twin is not sample and len(counts) >= _ENOUGH and len(set(counts.tolist())) >= 10:
        raise InputError(
            f"Samples {twin} and {sample} have the same sites and counts, so one file is a copy of the other. "
            "Give each sample its own file."
        )
