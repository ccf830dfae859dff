"""Samples that cannot be compared as they are, found from how their sites overlap."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import unpack_keys
from gpudss.errors import InputError, listed
from gpudss.io.join.chromosomes import common_name
from gpudss.io.join.lane import Lane
from gpudss.io.join.merge import END, starts_of
from gpudss.io.join.rows import SampleRows

_WINDOWS, _WINDOW_FENCES = 16, 3  # the stretches of the genome in which samples are compared
_FIRST, _SECOND = "first", "second"  # a sample that has only one site of each CpG
_ENOUGH = 200  # sites from which a lack of overlap, or identical counts, cannot be chance


def check_names(lanes: Sequence[Lane], names: Sequence[str]) -> list[str]:
    """Refuse samples that name their chromosomes differently. Returns lesser doubts."""
    holders = np.bincount(np.concatenate([lane.chromosomes for lane in lanes]), minlength=len(names))
    spellings: dict[str, int] = {}
    for number in np.flatnonzero((holders > 0) & (holders < len(lanes))).tolist():
        first = spellings.setdefault(common_name(names[number]), number)
        if first == number:
            continue
        have = [[lane for lane in lanes if chromosome in lane.chromosomes] for chromosome in (first, number)]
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


def check_overlap(lanes: Sequence[Lane], names: Sequence[str], merging: bool) -> list[str]:
    """Refuse shifted, differently merged, disjoint and copied samples. Returns lesser doubts."""
    lanes = [lane for lane in lanes if len(lane.rows)]
    if len(lanes) < 2:
        return []
    reference = max(lanes, key=lambda lane: len(lane.rows))
    fences = np.sort(reference.rows.fences)
    step = len(fences) // _WINDOWS
    firsts = range(0, _WINDOWS * step, step) if step > _WINDOW_FENCES else ()
    windows = [(int(fences[first]), int(fences[first + _WINDOW_FENCES])) for first in firsts] or [(0, END)]

    def probe(lane: Lane) -> SampleRows:
        rows = SampleRows.join([lane.rows.between(low, high) for low, high in windows])
        return SampleRows(*(array[starts_of(rows.keys)] for array in rows))

    theirs = probe(reference).keys
    their_pairs = _pairs(theirs)
    copies: dict[tuple[int, int], Lane] = {}
    shifted: dict[int, list[Lane]] = {}
    sparse, bottom, one_strand = [], [], True
    for lane in lanes:
        _refuse_other_reference(lane, reference, names)
        rows = probe(lane)
        _refuse_copy(lane, rows, copies)
        ours = rows.keys
        if lane is reference or not len(ours):
            continue
        sides = _against_pairs(lane, ours, their_pairs), _against_pairs(reference, theirs, _pairs(ours))
        if _FIRST in sides and not merging:
            single, both = (lane, reference) if sides[0] == _FIRST else (reference, lane)
            raise InputError(
                f"Sample {single} has one row for each CpG, merged or from the top strand alone, but sample {both} "
                "has one for each strand. Give --merge-strands."
            )
        if _SECOND in sides and not merging:
            bottom.append(lane if sides[0] == _SECOND else reference)
        if _FIRST in sides or _SECOND in sides:
            continue
        shared = _within(ours, theirs)
        if shift := int(sides[0] or 0) or -int(sides[1] or 0) or _shift(ours, theirs, shared):
            shifted.setdefault(shift, []).append(lane)
            one_strand &= max(_paired_share(ours), _paired_share(theirs)) < 0.1
        elif len(ours) >= _ENOUGH and np.count_nonzero(shared) < 0.05 * len(ours):
            sparse.append(lane)
    doubts = []
    for shift, moved in shifted.items():
        rest = [lane for lane in lanes if lane not in moved]
        doubts += _check_shift(*((moved, rest) if shift > 0 else (rest, moved)), one_strand)
    if bottom:
        doubts.append(
            f"Only the bottom strand has reads in {_some(bottom)}, as with amplicons, while other samples have both. "
            "--merge-strands would test each CpG as one site."
        )
    if sparse:
        doubts.append(
            f"Under 5% of the sites of {_some(sparse)} are in sample {reference.sample}. "
            "Check that the files have the same reference assembly and context."
        )
    return doubts


def _paired_share(keys: NDArray[np.int64]) -> float:
    return np.count_nonzero(np.diff(keys) == 1) / len(keys)


def _check_shift(early: Sequence[Lane], late: Sequence[Lane], one_strand: bool) -> list[str]:
    """Sites one base apart are an error of coordinates or, if each file has one strand, the two strands of CpGs."""
    fact = f"The sites of {_some(early)} lie one base before those of {_some(late)}."
    if {lane.sample for lane in early} & {lane.sample for lane in late}:
        fact = f"The sites of sample {early[0]} lie one base before those of sample {late[0]}."
    mend = "give that file's format with --format or in a format column of the sheet, or correct its positions"
    if not one_strand or any(lane.choice.format.merged for lane in late):
        raise InputError(
            f"{fact} One file is probably 0-based and read as 1-based, or the reverse: {mend}. "
            "Or else the files hold different contexts."
        )
    if all(lane.choice.needs_pairing for lane in late):
        return [f"{fact} They were merged as the two strands of the same CpGs. --genome FASTA would check that."]
    raise InputError(
        f"{fact} If the latter have reads of the bottom strand alone, as amplicons may, give --merge-strands. If one "
        f"file is 0-based and read as 1-based, or the reverse, {mend}. --genome FASTA shows which it is."
    )


def _some(lanes: Sequence[Lane]) -> str:
    names = list(dict.fromkeys(lane.sample for lane in lanes))
    return f"sample {lanes[0]}" if len(names) == 1 else f"samples {listed(names)}"


def _refuse_other_reference(lane: Lane, reference: Lane, names: Sequence[str]) -> None:
    """Two references can share a spike-in or an organelle, so a few rows on common chromosomes prove nothing."""
    common = np.isin(unpack_keys(lane.rows.fences)[0], reference.chromosomes)
    few = len(common) >= 20 and common.mean() < 0.05
    if few or not np.isin(lane.chromosomes, reference.chromosomes).any():
        its, theirs = (listed([names[number] for number in s.chromosomes], 3) for s in (lane, reference))
        raise InputError(
            f"Sample {lane} is on {its}, but sample {reference} is on {theirs}. "
            "Give files from one reference, with the same chromosome names."
        )


def _within(keys: NDArray[np.int64], others: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which keys are among the sorted `others`, of which there is at least one."""
    return others.take(others.searchsorted(keys), mode="clip") == keys


