"""The simulated experiments, and how each is analysed."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import gpudss
from gpudss.simulation.experiment import Simulation

METHODS = "calibrated", "dss"
SPANS = 500, 0
ONE_CORE: dict[str, Any] = {"threads": 1, "device": "cpu"}


@dataclass(frozen=True)
class Setting:
    """Arguments of `gpudss.simulate`, and the term that is tested. With no design it is group A against group B."""

    name: str
    scenario: Mapping[str, Any] = field(default_factory=dict)
    design: str | None = None
    term: str = "group"

    @property
    def replicated(self) -> bool:
        return max(self.scenario.get("groups", (3, 3))) > 1

    @property
    def has_error_target(self) -> bool:
        """Two samples cannot show variation that neighbouring sites share."""
        return self.replicated or self.scenario.get("shared") == 0

    def simulate(self, sites: int, *, draw: int = 0, **changes: Any) -> Simulation:
        """Each setting, size and draw has a seed of its own."""
        seed = zlib.crc32(f"{self.name} {sites} {draw}".encode())
        return gpudss.simulate(sites=sites, seed=seed, **{**self.scenario, **changes})

    def null(self, sites: int, *, draw: int = 0) -> gpudss.Counts:
        return self.simulate(sites, draw=draw, region_share=0).counts

    def test(
        self, counts: gpudss.Counts, method: str = "calibrated", *, relabel: bool = True, **options: Any
    ) -> gpudss.Result:
        asked: dict[str, Any] = {} if relabel or method == "dss" else {"permutations": 0}
        options |= ONE_CORE | {"method": method}
        if self.design:
            return gpudss.dml_fit(counts, self.design, **options).test(term=self.term, **asked)
        equal = method == "dss" and 1 in self.scenario.get("groups", ()) and not options.get("span")
        return gpudss.dml_test(counts, compare=("group", "A", "B"), equal_disp=equal, **options, **asked)


SETTINGS = {
    setting.name: setting
    for setting in [
        Setting("1 v 1, 30x, independent", {"groups": (1, 1), "depth": 30, "shared": 0}),
        Setting("1 v 1, 30x", {"groups": (1, 1), "depth": 30}),
        Setting("1 v 2", {"groups": (1, 2)}),
        Setting("2 v 2, 5x", {"groups": (2, 2), "depth": 5}),
        Setting("2 v 2, 30x", {"groups": (2, 2), "depth": 30}),
        Setting("3 v 3"),
        Setting("10 v 10, 10x", {"groups": (10, 10), "depth": 10}),
        Setting("2 v 5, dispersions 3:1", {"groups": (2, 5), "group_variance": (3, 1)}),
        Setting("2 v 5, dispersions 1:3", {"groups": (2, 5), "group_variance": (1, 3)}),
        Setting("4 pairs", {"groups": (4, 4), "paired": True}, "~ pair + group"),
        Setting("4 v 4, batch and age", {"groups": (4, 4), "batches": 2, "age_effect": 0.3}, "~ batch + age + group"),
        Setting("age of 8 samples", {"groups": (8,), "follow": "age"}, "~ age", "age"),
        Setting("3 groups of 3", {"groups": (3, 3, 3)}, "~ group"),
        Setting("3 v 3, RRBS", {"mode": "rrbs"}),
        Setting("3 v 3, 10x, CHH", {"mode": "chh", "depth": 10}),
    ]
}


def thinned(counts: gpudss.Counts, kept: float) -> gpudss.Counts:
    """The counts with each read of group B kept by chance `kept`."""
    random, where, groups = np.random.default_rng(0), counts.positions(), counts.covariates["group"].values
    chance = np.where(np.array(groups) == "B", kept, 1.0)
    x, rest = (random.binomial(reads, chance) for reads in (counts.methylated, counts.total - counts.methylated))
    covariates = {"sample": counts.samples, "group": groups}
    return gpudss.Counts(where["chr"], where["pos"], x, x + rest, samples=counts.samples, covariates=covariates)
