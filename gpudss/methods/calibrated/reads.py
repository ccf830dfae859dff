"""Counts to each sample's weighted reads in units of any kind: sites, windows, tiles and regions.

Samples are compared like with like. A sample's level in a unit is the pooled level plus its own excess over the pooled
levels of the sites that it covers, so which sites those are does not move it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, as_float, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Counting, Stack, Table, deferred
from gpudss.backend.scans import running_sums
from gpudss.checks.excerpt import lift_to_worst
from gpudss.data.sites import pack_keys
from gpudss.design.model import Hypothesis
from gpudss.kernels import reads as kernels
from gpudss.runtime.chunk import Chunk

Floats = NDArray[np.float64]
TERMS = "terms"  # the name of a chunk's stacked terms
_POOLED = 5  # the terms that have one row
_UNIT = 2.0**-30  # sums are exact multiples of this, so they do not depend on where a chunk starts


class Terms(NamedTuple):
    """What adds up over sites. None of it depends on which of the compared samples has which label."""

    excess: Array  # (samples, units): weighted methylated reads, beyond those of the sites' pooled levels
    m: Array  # (samples, units): weighted reads
    y: Array  # all samples' weighted methylated reads; like the rest, (units,)
    load: Array  # weight squared times reads, which gives the variance of read sampling
    sites: Array  # those that count
    squares: Array  # of the samples' levels about their sites' pooled ones
    df: Array  # of those squares

    def steadied(self, keys: Array) -> "Terms":
        """Of sites, with erratic ones counting for less. It is for sums over windows and the regions found by them."""
        around = Counting(keys.shape[0]), Table(keys), Table(self.excess), Table(self.m)
        excess, m, y, load, squares = fused(kernels.steadied)(self, *around)
        return self._replace(excess=excess, m=m, y=y, load=load, squares=squares)

    def running(self) -> "Sums":
        return Sums([running_sums(values, unit=_UNIT) for values in self])

    def stacked(self) -> Floats:
        """As one (rows, units) array on the host."""
        return np.vstack([to_host(values) for values in fused(kernels.as_they_are)(self)])

    @staticmethod
    def unstacked(rows: Array) -> "Terms":
        samples = (rows.shape[0] - _POOLED) // 2
        pooled = (rows[2 * samples + k, :] for k in range(_POOLED))
        return Terms(rows[:samples, :], rows[samples : 2 * samples, :], *pooled)

    @staticmethod
    def rows(samples: int) -> int:
        return 2 * samples + _POOLED

    def take(self, at: slice) -> "Terms":
        return Terms(*(values[..., at] for values in self))


class Sums(NamedTuple):
    running: Sequence[Any]

    def over(self, first: Array, stop: Array) -> Terms:
        """The terms of some ranges, as operands for a kernel."""
        return Terms(*(each.over(first, stop) for each in self.running))


class Features(NamedTuple):
    """The logarithms of what a unit's variance is predicted from."""

    level: Array  # the pooled level's distance from 0 or 1
    sites: Array
    depth: Array  # weighted reads a site
    scatter: Array  # of the samples' levels from site to site
    length: Array  # in bp

    def only(self, *names: str) -> "Features":
        """On the host, with the others at 0."""
        return Features(*(values * (name in names) for name, values in zip(self._fields, self, strict=True)))


class Reads(NamedTuple):
    """All that the model and its prior need of the counts."""

    y: Array  # weighted methylated reads; like `m`, (samples, units)
    m: Array
    load: Array
    alone: Array  # 1 / sites for a unit that is not smoothed, and 0 for a window
    features: Features
    sex_linked: Array = None  # None where no unit is

    def take(self, index: NDArray[np.int64]) -> "Reads":
        """Some units of reads on the host."""

        def taken(values: Any) -> Any:
            return values[..., index] if np.ndim(values) else values

        y, m, load, alone = map(taken, self[:4])
        return Reads(y, m, load, alone, Features(*map(taken, self.features)), taken(self.sex_linked))


