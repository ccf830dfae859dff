"""Regions against a known truth: planted in real people, and in three outside benchmarks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import gpudss
from benchmarks.validation.page import Tables, table
from benchmarks.validation.real import AbsentDataError, read
from tests.support.measures import region_scores
from tests.support.settings import METHODS, ONE_CORE

_DRAWS, _NULL_DRAWS = 10, 20
_BENCHMARKS = {
    "bench_metilene": "metilene's, 3 v 3",
    "bench_wgbssuite": "WGBSSuite, 3 v 3",
    "bench_simdmrs": "dmrseq's, 2 v 2",
}


def _split(data: Path, size: int, seed: int, regions: int) -> tuple[gpudss.Counts, pd.DataFrame]:
    """Two random groups of people, and the regions planted in them by flipping a share of one group's reads."""
    if not (path := data / "saliva" / "counts.npz").exists():
        raise AbsentDataError(f"there is no {path}")
    people, random = np.load(path), np.random.default_rng(seed)
    chosen = random.permutation(people["total"].shape[1])[: 2 * size]
    x, n = (people[name][:, chosen].astype(int) for name in ("methylated", "total"))
    pos, x, n = (values[n.any(axis=1)] for values in (people["pos"], x, n))
    truth = []
    for first, stop in _stretches(random, pos, regions):
        side, level = random.integers(2), x[first:stop].sum() / max(n[first:stop].sum(), 1)
        shape = np.ones(stop - first) if random.random() < 0.5 else 1 - np.linspace(-0.8, 0.8, stop - first) ** 2
        share = np.minimum(random.uniform(0.08, 0.35) * shape / max(level, 1 - level), 1)[:, None]
        cells = slice(first, stop), slice(side * size, (side + 1) * size)
        moved = -random.binomial(x[cells], share) if level > 0.5 else random.binomial(n[cells] - x[cells], share)
        x[cells] += moved
        truth.append(("chr22", pos[first], pos[stop - 1], (2 * side - 1) * moved.sum() / max(n[cells].sum(), 1)))
    names = [f"person{person}" for person in chosen]
    sheet = {"sample": names, "group": ["A"] * size + ["B"] * size}
    counts = gpudss.Counts("chr22", pos, x, n, samples=names, covariates=sheet)
    return counts, pd.DataFrame(truth, columns=["chr", "start", "end", "diff"])


def _stretches(random: np.random.Generator, pos: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Of 5 to 80 sites, 15 sites apart from each other, with no gap over 500 bp."""
    part, used = np.r_[0, np.cumsum(np.diff(pos) > 500)], np.zeros(len(pos), bool)
    found: list[tuple[int, int]] = []
    while len(found) < count:
        size = int(np.exp(random.uniform(np.log(5), np.log(80))))
        first = int(random.integers(len(pos) - size))
        if part[first] == part[first + size - 1] and not used[max(first - 15, 0) : first + size + 15].any():
            used[first : first + size] = True
            found.append((first, first + size))
    return sorted(found)


def _called(counts: gpudss.Counts, method: str = "calibrated") -> pd.DataFrame:
    return gpudss.call_dmr(gpudss.dml_test(counts, compare=("group", "B", "A"), method=method, **ONE_CORE))


def _cells(studies: Sequence[tuple[gpudss.Counts, pd.DataFrame]], method: str) -> list[str]:
    scores = pd.DataFrame([region_scores(counts, truth, _called(counts, method)) for counts, truth in studies])
    mean, worst = scores.mean(), f" ({scores['false'].max():.0%})" * (len(studies) > 1)
    cells = [f"{mean['false']:.0%}{worst}", f"{mean['found']:.0%}", f"{mean['f1']:.2f}", f"{mean['edge']:.1f}"]
    extra = ("effect", ".2f"), ("held", ".0%")
    return cells + [f"{mean[name]:{form}}" if name in mean else "" for name, form in extra]


def people(data: Path) -> Tables:
    rows, nulls = [], []
    for size in 1, 2, 3, 6:
        studies = [_split(data, size, seed, 200) for seed in range(_DRAWS)]
        rows += [[f"{size} v {size}", f"`{method}`", *_cells(studies, method)] for method in METHODS]
    for size in 2, 3, 6, 20:
        splits = [_split(data, size, seed, 0)[0] for seed in range(_NULL_DRAWS)]
        found = np.array([[len(_called(counts, method)) for counts in splits] for method in METHODS])
        nulls.append([f"{size} v {size}", *(f"{np.count_nonzero(each)} (at most {each.max()})" for each in found)])
    header = ["People", "Method", "False (worst)", "Found", "F1", "Edge error", "Effect", "Interval holds"]
    return {"people": table(header, rows), "splits": table(["People", *(f"`{method}`" for method in METHODS)], nulls)}


def outside(data: Path) -> Tables:
    rows = []
    for name, label in _BENCHMARKS.items():
        study = read(data, name), pd.read_csv(data / name / "truth.tsv", sep="\t")
        rows += [[label, f"`{method}`", *_cells([study], method)[:4]] for method in METHODS]
    return {"outside": table(["Simulator", "Method", "False", "Found", "F1", "Edge error"], rows)}
