"""The checks that every run makes of its samples, whatever its method."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpudss.checks.conversion import Conversion, measure_conversion
from gpudss.checks.excerpt import DISPERSION, ENOUGH, WINDOW, Excerpt, Floats, Indices, Mask, take_excerpt
from gpudss.checks.sex import Sexes, infer_sexes
from gpudss.checks.spans import untested
from gpudss.checks.swaps import misplaced
from gpudss.checks.wording import percent
from gpudss.data.counts import Counts
from gpudss.design.model import Hypothesis
from gpudss.errors import listed
from gpudss.stats.pooled import ratio

_EMPTY = 0.1  # of the usual sample's reads
_OTHER_SITES = 0.5  # of the usual sample's share of common sites
_POOR_CONVERSION = 0.02  # or half of this, where another sample does three times better
_UNMETHYLATED, _RAISED_FLOOR = 0.04, 0.06
# An outlier's distance from the sample most like it: in levels, and against the others' distances.
_OUTLIER_DISTANCE, _OUTLIER_TIMES = 0.15, 2.0
_LEAST_WINDOWS = 50
_MOST_GROUPS = 8
_SEX_COLUMNS, _SEX_VALUES = ("sex", "gender"), {"f": "F", "female": "F", "m": "M", "male": "M"}


@dataclass(frozen=True, eq=False)
class Cohort:
    """What the counts show of the samples, before any question is asked."""

    counts: Counts
    genome: Excerpt  # without the controls and, where the sexes are mixed, the windows of chrX and chrY
    conversion: Conversion
    sexes: Sexes | None

    @classmethod
    def of(cls, counts: Counts, control: Sequence[str] | None = None) -> "Cohort":
        conversion = measure_conversion(counts, control)
        genome = take_excerpt(counts, ~conversion.controls)
        if sexes := infer_sexes(counts, genome):
            genome = genome.windows(~sexes.chromosomes[genome.chromosome])
        return cls(counts, genome, conversion, sexes)

    @property
    def empty(self) -> Mask:
        """The samples that are nearly empty: with far fewer reads than the usual one, and few by any measure."""
        reads = self.genome.reads
        return (reads < _EMPTY * _upper_median(reads)) & (reads < self.genome.sites)


class Suspicion(NamedTuple):
    kind: str
    rows: Indices
    sentence: str


class Review(NamedTuple):
    columns: dict[str, list[Any]]  # a value for each sample
    notes: list[str]  # none in a clean study


def review(cohort: Cohort, matrix: Floats, hypothesis: Hypothesis) -> Review:
    """Each sample's figures, and a sentence for each kind of trouble. `matrix` is the design's."""
    genome, names = cohort.genome, cohort.counts.samples
    found = [*_coverage(cohort), *_conversion(cohort), *_sex(cohort)]
    alike = genome.converted(cohort.conversion.correction())
    found += _swapped(cohort, alike, matrix, hypothesis)
    explained = np.isin(np.arange(len(names)), [row for suspicion in found for row in suspicion.rows])
    found += _outliers(alike, names, hypothesis.groups, explained)
    columns: dict[str, list[Any]] = {
        "covered": (genome.covered / max(genome.sites, 1)).tolist(),
        "depth": ratio(genome.reads, genome.covered).tolist(),
        "level": ratio(genome.methylated, genome.reads, np.nan).tolist(),
    }
    if cohort.conversion.names:
        columns["conversion"] = (1 - cohort.conversion.failure).tolist()
    if cohort.sexes:
        columns["inferred_sex"] = cohort.sexes.labels
    kinds: list[dict[str, None]] = [{} for _ in names]
    for kind, rows, _ in found:
        for row in rows:
            kinds[row][kind] = None
    return Review(columns | {"suspect": [", ".join(kind) for kind in kinds]}, [s.sentence for s in found])


def _upper_median(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 2])


def _named(names: Sequence[str], rows: Indices, one: str, several: str, figures: Floats | None = None) -> str:
    """The samples, each with its share in brackets, and the verb that suits their number."""
    items = sorted(names[j] if figures is None else f"{names[j]} ({percent(figures[j])})" for j in rows)
    return f"Sample {items[0]} {one}" if len(items) == 1 else f"Samples {listed(items)} {several}"


def _coverage(cohort: Cohort) -> Iterator[Suspicion]:
    genome, names, empty = cohort.genome, cohort.counts.samples, cohort.empty
    if len(rows := np.flatnonzero(empty)):
        start = _named(names, rows, "is", "are", genome.reads / _upper_median(genome.reads))
        yield Suspicion("nearly empty", rows, f"{start} nearly empty, with that share of the usual sample's reads.")
    # A sample may lack the common sites, or have many beside them. Where all are sparse, no sites are common.
    usual, own = _upper_median(genome.shared), ratio(genome.shared, genome.covered)
    if _upper_median(own) < _OTHER_SITES:
        return
    lacking = ~empty & (genome.shared < _OTHER_SITES * usual)
    if len(rows := np.flatnonzero(lacking)):
        start = _named(names, rows, "covers", "cover", genome.shared / usual)
        sentence = f"{start} only that share of the sites that the others do. Check the protocol and the genome build."
        yield Suspicion("other sites", rows, sentence)
    if len(rows := np.flatnonzero(~empty & ~lacking & (own < _OTHER_SITES * _upper_median(own)))):
        start = _named(names, rows, "covers", "cover", 1 - own)
        yield Suspicion(
            "other sites", rows, f"{start} other sites than the rest: most samples lack that share of them."
        )


def _conversion(cohort: Cohort) -> Iterator[Suspicion]:
    names, failure = cohort.counts.samples, cohort.conversion.failure
    if not np.isnan(failure).all():
        poor = failure > np.clip(3 * np.nanmin(failure), _POOR_CONVERSION / 2, _POOR_CONVERSION)
        where = f"that share of the unmethylated {listed(cohort.conversion.names)} reads as methylated"
        if len(rows := np.flatnonzero(poor)):
            yield Suspicion(
                "converted badly", rows, f"{_named(names, rows, 'was', 'were', failure)} converted badly: {where}."
            )
        return
    # With no control, failed conversion still lifts every window that most samples leave unmethylated.
    genome = cohort.genome
    usual = np.sort(np.where(genome.weight >= ENOUGH, genome.level, 1.0), axis=0)[(len(names) - 1) // 2]
    low = genome.windows(usual < _UNMETHYLATED)
    floors = np.array([_floor(level[weight >= ENOUGH]) for level, weight in zip(low.level, low.weight, strict=True)])
    if len(rows := np.flatnonzero(floors > _RAISED_FLOOR + np.sort(floors)[(len(names) - 1) // 2])):
        start = _named(names, rows, "reads", "read", floors)
        sentence = f"{start} as methylated where the others have no methylation, as after a failed conversion. "
        yield Suspicion("converted badly", rows, sentence + "An unmethylated control (--control) would tell.")


def _floor(levels: Floats) -> float:
    return float(np.quantile(levels, 0.2)) if len(levels) >= _LEAST_WINDOWS else np.nan


def _sex(cohort: Cohort) -> Iterator[Suspicion]:
    for column, covariate in cohort.counts.covariates.items():
        if cohort.sexes and column.lower() in _SEX_COLUMNS:
            given = [_SEX_VALUES.get((value or "").lower(), "") for value in covariate.values]
            rows = np.flatnonzero([{*pair} == {"F", "M"} for pair in zip(given, cohort.sexes.labels, strict=True)])
            if len(rows):
                start = _named(cohort.counts.samples, rows, "has", "have")
                sentence = f"{start} the sex chromosomes of the other sex than the sheet gives, and may be swapped."
                yield Suspicion("other sex", rows, sentence)


def _swapped(cohort: Cohort, excerpt: Excerpt, matrix: Floats, hypothesis: Hypothesis) -> Iterator[Suspicion]:
    if len(hypothesis.groups) > _MOST_GROUPS:
        return
    names, empty, others = cohort.counts.samples, cohort.empty, untested(matrix, hypothesis.contrast)
    others = ratio(others, np.abs(others).max(0))
    known = [np.unique(list(map(str, c.values)), return_inverse=True)[1] for c in cohort.counts.covariates.values()]
    for (a, first), (b, second) in itertools.combinations(zip(hypothesis.labels, hypothesis.groups, strict=False), 2):
        rows = np.array(sorted((j for j in (*first, *second) if not empty[j]), key=names.__getitem__), np.int64)
        strays = misplaced(excerpt, rows, np.isin(rows, second), others[rows], known)
        in_a, in_b = strays[np.isin(strays, first)], strays[np.isin(strays, second)]
        parts = [
            _named(names, part, f"is listed as {own} but looks", f"are listed as {own} but look") + f" like {other}."
            for part, own, other in ((in_a, a, b), (in_b, b, a))
            if len(part)
        ]
        if parts:
            # Of two against two, the other two may as well be the swapped ones.
            advice = "They, or the other two," if len(rows) == 4 else "They" if len(strays) > 1 else "It"
            yield Suspicion(
                "looks swapped", strays, " ".join([*sorted(parts), f"{advice} may be swapped: check the sheet."])
            )


def _outliers(
    excerpt: Excerpt, names: Sequence[str], groups: Sequence[Sequence[int]], explained: Mask
) -> Iterator[Suspicion]:
    """Samples far from even the one most like them. A group may vary more than the rest, and one alone may differ."""
    distance = _nearest(excerpt)
    far = ~explained & (distance > _OUTLIER_DISTANCE)
    for row in np.flatnonzero(far):
        own = next((group for group in groups if row in group), range(len(names)))
        for peers in (own, range(len(names))):
            usual = distance[[j for j in peers if j != row and not np.isnan(distance[j])]]
            far[row] &= len(usual) > 0 and distance[row] > _OUTLIER_TIMES * np.median(usual)
    if len(rows := np.flatnonzero(far)):
        start = _named(names, rows, "is an outlier", "are outliers")
        yield Suspicion(
            "outlier", rows,
            f"{start}: {'its' if len(rows) == 1 else 'their'} levels lie {distance[rows].min():.2f} or more from any "
            f"other sample's, where {np.nanmedian(distance[~far]):.2f} is usual. Check the tissue and the library.",
        )  # fmt: skip


def _nearest(excerpt: Excerpt) -> Floats:
    """Each sample's least root mean square difference from another, beyond read noise. NaN where none can be told."""
    used = (excerpt.weight >= 2 * ENOUGH).astype(np.float64)
    level = excerpt.level * used
    squares = level**2 - level * (1 - level) * (ratio(used, excerpt.weight) - DISPERSION / WINDOW)
    nearest = np.full(len(level), np.inf)
    for start in range(0, len(level), 256):
        part = slice(start, start + 256)
        shared = used[part] @ used.T
        sums = squares[part] @ used.T + used[part] @ squares.T - 2 * level[part] @ level.T
        np.fill_diagonal(shared[:, start:], 0)
        nearest[part] = ratio(sums, shared * (shared >= _LEAST_WINDOWS), np.inf).min(1)
    return np.where(np.isinf(nearest), np.nan, np.sqrt(np.maximum(nearest, 0)))
