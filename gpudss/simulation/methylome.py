"""Draws a simulated genome and its samples' reads, one stretch of sites at a time.

Every stretch, and every sample within it, has its own random stream, so any of them can be drawn alone.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, owens_t

from gpudss.data.sites import MAX_POSITION
from gpudss.errors import InputError
from gpudss.simulation.scenario import Scenario

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

STRETCH = 1 << 15
_REGION_SITES = (5, 50)
# Interpolating between knots this far apart correlates as much, in total, as independent blocks of 400 bp do.
_KNOT_SPACING = 400 * (np.pi / 4) ** 2
_LAYOUT, _REGIONS, _SITES, _PAIR, _BATCH, _AGE, _SAMPLE = range(7)
_PROBIT_STEP, _PROBIT_STEPS, _ROOT_STEPS = 0.05, 100, 512


class _Segment(NamedTuple):
    """A kind of genomic neighbourhood."""

    chance: float
    sites: float  # the mean number
    spacing: float  # the mean bp between them
    level: tuple[float, float]  # the beta distribution of its methylation


# For each mode: the mean bp between segments, and their kinds.
_GENOMES = {
    "wgbs": (100, [_Segment(0.9, 25, 108, (8, 2.5)), _Segment(0.05, 25, 50, (2, 2)), _Segment(0.05, 65, 11, (1, 12))]),
    "rrbs": (15_000, [_Segment(0.7, 7, 25, (6, 2)), _Segment(0.1, 12, 18, (2, 2)), _Segment(0.2, 40, 10, (1, 12))]),
    "chh": (4, [_Segment(0.9, 200, 4, (2, 200)), _Segment(0.1, 100, 4, (2, 20))]),
}  # fmt: skip


class TrueRegions(NamedTuple):
    """True regions, as half-open ranges of a stretch's sites."""

    first: Integers
    stop: Integers
    effect: Floats


