"""What the samples themselves show should be allowed for: failed conversion, sex and hidden factors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpudss.checks.excerpt import Floats, Mask
from gpudss.checks.review import Cohort
from gpudss.checks.spans import span, untested
from gpudss.checks.wording import percent
from gpudss.design.model import Design, Grouping, Hypothesis
from gpudss.design.nuisance import adjusted_for
from gpudss.errors import InputError, listed
from gpudss.methods.calibrated.hidden import MOST_FACTORS, Shift, find_factors
from gpudss.methods.calibrated.projection import Projection
from gpudss.options.testing import Fitting
from gpudss.stats.pooled import ratio

_SPARE_DF = 2  # that factors which are asked for by number must leave


@dataclass(frozen=True, eq=False)
class Adjustment:
    design: Design
    failure: Floats | None = None  # each sample's rate of failed conversion
    left_out: Sequence[int] = ()  # the controls' chromosome numbers
    sex_linked: Sequence[int] = ()  # those on which the design's sex counts
    sample_table: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    notes: Sequence[str] = ()  # what the user must weigh
    remarks: Sequence[str] = ()  # what was done in the ordinary course
    shift: Shift | None = None  # where much of the genome differs, or one sample is compared with others
    persons: Grouping | None = None  # where the shift is among persons, whose samples are pooled

    def remarking(self, remark: str) -> "Adjustment":
        return replace(self, remarks=[*self.remarks, remark])

    def marks(self, y: Floats, m: Floats) -> dict[str, Mask]:
        """Further columns for regions with `y` methylated of `m` reads, each (samples, regions)."""
        return {} if self.shift is None else {"beyond": self.shift.beyond(*_by_person(ratio(y, m), m, self.persons))}


def adjust(cohort: Cohort, design: Design, hypothesis: Hypothesis | None, fitting: Fitting) -> Adjustment:
    """With no hypothesis there are no hidden factors, since one may be part of what is tested."""
    conversion = cohort.conversion
    found = Adjustment(design, conversion.correction(), np.flatnonzero(conversion.controls).tolist())
    if conversion.names:
        left_out = f"{listed(conversion.names)} {'is' if len(conversion.names) == 1 else 'are'} not tested."
        if found.failure is None:
            note = f"The controls have too few reads to show failed conversion. {left_out}"
        else:
            note = f"Conversion failed at {conversion.describe()}. Levels are corrected for it, and {left_out}"
        found = found.remarking(note)
    if hypothesis is not None and fitting.hidden != 0:
        found = _with_factors(found, cohort, hypothesis, fitting)
    return _with_sex(found, cohort, hypothesis)


def _with_sex(found: Adjustment, cohort: Cohort, hypothesis: Hypothesis | None) -> Adjustment:
    if (sexes := cohort.sexes) is None:
        return found
    female, numbers = np.nan_to_num(sexes.female, nan=0.5), np.flatnonzero(sexes.chromosomes).tolist()
    where = listed([cohort.counts.sites.chromosomes[number] for number in numbers])
    mixed = f"By {where}, the samples are {sexes.labels.count('F')} female and {sexes.labels.count('M')} male."
    design = adjusted_for(found.design, sex=female)
    if design.sex is not None:
        return replace(found, design=design, sex_linked=numbers).remarking(f"{mixed} The test allows for sex there.")
    if hypothesis is not None:
        others = span(untested(design.matrix, hypothesis.contrast))
        if not np.allclose(others @ (others.T @ female), female, atol=1e-6):
            note = f"{mixed} Sex cannot be told from what is tested, so regions there may be differences of sex."
            return replace(found, notes=[*found.notes, note])
    return found


def _with_factors(found: Adjustment, cohort: Cohort, hypothesis: Hypothesis, fitting: Fitting) -> Adjustment:
    count = None if fitting.hidden == "auto" else int(fitting.hidden)
    design, genome = found.design, cohort.genome.converted(found.failure)
    matrix, contrast, persons = design.matrix, hypothesis.contrast, design.grouping
    # Factors are sought where the tested effect lies: within persons, or among them.
    if persons is not None and persons.deviations(matrix @ contrast).any():
        matrix = np.hstack([matrix, persons.members])
        contrast, persons = np.pad(contrast, [(0, len(persons.sizes)), (0, 0)]), None
    elif persons is not None:
        matrix = persons.means(matrix)
    model = Projection.of(matrix, contrast, on_levels=design.on_levels)
    if count is not None and count > (most := max(model.df - _SPARE_DF, 0)):
        raise InputError(
            f"--hidden (hidden) is {count}, but these samples and this design leave room for {most}. "
            f"Give auto, which finds up to {MOST_FACTORS}, or a smaller number."
        )
    factors = find_factors(*_by_person(genome.level, genome.weight, persons), model, count)
    if factors is None:
        return replace(found, notes=[*found.notes, *["Too few sites have reads to find hidden factors."] * bool(count)])
    scores = factors.scores if persons is None else factors.scores[persons.codes]
    held_back = ~factors.adjusted & ~factors.real
    table = {
        f"{name}{k}": column.tolist()
        for name, which in (("hidden", factors.adjusted), ("global", factors.real), ("unadjusted", held_back))
        for k, column in enumerate(scores[:, which].T, 1)
    }
    design = adjusted_for(design, hidden=scores[:, factors.adjusted]) if factors.adjusted.any() else design
    found = replace(found, design=design, sample_table=table, shift=factors.shift, persons=persons)
    if factors.adjusted.any():
        found = found.remarking(_allowed_for(factors.shares[factors.adjusted]))
    if factors.throughout:
        alone = [design.samples[rows[0]] for rows in hypothesis.groups if len(rows) == 1]
        who = f"{alone[0]} differs from the others" if len(alone) == 1 else "The tested difference runs"
        note = (
            f"{who} across much of the genome, by more than chance explains. That may be real, as in a tumour, or come "
            "from cell composition or a batch. It is left in."
        )
        marked = "" if fitting.pooled else " The column beyond.shift marks the regions that go beyond it."
        found = replace(found, notes=[*found.notes, note + marked])
    return found


def _by_person(level: Floats, weight: Floats, persons: Grouping | None) -> tuple[Floats, Floats]:
    if persons is None:
        return level, weight
    mean_weight = persons.means(weight)
    return ratio(persons.means(level * weight), mean_weight), mean_weight * persons.sizes[:, None]


def _allowed_for(shares: Floats) -> str:
    which, follow = (
        ("1 hidden factor", "It follows") if len(shares) == 1 else (f"{len(shares)} hidden factors", "They follow")
    )
    return (
        f"The test allows for {which}, such as cell composition or a batch, with {percent(shares.sum())} of the "
        f"unexplained variance. {follow} what is tested no more than chance would. --hidden 0 turns this off."
    )