def _pairs(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """The first of every two neighbouring sites that have no third neighbour: the Cs of CpGs read on both strands."""
    touching = np.concatenate([[False], np.diff(keys) == 1, [False, False]])
    return keys[touching[1:-1] & ~touching[:-2] & ~touching[2:]]


def _against_pairs(lane: Lane, keys: NDArray[np.int64], pairs: NDArray[np.int64]) -> int | str | None:
    """How a lane's `keys` lie on another sample's pairs: on one site of each, a move of one base away, or None if well.

    However shallow it is, a sample with both strands has the two sites of a pair about equally often. Merged strands
    and the top strand are on the first alone, and the bottom strand on the second. A shifted file spills over.
    """
    before, first, second, after = (np.count_nonzero(_within(pairs + side, keys)) for side in (-1, 0, 1, 2))
    if max(first, second) < 16 or min(first, second) > 0.02 * max(first, second):
        return None
    if second > first:
        return -1 if 2 * after > second or lane.choice.format.merged else _SECOND
    return 1 if 2 * before > first else _FIRST


def _shift(ours: NDArray[np.int64], theirs: NDArray[np.int64], shared: NDArray[np.bool_]) -> int:
    """The move of one base after which clearly more of our sites are theirs, or 0."""
    for shift in (1, -1) if 1.2 * np.count_nonzero(shared) < len(ours) else ():
        moved = _within(ours + shift, theirs)
        gained, lost = np.count_nonzero(moved & ~shared), np.count_nonzero(shared & ~moved)
        beyond_chance = gained - lost > 4 * math.sqrt(gained + lost) or (gained >= 3 and moved.all())
        if beyond_chance and np.count_nonzero(moved) > 1.2 * np.count_nonzero(shared):
            return shift
    return 0


def _refuse_copy(lane: Lane, rows: SampleRows, seen: dict[tuple[int, int], Lane]) -> None:
    """Real samples never agree at hundreds of sites with varied counts. Made-up ones with a few values may."""
    counts = rows.total.astype(np.uint64) << 32 | rows.methylated
    twin = seen.setdefault((len(lane.rows), hash((rows.keys.tobytes(), counts.tobytes()))), lane)
    if twin is not lane and len(counts) >= _ENOUGH and len(set(counts.tolist())) >= 10:
        raise InputError(
            f"Samples {twin} and {lane} have the same sites and counts, so one file is a copy of the other. "
            "Give each sample its own file."
        )