@dataclass(frozen=True)
class Weigher:
    """A site counts only where samples of two `sides` have reads, since it otherwise says nothing of a difference."""

    sides: Floats  # (samples, 1): a number from 1 for each compared group, and 0 for a sample outside them
    failure: Floats | None = None  # each sample's rate of failed conversion
    left_out: Sequence[int] = ()  # chromosomes, like the next
    sex_linked: Sequence[int] = ()

    def terms(self, chunk: Chunk) -> tuple[Terms, Array]:
        """Of every unit, halo included, and whether it has reads. A chunk of tiles or regions holds its terms."""
        if TERMS in chunk.arrays:
            stored = Terms.unstacked(as_float(chunk[TERMS]))
            return stored, namespace(stored.y).any(chunk["n"] > 0, axis=0) if "n" in chunk.arrays else None
        left_out = deferred(kernels.on_chromosomes)(chunk.keys, _bounds(self.left_out)) if len(self.left_out) else None
        lift = None if self.failure is None else lift_to_worst(self.failure)
        *terms, has_reads = fused(kernels.site_terms)(chunk["x"], chunk["n"], self.sides, lift, left_out)
        return Terms(*terms), has_reads

    def reads(self, terms: Terms, keys: Array, *, smoothed: bool, length: Any = 0.0) -> Reads:
        """`keys` tell the units' chromosomes."""
        y, m, load, alone, *features = fused(kernels.unit_reads)(terms, length)
        return Reads(y, m, load, 0.0 if smoothed else alone, Features(*features), self._on_sex_chromosomes(keys))

    def window_reads(self, sums: Sums, keys: Array, first: Array, stop: Array, own: slice = slice(None)) -> Reads:
        """Of one window for each of the units `own`."""
        length = deferred(kernels.extent)(Table(keys), first, stop)
        return self.reads(sums.over(first, stop), keys[own], smoothed=True, length=length)

    def plain_reads(self, terms: Terms, keys: Array) -> Reads:
        """Without features, and with no array of their own: for a prior that is the same at every unit."""
        y = deferred(kernels.methylated)(terms.excess, terms.m, terms.y)
        return Reads(y, terms.m, terms.load, 0.0, Features(0.0, 0.0, 0.0, 0.0, 0.0), self._on_sex_chromosomes(keys))

    def _on_sex_chromosomes(self, keys: Array) -> Array:
        if not len(self.sex_linked):
            return None
        linked = fused(kernels.on_chromosomes)(keys, _bounds(self.sex_linked))
        return linked if to_host(namespace(keys).any(linked)) else None

    def converted(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        """A test's levels and differences as they would be had no conversion failed."""
        found, worst = dict(columns), 0.0 if self.failure is None else float(self.failure.max())
        for name in found if worst else ():
            if name.startswith(("mu", "diff")):
                offset, least = (worst, 0.0) if name.startswith("mu") else (0.0, -1.0)
                found[name] = fused(kernels.before_failure)(found[name], offset, worst, least)
        return found


def _bounds(chromosomes: Iterable[int]) -> Table:
    numbers = np.sort(np.array(list(chromosomes)))
    return Table(pack_keys(np.stack([numbers, numbers + 1], axis=1).ravel(), 0).astype(np.float64))


def sides(samples: int, groups: Sequence[Sequence[int]] = ()) -> Floats:
    """Without groups, each sample is a side of its own."""
    numbers = np.zeros((samples, 1))
    for number, rows in enumerate(groups or [[row] for row in range(samples)], 1):
        numbers[list(rows)] = number
    return numbers


def support_groups(hypothesis: Hypothesis, samples: int) -> dict[str, tuple[int, ...]]:
    """The sets of samples whose reads are reported, by the ending of their columns' names."""
    if not hypothesis.groups:
        return {"": tuple(range(samples))}
    endings = ("1", "2") if hypothesis.contrast.shape[1] == 1 else (f".{label}" for label in hypothesis.labels)
    return dict(zip(endings, hypothesis.groups, strict=True))


def support(n: Array, groups: Mapping[str, Sequence[int]]) -> dict[str, Array]:
    """Each group's reads at the unit itself, and its samples that have any."""
    samples = n.shape[0]
    members = np.array([np.isin(np.arange(samples), rows) for rows in groups.values()], np.float64)[:, :, None]
    largest = max(map(len, groups.values()))
    wide, narrow = (_unsigned(largest * most) for most in (int(namespace(n).iinfo(n.dtype).max), 1))
    sums = fused(kernels.support, wide=wide, narrow=narrow)(n, Stack(members))
    return dict(zip((name + ending for name in ("reads", "covered") for ending in groups), sums, strict=True))


def _unsigned(most: int) -> str:
    return np.min_scalar_type(most).name if most < 2**32 else "int64"
