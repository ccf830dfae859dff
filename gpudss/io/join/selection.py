"""Which rows and sites are kept."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import pack_keys, unpack_keys
from gpudss.errors import InputError, listed
from gpudss.io.bed import Intervals, read_bed
from gpudss.io.join.chromosomes import Chromosomes, common_name
from gpudss.io.vcf import read_mask
from gpudss.options.execution import Resources
from gpudss.runtime.budget import Budget

logger = logging.getLogger(__name__)

# The reasons for leaving something out. A row is one sample's counts at a site.
OTHER_MODIFICATION = "rows of another modification"
OTHER_CONTEXT = "rows of another context"
OTHER_HAPLOTYPE = "rows of another haplotype"
MISCALLED = "rows where most reads have another base"
NOT_IN_GENOME = "rows on chromosomes that the genome lacks"
NO_CYTOSINE = "rows where the genome has no cytosine"
OTHER_MOTIF = "rows repeated under a second motif"
NO_READS = "rows without reads"
OTHER_CHROMOSOME = "rows on other chromosomes"
NOT_INCLUDED = "rows outside the included regions"
EXCLUDED = "rows in the excluded regions"
SHALLOW = "rows below the minimum depth"
DEEP = "rows above the maximum depth"
FEW_SAMPLES = "sites with reads in too few samples"
BY_PLACE = (OTHER_CHROMOSOME, NOT_INCLUDED, EXCLUDED)


def sift(kept: NDArray[np.bool_], unwanted: Iterable[tuple[str, NDArray[np.bool_]]]) -> Counter[str]:
    """Clear the unwanted from `kept`, and count each under the first reason that applies to it."""
    left_out: Counter[str] = Counter()
    for reason, out in unwanted:
        if lost := int(np.count_nonzero(out & kept)):
            left_out[reason] = lost
            kept &= ~out
    return left_out


def report(left_out: Counter[str], sites: int, doubts: Iterable[str], hint: str = "") -> None:
    """Log what was left out, and what the user should check."""
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    if not sites:
        logger.warning(f"No site passed. Left out {reasons or 'nothing'}. {hint}".rstrip())
    elif reasons:
        logger.info(f"Left out {reasons}.")
    for doubt in doubts:
        logger.warning(doubt)


@dataclass(eq=False)
class SiteBlock:
    """Rising site keys with (samples, sites) counts."""

    keys: NDArray[np.int64]
    methylated: NDArray[Any]
    total: NDArray[Any]

    def where(self, kept: NDArray[np.bool_]) -> "SiteBlock":
        return SiteBlock(self.keys[kept], self.methylated.compress(kept, axis=1), self.total.compress(kept, axis=1))


class _Regions:
    """Regions as ranges of keys, which are made in the arrays of `bed`."""

    def __init__(self, bed: Intervals, chromosomes: Chromosomes) -> None:
        self.path, self.chromosomes = bed.path, bed.chromosomes
        # Starts and ends are sorted apart. A key is in a region if fewer have ended before it than have begun.
        self._starts, self._ends = bed.starts, bed.ends
        for keys in (self._starts, self._ends):
            keys += pack_keys(chromosomes.numbers(bed.chromosomes), 0)[bed.numbers]
            keys.sort()
        self.nbytes = 2 * bed.starts.nbytes

    def hold(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self._ends.searchsorted(keys) < self._starts.searchsorted(keys, side="right")


class Places:
    """The chromosomes and regions to keep, for keys numbered by `chromosomes`."""

    def __init__(
        self,
        chromosomes: Chromosomes,
        names: Sequence[str] | None,
        include: str | PathLike[str] | None,
        exclude: str | PathLike[str] | None,
        resources: Resources,
    ) -> None:
        self._names, self.budget = names, Budget(resources)  # what the regions leave
        self._numbers = None if names is None else chromosomes.numbers(names)
        both: list[_Regions | None] = []
        for read, path in ((read_bed, include), (read_mask, exclude)):
            both.append(None if path is None else _Regions(read(path, budget=self.budget), chromosomes))
            self.budget = Budget(resources, held=sum(regions.nbytes for regions in both if regions))
        self._include, self._exclude = both

    def __bool__(self) -> bool:
        return self._names is not None or self._include is not None or self._exclude is not None

    def unwanted(self, keys: NDArray[np.int64]) -> Iterable[tuple[str, NDArray[np.bool_]]]:
        """Each reason for leaving keys out, with the keys that it applies to."""
        if self._numbers is not None:
            yield OTHER_CHROMOSOME, ~np.isin(unpack_keys(keys)[0], self._numbers)
        if self._include is not None:
            yield NOT_INCLUDED, ~self._include.hold(keys)
        if self._exclude is not None:
            yield EXCLUDED, self._exclude.hold(keys)

    def check_names(self, present: list[str]) -> list[str]:
        """Refuse chromosome names that cannot be meant for counts on `present`. Returns notes on lesser doubts."""
        asked = [("--chromosomes", self._names or (), True)]
        for regions in (self._include, self._exclude):
            if regions is not None:
                asked.append((regions.path, regions.chromosomes, regions is self._include))
        notes, known = [], set(present)
        for source, names, needed in asked:
            if not (absent := [name for name in dict.fromkeys(names) if name not in known]) or not present:
                continue
            spelling = {common_name(name): name for name in present}
            if renamed := [name for name in absent if spelling.get(common_name(name), name) not in names]:
                theirs = spelling[common_name(renamed[0])]
                raise InputError(
                    f"{source} has {renamed[0]!r} where the counts have {theirs!r}. Use the counts' names."
                )
            none = known.isdisjoint(names)
            problem = f"{source} names {listed(absent)}, but the counts are on {listed(present)}."
            if none and needed:
                raise InputError(f"{problem} Use the counts' names.")
            if none or names is self._names:
                notes.append(problem)
        return notes


@dataclass(frozen=True)
class Depths:
    """Limits on one sample's reads at a site, and on the samples that have reads there."""

    least: int | None = None
    most: int | None = None
    samples: int | None = None

    def check(self, sample_count: int) -> None:
        for option, value in (("--min-depth", self.least), ("--max-depth", self.most), ("--min-samples", self.samples)):
            if value is not None and value < 0:
                raise InputError(f"{option} is {value}. Give 0 or more.")
        if self.most is not None and self.most < (self.least or 1):
            raise InputError(f"--max-depth {self.most} is below the minimum depth, {self.least or 1}. Raise it.")
        if (self.samples or 0) > sample_count:
            raise InputError(f"--min-samples is {self.samples}, but there are {sample_count} samples. Lower it.")

    def __bool__(self) -> bool:
        return bool(self.least or self.most or self.samples)

    def apply(self, block: SiteBlock) -> tuple[SiteBlock, Counter[str]]:
        """The block without the rows and sites that fail, and how many did. Sites left with no reads go too."""
        left_out: Counter[str] = Counter()
        if not self:
            return block, left_out
        kept = block.total > 0
        for reason, limit, passes in ((SHALLOW, self.least, np.greater_equal), (DEEP, self.most, np.less_equal)):
            if limit:
                before = np.count_nonzero(kept)
                kept &= passes(block.total, limit)
                left_out[reason] = int(before - np.count_nonzero(kept))
        covering = kept.sum(axis=0)
        enough = covering >= (self.samples or 1)
        if self.samples:
            left_out[FEW_SAMPLES] = int(np.count_nonzero(covering) - np.count_nonzero(enough))
        return SiteBlock(block.keys, block.methylated * kept, block.total * kept).where(enough), left_out