@dataclass(eq=False)
class Stretch:
    """Up to STRETCH consecutive sites. `after` is the position of the site before them."""

    scenario: Scenario
    number: int
    after: int

    def __post_init__(self) -> None:
        total = self.scenario.sites
        self.start, self.stop = self.number * STRETCH, min((self.number + 1) * STRETCH, total)
        self.size = self.stop - self.start
        chromosome = np.arange(self.start - 1, self.stop) * self.scenario.chromosome_count // total
        self.chromosome, self.opens = chromosome[1:], np.diff(chromosome) > 0
        gaps, self.segment_level = self._layout()
        walked = self.after + np.cumsum(gaps)
        self.pos = walked - np.maximum.accumulate(np.where(self.opens, walked - gaps, 0))
        if self.pos.max() > MAX_POSITION:
            raise InputError(f"{total:,} sites run past position {MAX_POSITION:,}. Give more chromosomes.")

    def random(self, *stream: int) -> np.random.Generator:
        return self.scenario.random(self.number, *stream)

    def _layout(self) -> tuple[Integers, Floats]:
        """Each site's distance from the one before, and its neighbourhood's methylation."""
        random, (apart, kinds) = self.random(_LAYOUT), _GENOMES[self.scenario.mode]
        chance, sites, spacing, level = (np.array(column) for column in zip(*kinds, strict=True))
        kind = random.choice(len(kinds), self.size // 5 + 1, p=chance)
        opens = np.cumsum(random.geometric(1 / sites[kind]))
        opens = opens[opens < self.size]
        kind, lengths = kind[: len(opens) + 1], np.diff(opens, prepend=0, append=self.size)
        mean_gap = np.repeat(spacing[kind] * random.gamma(8, 1 / 8, len(kind)), lengths)
        mean_gap[opens] = apart
        least = 1 if self.scenario.mode == "chh" else 2
        gaps = least + (mean_gap * random.standard_exponential(self.size)).astype(np.int64)
        return gaps, np.repeat(np.clip(random.beta(*level[kind].T), 0.002, 0.995), lengths)

    @cached_property
    def regions(self) -> TrueRegions:
        random, (least, most) = self.random(_REGIONS), _REGION_SITES
        wanted = round(self.scenario.region_share * self.size)
        ends = np.cumsum(random.integers(least, most + 1, wanted // least + 1))
        ends = np.unique(np.minimum(ends, wanted))
        lengths = np.diff(ends, prepend=0)
        lengths = lengths[lengths >= (1 if wanted == self.size else least)]
        stop = np.cumsum(lengths) + np.sort(random.integers(0, self.size - lengths.sum() + 1, len(lengths)))
        effect = random.uniform(*self.scenario.effect, len(lengths)) * random.choice([-1, 1], len(lengths))
        # A region that meets the end of a chromosome becomes two.
        edges = np.unique(np.concatenate([stop - lengths, stop, np.flatnonzero(self.opens)]))
        owner = np.searchsorted(stop, edges[:-1], side="right")
        inside = np.append(stop - lengths, self.size)[owner] <= edges[:-1]
        return TrueRegions(edges[:-1][inside], edges[1:][inside], effect[owner[inside]])

    @cached_property
    def changed(self) -> Integers:
        """The sites in true regions."""
        lengths = self.regions.stop - self.regions.first
        return np.arange(lengths.sum()) + np.repeat(self.regions.stop - np.cumsum(lengths), lengths)


class Methylome:
    """What a stretch's samples have in common, from which each one's reads are drawn."""

    def __init__(self, stretch: Stretch) -> None:
        self.stretch, self._scenario = stretch, stretch.scenario
        random, size, regions = stretch.random(_SITES), stretch.size, stretch.regions
        self._probit = ndtri(stretch.segment_level) + 0.2 * random.standard_normal(size)
        self._dispersion = random.lognormal(*self._scenario.dispersion, size)
        self._coverage = random.gamma(6, 1 / 6, size)
        # One sample is sure to cover each site, so that the files hold the same sites as the counts.
        self._covered_by = random.integers(0, len(self._scenario.samples), size)

        knot, offset = np.divmod(stretch.pos / _KNOT_SPACING, 1)
        self._knot = np.cumsum(np.where(stretch.opens, 2, np.clip(np.diff(knot, prepend=0), 0, 2)), dtype=np.int64)
        self._weights = np.cos(offset * np.pi / 2), np.sin(offset * np.pi / 2)

        # A region keeps its own level on one side and moves, on the other, in the direction that has room.
        lengths = regions.stop - regions.first
        self._effect, level = np.repeat(regions.effect, lengths), ndtr(self._probit[stretch.changed])
        high = np.repeat(np.add.reduceat(level, np.cumsum(lengths) - lengths) > lengths / 2, lengths)
        shift = np.abs(self._effect)
        self._unexposed = np.clip(level - shift * high, 0.002, 0.995 - shift) + shift * (self._effect < 0)

    def _smooth_noise(self, random: np.random.Generator) -> Floats:
        """Standard normal values that nearby sites share."""
        knots = random.standard_normal(self._knot[-1] + 2)
        return self._weights[0] * knots[self._knot] + self._weights[1] * knots[1:][self._knot]

    def _nuisance(self, *stream: int) -> Floats:
        """One pair's, batch's or age's standard normal effects, half of their variance shared by nearby sites."""
        random = self.stretch.random(*stream)
        return (self._smooth_noise(random) + random.standard_normal(self.stretch.size)) * np.sqrt(0.5)

    def reads(self, row: int) -> tuple[Integers, Integers, Integers]:
        """The sites that a sample covers, with its methylated and total reads there."""
        scenario, sample, random = self._scenario, self._scenario.samples[row], self.stretch.random(_SAMPLE, row)
        sure = self._covered_by == row
        at = np.flatnonzero(sure | (random.random(self.stretch.size) >= scenario.missing))
        total = np.maximum(random.poisson(sample.depth * self._coverage[at]), sure[at])
        at, total = at[total > 0], total[total > 0]

        probit = self._probit.copy()
        probit[self.stretch.changed] = ndtri(self._unexposed + sample.exposure * self._effect)
        for size, stream in (
            (scenario.pair_effect * scenario.paired, (_PAIR, sample.pair)),
            (scenario.batch_effect * (scenario.batches > 1), (_BATCH, sample.batch)),
            (scenario.age_effect * (sample.maturity - 0.5), (_AGE,)),
        ):
            if size:
                probit += size * self._nuisance(*stream)
        probit = probit[at]

        scale = 1 if scenario.group_variance is None else scenario.group_variance[sample.group]
        dispersion = np.clip(scale * self._dispersion[at], 1e-9, 0.95)
        shared = scenario.shared * dispersion
        if scenario.shared:
            probit = _disperse(probit, shared, self._smooth_noise(random)[at])
        level = np.clip(ndtr(probit), 1e-9, 1 - 1e-9)
        if scenario.shared < 1:
            concentration = (1 - dispersion) / (dispersion - shared)
            level = random.beta(level * concentration, (1 - level) * concentration)
        return at, random.binomial(total, level), total


def _disperse(probit: Floats, dispersion: Floats, noise: Floats) -> Floats:
    """Probits of levels that keep the mean m = ndtr(probit) and have variance dispersion m (1 - m)."""
    row = np.minimum(np.abs(probit) / _PROBIT_STEP, _PROBIT_STEPS - 1).astype(np.intp)
    spread = _probit_spreads().take(row * _ROOT_STEPS + (np.sqrt(dispersion) * _ROOT_STEPS).astype(np.intp))
    return probit * np.sqrt(1 + spread**2) + spread * noise


@cache
def _probit_spreads() -> Floats:
    """The standard deviation on the probit scale that gives a dispersion, by |probit| and by the dispersion's root."""
    probits = (np.arange(_PROBIT_STEPS)[:, None] + 0.5) * _PROBIT_STEP
    spreads = np.geomspace(1e-3, 1e3, 200)
    dispersions = 1 - 2 * owens_t(probits, 1 / np.sqrt(1 + 2 * spreads**2)) / (ndtr(probits) * ndtr(-probits))
    roots = (np.arange(_ROOT_STEPS) + 0.5) / _ROOT_STEPS
    return np.array([np.interp(roots, np.sqrt(np.maximum(row, 0)), spreads) for row in dispersions])
