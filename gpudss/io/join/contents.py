"""Whether the samples count one thing: one context, one modification, and something at all."""

from collections.abc import Sequence

import numpy as np

from gpudss.data.counts import Counts
from gpudss.errors import InputError, listed
from gpudss.io.formats.labels import BISULFITE
from gpudss.io.join.lane import Lane, holdings
from gpudss.io.join.selection import BY_PLACE

_PROBES, _PROBE_SITES, _PROBE_CELLS = 16, 4096, 1 << 18
_SIDE, _CROWDED = 3, 60  # sites on each side of one, and the most bases that they span where contexts are mixed


def check_contents(lanes: Sequence[Lane]) -> list[str]:
    """Refuse samples that count different things, or nothing. Returns lesser doubts."""
    filled = [lane for lane in lanes if len(lane.rows)]
    _refuse_empty(lanes, {lane.sample for lane in filled})
    contexts = {lane.choice.context: lane for lane in filled if lane.choice.context not in (None, "all")}
    mods = {lane.choice.mod: lane for lane in filled if lane.choice.mod}
    doubts = []
    for kinds, remedy in ((contexts, "Give files of one context."), (mods, "Choose one with --mod.")):
        if len(kinds) > 1:
            (first, one), (second, other), *_ = kinds.items()
            problem = f"Sample {one} counts {first} and sample {other} counts {second}."
            if not kinds.keys() <= {"5mC", "modC", BISULFITE}:
                raise InputError(f"{problem} {remedy}")
            doubts.append(f"{problem} Where there is 5hmC, these differ.")
    return doubts + _check_sums(filled) + _check_against_bisulfite(filled)


def _refuse_empty(lanes: Sequence[Lane], filled: set[str]) -> None:
    empty = [lane for lane in lanes if lane.sample not in filled and not any(lane.left_out[why] for why in BY_PLACE)]
    if not empty or len({lane.sample for lane in lanes}) == 1:
        return
    if not filled and (held := holdings(empty)):
        raise InputError(f"No file has a row of {_asked(empty[0])}. {held}")
    if filled:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in empty[0].left_out.items())
        held = holdings(empty[:1]) or "Check the file."
        raise InputError(f"Sample {empty[0]} has no sites: it has only {reasons}. {held} Or leave the sample out.")


def _asked(lane: Lane) -> str:
    choice = lane.choice
    return " in ".join(name for name in (choice.mod, choice.context, choice.haplotype) if name and name != "all")


def _check_sums(lanes: Sequence[Lane]) -> list[str]:
    """A sum needs the rows of its first modification, which have the total, and should have the others'."""
    held: dict[str, set[str]] = {}
    for lane in lanes:
        held.setdefault(lane.sample, set()).update(lane.seen.get("mod", lane.choice.summands))
    lacking = []
    for lane in lanes:
        if absent := [name for name in lane.choice.summands if name not in held[lane.sample]]:
            if absent[0] == lane.choice.summands[0]:
                raise InputError(f"Sample {lane} has no rows of {absent[0]}. {holdings([lane])}")
            lacking.append(f"{absent[0]} in {lane.sample}")
    return [f"There are no rows of {listed(lacking)}, so they add nothing to the sum."] if lacking else []


def _check_against_bisulfite(lanes: Sequence[Lane]) -> list[str]:
    converted = next((lane for lane in lanes if not lane.choice.format.long_reads), None)
    direct = next((lane for lane in lanes if lane.choice.has_5hmc), None)
    if not converted or not direct:
        return []
    fact = f"Sample {converted} is taken as bisulfite data, which count 5hmC as methylated"
    if direct.choice.mod == BISULFITE:
        default = f"{fact}, so {BISULFITE} is read for {direct.sample} and its like. --mod 5mC reads 5mC alone."
        return [] if direct.choice.selection.mod else [default]
    problem = f"{fact}, but {direct.choice.mod} alone is read for {direct.sample}."
    if not direct.choice.selection.mod:  # the former came through a pipe, so its format was not known in time
        raise InputError(f"{problem} Give --mod {BISULFITE}.")
    return [f"{problem} --mod {BISULFITE} compares like with like."]


def refuse_mixed_contexts(counts: Counts, lanes: Sequence[Lane]) -> None:
    """Stop where rows without a context are evidently every cytosine, with the CpGs among them."""
    unlabelled = [lane for lane in lanes if lane.choice.may_mix_contexts]
    if unlabelled and are_mixed(counts):
        fullest = max(unlabelled, key=lambda lane: len(lane.rows))
        raise InputError(
            f"Sample {fullest} seems to hold every cytosine, not CpGs alone: its methylated sites stand singly among "
            "close, unmethylated ones. Testing them together would hide differences, and the rows do not show their "
            "context. Give --genome FASTA, or make the files for one context (Bismark without --CX, modkit with "
            "--cpg). Only if they do hold one context, give --context all."
        )


def are_mixed(counts: Counts) -> bool:
    """Within one context, methylated sites come in stretches. Among all cytosines, a few CpGs stand out one by one.

    Some samples are judged alone, since a mutant would dilute them, and all together, since each may be shallow.
    """
    size, step = min(max(_PROBE_CELLS // len(counts.samples), 256), _PROBE_SITES), -(-len(counts.samples) // 8)
    tally = np.zeros((3, 1), np.int64)
    for start in range(0, len(counts) - 2 * _SIDE, max(len(counts) // _PROBES, size)):
        stop = min(start + size, len(counts))
        cells, keys = counts.cells.read(start, stop), counts.sites.keys(start, stop)
        methylated, total = (np.vstack([part[::step], part.sum(axis=0)]).astype(np.float32) for part in cells)
        high = (methylated > np.maximum(0.6 * total, 0.4 * total + np.sqrt(total)))[:, _SIDE:-_SIDE]  # surely over 0.4
        low = ((methylated <= 0.15 * total) & (total > 0)).view(np.uint8)
        low_around = sum(low[:, first : first + high.shape[1]] for first in range(2 * _SIDE + 1)) > _SIDE
        crowded = keys[2 * _SIDE :] - keys[: -2 * _SIDE] <= _CROWDED
        tally = tally + [marks.sum(axis=1) for marks in (total >= 5, high, high & low_around & crowded)]
    deep, highs, alone = tally
    # In real files of all cytosines, over 1% of the sites stand alone; in those of one context, far fewer.
    return bool(np.any((alone >= 20) & (alone >= 0.007 * deep) & (alone >= 0.15 * highs) & (highs <= 0.3 * deep)))
