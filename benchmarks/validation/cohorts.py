"""Hidden factors, uneven sexes and failed conversion where the groups do not differ, with and without the remedy."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit, logit

import gpudss
from benchmarks.validation.models import B_MINUS_A, SEEDS, SITES, _Study
from benchmarks.validation.page import Tables, inflation_cell, table
from tests.support.measures import Floats, inflation, p_values

_LAST = np.arange(SITES) >= 0.8 * SITES  # the sites of a second contig


def _counts(study: _Study, levels: Floats, second: str = "chr1") -> gpudss.Counts:
    """The first half of the samples are group A."""
    total = study.rng.poisson(15 * study.rng.gamma(8, 1 / 8, levels.shape))
    names = [f"s{j}" for j in range(len(levels))]
    sheet = {"sample": names, "group": np.repeat(["A", "B"], len(levels) // 2)}
    reads = study.rng.binomial(total, levels).T, total.T
    return gpudss.Counts(np.where(_LAST, second, "chr1"), study.pos, *reads, samples=names, covariates=sheet)


def _factors(size: int, noise_in_b: float = 0.2) -> Callable[[_Study, bool], gpudss.Result]:
    """Two factors, whose scores fall at random."""

    def run(study: _Study, remedy: bool) -> gpudss.Result:
        moved = logit(study.level) + study.rng.normal(size=(2 * size, 2)) @ [0.3 * study.wave(), 0.2 * study.wave()]
        levels = [study.varied(expit(own), noise_in_b if j >= size else 0.2) for j, own in enumerate(moved)]
        return gpudss.dml_test(_counts(study, np.array(levels)), compare=B_MINUS_A, hidden="auto" if remedy else 0)

    return run


def _sexes(study: _Study, remedy: bool) -> gpudss.Result:
    silenced = np.where(_LAST, np.where(study.level < 0.2, 0.4, study.level - 0.1), study.level).clip(0.01)
    levels = np.array([study.varied(silenced if sex == "F" else study.level, 0.2) for sex in "FFFFFMFMMMMM"])
    options: dict[str, Any] = {} if remedy else {"hidden": 0}
    return gpudss.dml_test(_counts(study, levels, "chrX" if remedy else "chr2"), compare=B_MINUS_A, **options)


def _conversion(study: _Study, remedy: bool) -> gpudss.Result:
    true = np.array([study.varied(study.level, 0.2) * (study.level > 0.2) * ~_LAST for _ in range(6)])
    failure = np.repeat([0.005, 0.06], 3)[:, None] * study.rng.uniform(0.85, 1.15, (6, 1))
    counts = _counts(study, true + (1 - true) * failure, "lambda")
    return gpudss.dml_test(counts, compare=B_MINUS_A, control=None if remedy else "none")


STUDIES: dict[str, Callable[[_Study, bool], gpudss.Result]] = {
    "Two hidden factors, 3 v 3": _factors(3),
    "Two hidden factors, 6 v 6": _factors(6),
    "The same, with one group twice as variable": _factors(6, 0.4),
    "Two hidden factors, 20 v 20": _factors(20),
    "Five women and a man against the reverse": _sexes,
    "Conversion fails at 0.5% against 6%, 3 v 3": _conversion,
}


def _cells(run: Callable[[_Study, bool], gpudss.Result], remedy: bool) -> Iterator[str]:
    results = (run(_Study(seed), remedy) for seed in range(SEEDS))
    p, regions = zip(*((p_values(result), len(gpudss.call_dmr(result))) for result in results), strict=True)
    yield inflation_cell(inflation(np.concatenate(p)), judged=remedy)
    yield f"{np.count_nonzero(regions)} of {SEEDS}"


def null_cohorts() -> Tables:
    shares, regions = "Share of p under 0.05 / 0.001 / 0.00001, over nominal", "Studies with a region"
    header = "Study", shares, regions, "Shares without the remedy", "Studies without it"
    rows = [[name, *_cells(run, True), *_cells(run, False)] for name, run in STUDIES.items()]
    return {"cohorts": table(header, rows)}
