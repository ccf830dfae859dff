"""The settings of a simulation, and the samples that they describe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from gpudss.data.covariates import Covariate
from gpudss.errors import InputError

MODES = ("wgbs", "rrbs", "chh")
_SITES_PER_CHROMOSOME = {"wgbs": 1_200_000, "rrbs": 120_000, "chh": 6_000_000}


class Sample(NamedTuple):
    name: str
    group: int
    pair: int
    batch: int
    age: int
    maturity: float  # age, from 0 for the youngest to 1 for the oldest
    depth: float
    exposure: float  # the share of a true region's effect that the sample carries


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The arguments of `simulate`, which describes them."""

    sites: int
    groups: Sequence[int]
    depth: float
    seed: int
    mode: str
    chromosomes: int | None
    missing: float
    region_share: float
    effect: tuple[float, float]
    follow: str
    dispersion: tuple[float, float]
    shared: float
    group_variance: Sequence[float] | None
    paired: bool
    pair_effect: float
    batches: int
    batch_effect: float
    age: bool
    age_effect: float

    def __post_init__(self) -> None:
        groups, variance = self.groups, self.group_variance
        rules = {
            "sites": (self.sites >= 1, "1 or more"),
            "groups": (0 < len(groups) <= 26 and min(groups) >= 1, "1 to 26 group sizes, each 1 or more"),
            "depth": (0 < self.depth <= 1e6, "a mean number of reads above 0, up to a million"),
            "seed": (self.seed >= 0, "0 or more"),
            "mode": (self.mode in MODES, f"one of {', '.join(MODES)}"),
            "chromosomes": (self.chromosomes is None or 1 <= self.chromosomes <= self.sites, "1 to as many as sites"),
            "missing": (0 <= self.missing < 1, "a share from 0 to under 1"),
            "region_share": (0 <= self.region_share <= 1, "a share from 0 to 1"),
            "effect": (0 < self.effect[0] <= self.effect[1] <= 0.95, "the least and the most, above 0 and up to 0.95"),
            "follow": (self.follow in ("group", "age"), "group or age"),
            "dispersion": (self.dispersion[1] >= 0, "the log's mean and a standard deviation of 0 or more"),
            "shared": (0 <= self.shared <= 1, "a share from 0 to 1"),
            "group_variance": (
                variance is None or (len(variance) == len(groups) and min(variance, default=0) > 0),
                "one positive number for each group",
            ),
            "paired": (not self.paired or len(set(groups)) == 1, "groups of one size to pair them"),
            "batches": (1 <= self.batches <= max(groups, default=1), "1 to as many as the largest group has samples"),
        }
        for name, (holds, remedy) in rules.items():
            if not holds:
                raise InputError(f"{name} is {getattr(self, name)!r}. Give {remedy}.")

    @property
    def chromosome_count(self) -> int:
        return self.chromosomes or min(self.sites, max(2, math.ceil(self.sites / _SITES_PER_CHROMOSOME[self.mode])))

    def random(self, *stream: int) -> np.random.Generator:
        """The generator of one numbered stream, the same whenever and on whichever thread it is asked for."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=stream))

    @cached_property
    def samples(self) -> list[Sample]:
        members = [(group, i) for group, size in enumerate(self.groups) for i in range(size)]
        random = self.random()
        depths = random.lognormal(0, 0.2, len(members))
        depths *= self.depth / depths.mean()
        ages = random.choice(np.arange(20, 81), len(members), replace=len(members) > 61)
        maturity = (ages - ages.min()) / max(np.ptp(ages), 1)
        steps = np.linspace(0, 1, len(self.groups))
        by_group = np.roll(steps, 1)  # A carries the whole effect, B none, and the others lie evenly between
        return [
            Sample(f"{ascii_uppercase[group]}{i + 1}", group, i, i % self.batches, int(ages[j]), maturity[j], depths[j],
                   maturity[j] if self.follow == "age" else by_group[group])
            for j, (group, i) in enumerate(members)
        ]  # fmt: skip

    @property
    def covariates(self) -> dict[str, Covariate]:
        columns = {
            "group": (True, [ascii_uppercase[sample.group] for sample in self.samples]),
            "pair": (self.paired, [f"p{sample.pair + 1}" for sample in self.samples]),
            "batch": (self.batches > 1, [f"b{sample.batch + 1}" for sample in self.samples]),
            "age": (self.age or self.age_effect or self.follow == "age", [str(sample.age) for sample in self.samples]),
        }
        return {name: Covariate(tuple(values)) for name, (wanted, values) in columns.items() if wanted}
