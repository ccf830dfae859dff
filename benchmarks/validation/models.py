"""Groupings, absorbed pairs, mixtures and interactions where the tested effect is absent."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import gpudss
from benchmarks.validation.page import Tables, inflation_cell, table
from tests.support.measures import Floats, inflation, p_values

SITES, SEEDS = 20_000, 20
B_MINUS_A = "group", "B", "A"


class _Study:
    """A methylome with islands, in which neighbouring sites share their noise."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.pos = np.cumsum(self.rng.geometric(1 / 70, SITES) + 1)
        self.level = expit(np.where(self.wave(3000) > 1.2, -3.0, 1.5) + self.rng.normal(0, 0.5, SITES))

    def wave(self, length: int = 400) -> Floats:
        knots = np.arange(0, self.pos[-1] + 2 * length, length)
        return 1.22 * np.interp(self.pos, knots, self.rng.normal(size=len(knots)))

    def varied(self, level: Floats, size: float) -> Floats:
        return expit(logit(level) + size * (self.wave() + 0.6 * self.rng.normal(size=SITES)))

    def other_tissue(self) -> Floats:
        """The methylome with about a tenth of it reversed."""
        return np.where(self.wave(1000) > 1.3, 1 - self.level, self.level)

    def counts(self, levels: list[Floats], absent: float = 0.0, **covariates: Any) -> gpudss.Counts:
        """Each sample lacks an `absent` share of the stretches of 50 sites."""
        present = np.repeat(self.rng.random((SITES // 50, len(levels))) >= absent, 50, axis=0)
        total = self.rng.poisson(15 * self.rng.gamma(8, 1 / 8, present.shape)) * present
        methylated = self.rng.binomial(total, np.column_stack([self.varied(level, 0.12) for level in levels]))
        sheet = pd.DataFrame({"sample": [f"s{j}" for j in range(len(levels))], **covariates})
        return gpudss.Counts(["chr1"] * SITES, self.pos, methylated, total, samples=sheet["sample"], covariates=sheet)

    def visits(self, each: list[int], absent: float = 0.0) -> gpudss.Counts:
        """The first half of the persons are group A."""
        person, visit = np.repeat(np.arange(len(each)), each), np.concatenate([np.arange(k) for k in each])
        own = [self.varied(self.level, 0.3) for _ in each]
        group, age = np.where(person < len(each) // 2, "A", "B"), self.rng.integers(25, 70, len(each))[person] + visit
        names = [f"p{k}" for k in person]
        return self.counts([own[k] for k in person], absent, group=group, person=names, visit=visit, age=age)


def _grouped(each: list[int], formula: str, absent: float = 0.0, **test: Any) -> Callable[[_Study], gpudss.Result]:
    return lambda study: gpudss.dml_fit(study.visits(each, absent), formula).test(**test or {"compare": B_MINUS_A})


def _cells(study: _Study) -> gpudss.Result:
    """The groups differ in the second cell type, and the third is tested."""
    types, shares = np.array([study.other_tissue() for _ in range(3)]), study.rng.dirichlet([3, 2, 2], 40)
    change = np.where(study.wave(1000) > 2, np.where(types[1] > 0.5, -0.4, 0.4), 0.0)
    levels = [own @ types + own[1] * change * (j % 2) for j, own in enumerate(shares)]
    cells = {f"cell{k + 1}": column for k, column in enumerate(shares.T)}
    counts = study.counts(levels, group=list("AB" * 20), **cells)
    return gpudss.dml_test_mixture(counts, compare=B_MINUS_A, cells=list(cells))["cell3"]


def _purity(study: _Study) -> gpudss.Result:
    """Both groups are the same tumour, but one is purer."""
    purity, tumour = study.rng.uniform(0.3, 0.7, 20) + np.tile([0, 0.2], 10), study.other_tissue()
    levels = [share * study.varied(tumour, 0.3) + (1 - share) * study.level for share in purity]
    return gpudss.dml_test(study.counts(levels, group=list("AB" * 10), pure=purity), compare=B_MINUS_A, purity="pure")


def _interaction(study: _Study) -> gpudss.Result:
    """The groups differ, and so do the assays, by amounts that add."""
    base = 0.8 * study.level, 0.8 * study.other_tissue()
    levels = [base[j // 8] + 0.15 * (j % 2) for j in range(16)]
    counts = study.counts(levels, group=list("A" * 8 + "B" * 8), assay=list("xy" * 8))
    return gpudss.dml_fit(counts, "~ group * assay").test(term="group:assay")


def _one_tissue(study: _Study) -> gpudss.Result:
    """The tested tissue is half methylated where the other two are not."""
    tissues = np.where(study.level < 0.2, 0.5, study.level), study.level, study.level
    counts = study.counts([tissues[j // 6] for j in range(18)], group=list("AB" * 9), tissue=np.repeat(list("xyz"), 6))
    return gpudss.dml_fit(counts, "~ group * tissue").test(coef="groupB")


STUDIES: dict[str, Callable[[_Study], gpudss.Result]] = {
    "Between 20 persons of 2 or 3 visits": _grouped([2, 3] * 10, "~ group + (1|person)"),
    "The same, with the persons ignored": _grouped([2, 3] * 10, "~ group"),
    "Between 3 and 3 persons of 3 visits": _grouped([3] * 6, "~ group + (1|person)"),
    "Between 6 persons of 1 visit and 6 of 5": _grouped([1] * 6 + [5] * 6, "~ group + (1|person)"),
    "Within 20 persons": _grouped([2, 3] * 10, "~ visit + (1|person)", coef="visit"),
    "Age, between and within 20 persons": _grouped([2, 3] * 10, "~ age + (1|person)", coef="age"),
    "Group by visit, in 8 persons": _grouped([2] * 8, "~ group * visit + (1|person)", term="group:visit"),
    "12 pairs, with a fifth of each sample absent": _grouped([2] * 12, "~ person + visit", 0.2, coef="visit"),
    "One of three cell types, 20 v 20": _cells,
    "Tumours of unequal purity, 10 v 10": _purity,
    "An interaction, 4 in each of 4 sets": _interaction,
    "One tissue of three, 3 v 3": _one_tissue,
}


def _rows() -> Iterator[list[str]]:
    for name, run in STUDIES.items():
        results = (run(_Study(seed)) for seed in range(SEEDS))
        p, regions = zip(*((p_values(result), len(gpudss.call_dmr(result))) for result in results), strict=True)
        cell = inflation_cell(inflation(np.concatenate(p)), judged="ignored" not in name)
        yield [name, cell, f"{np.count_nonzero(regions)} of {SEEDS}", str(max(regions))]


def null_models() -> Tables:
    header = "Test", "Share of p under 0.05 / 0.001 / 0.00001, over nominal", "Studies with a region", "Most regions"
    return {"models": table(header, list(_rows()))}
