"""What every method's fit shares: its units and engine, the questions asked of it, and the result."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array
from gpudss.checks.review import Cohort, review
from gpudss.data.counts import Counts
from gpudss.data.result import Question, Result, Tally
from gpudss.data.table import SiteTable, as_frame
from gpudss.design.groupings import grouping_notes
from gpudss.design.hypotheses import hypothesis
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import DeviceError, InputError
from gpudss.options import takes_options
from gpudss.options.execution import Execution
from gpudss.options.testing import Fitting, Relabelling
from gpudss.regions.given import pooled_counts
from gpudss.runtime.agreement import instead_of_the_gpu
from gpudss.runtime.engine import Engine
from gpudss.stats.fdr import false_discovery_rates

if TYPE_CHECKING:
    import pandas as pd

    from gpudss.methods import Method

log = logging.getLogger(__name__)

Estimate = Literal["value", "error", "level"]
_Answer = TypeVar("_Answer")
NO_RANK = "a compared group has no reads, or too few samples have any"


@dataclass(frozen=True)
class Findings:
    """What a method's test gives."""

    columns: Mapping[str, Array]  # in the table's order, without the FDR
    dropped: Mapping[str, int]  # untested units, by reason
    settings: Mapping[str, Any] = field(default_factory=dict)  # as they were used, for the record
    details: Mapping[str, Any] = field(default_factory=dict)  # further entries of the record, such as "priors"
    support: Mapping[str, Sequence[int]] = field(default_factory=dict)
    candidates: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    remarks: Sequence[str] = ()  # notes that call for no action
    sample_table: Mapping[str, Sequence[Any]] = field(default_factory=dict)


class Fit(ABC):
    """What `dml_fit` returns. `design.columns` names the coefficients."""

    has_difference: ClassVar[bool] = True
    untested_rows: ClassVar[bool] = True
    pval_names: ClassVar[tuple[str, str]] = "pval", "fdr"

    def __init__(
        self, method: "Method", counts: Counts, design: Design, fitting: Fitting, execution: Execution, *,
        two_groups: bool,
    ) -> None:  # fmt: skip
        self.design, self.counts, self.fitting, self.two_groups = design, counts, fitting, two_groups
        self._method, self.span, self._empty = method, fitting.window, 0
        self.cohort = Cohort.of(counts, fitting.control)
        try:
            self._start(execution)
        except DeviceError as error:
            self._start(*instead_of_the_gpu(error, execution))

    def _start(self, execution: Execution, *notes: str) -> None:
        counts, self.notes = self.counts, list(notes)
        if self.fitting.pooled:
            counts, self._empty = pooled_counts(counts, self.fitting, execution)
        self.engine = Engine(counts.sites, counts.cells, len(counts.samples), execution)
        log.info("Running on %s.", self.engine.device_name)
        self._fit()
        for note in self.notes:
            log.warning("%s", note)

    def _surely(self, work: Callable[[], _Answer]) -> _Answer:
        """If a GPU that nobody asked for fails, the fit and the work are done again on the CPU."""
        try:
            return work()
        except DeviceError as error:
            again = instead_of_the_gpu(error, self.engine.execution)
        self.engine.close()
        self._start(*again)
        return work()

    @classmethod
    @abstractmethod
    def check(cls, design: Design, fitting: Fitting) -> None:
        """Refuse what the method cannot fit, before any count is read."""

    @classmethod
    def least_floats(cls, design: Design, fitting: Fitting) -> int:
        """What the shortest chunk of its widest pass holds, so that too small a budget is refused before reading."""
        return 0

    @abstractmethod
    def _fit(self) -> None:
        """The passes that every question shares. They may add to `notes`."""

    @abstractmethod
    def _test(self, hypothesis: Hypothesis, relabelling: Relabelling) -> Findings: ...

    def _estimate(self, rows: NDArray[np.float64], kind: Estimate) -> Sequence[Array]:
        """For each row of a design, its fitted value, standard error or level at every unit."""
        raise InputError("This test has no coefficients. Fit a design, such as '~ group'.")

    def __repr__(self) -> str:
        sites, columns = self.engine.sites, ", ".join(self.design.columns)
        return f"<Fit: {len(sites):,} {sites.noun} by the {self.fitting.method} method; coefficients {columns}>"

    @takes_options
    def test(
        self, *, coef: str | int | None = None, term: str | None = None, contrast: Any = None,
        compare: Sequence[str] | None = None, relabelling: Relabelling,
    ) -> Result:  # fmt: skip
        """Test one coefficient, a term, a contrast, or two levels of a factor as (column, A, B)."""
        return self.ask(hypothesis(self.design, coef=coef, term=term, contrast=contrast, compare=compare), relabelling)

    def ask(self, hypothesis: Hypothesis, relabelling: Relabelling) -> Result:
        """`test`, for a hypothesis that is already made."""
        self._method.check_options(self.fitting, relabelling)
        return self._surely(partial(self._answer, hypothesis, relabelling))

    def _answer(self, hypothesis: Hypothesis, relabelling: Relabelling) -> Result:
        checked = review(self.cohort, self.design.matrix, hypothesis)
        for note in checked.notes:
            log.warning("%s", note)
        found, engine, (pval, fdr) = self._test(hypothesis, relabelling), self.engine, self.pval_names
        adjusted, significant = false_discovery_rates(engine, found.columns[pval])
        columns = list(found.columns.items())
        columns.insert(list(found.columns).index(pval) + 1, (fdr, adjusted))
        table = SiteTable(engine.sites, engine.delivered(dict(columns)), self.untested_rows, pval, fdr)
        tested = len(engine.sites) - int(sum(found.dropped.values()))
        dropped = {why: int(n) for why, n in {"no site in the region": self._empty, **found.dropped}.items() if n}
        notes = [*grouping_notes(self.design, hypothesis, self.counts.covariates), *found.notes]
        if not tested:
            reasons = "; ".join(f"{why}: {count:,}" for why, count in dropped.items()) or "there are none"
            notes.append(f"No {engine.sites.noun[:-1]} passed, so nothing was tested ({reasons}).")
        for remark in found.remarks:
            log.info("%s", remark)
        for note in notes:
            log.warning("%s", note)
        given = {name: value for name in ("cells", "purity", "control") if (value := getattr(self.fitting, name))}
        if isinstance(self.fitting.regions, str | PathLike):
            given["regions"] = str(self.fitting.regions)
        details = {
            "settings": {"span": self.span, "tiles": self.fitting.tiles, **given, **found.settings},
            "device": engine.device_name,
            "design": None if self.two_groups else _describe_design(self.design),
            "priors": {},
            **found.details,
        }
        return Result(
            table, self.fitting.method,
            _question(self.design.samples, hypothesis, found.support),
            Tally(tested + sum(dropped.values()), tested, significant, dropped), self.counts, found.candidates,
            {**checked.columns, **found.sample_table}, (*checked.notes, *self.notes, *notes, *found.remarks),
            details, dict(engine.seconds),
            replace(engine.execution, device="auto", scheduler=None, progress=None, scratch=None),
        )  # fmt: skip

    def coefficients(self) -> "pd.DataFrame":
        """Each site's coefficients, on the arcsine scale: z = arcsin(2 level - 1), with pseudo-counts in the level.

        With interactions the calibrated method's scale is z = 2 level - 1. They allow for no hidden factor.
        """
        return self._frame(np.eye(len(self.design.columns)), self.design.columns, "value")

    def standard_errors(self) -> "pd.DataFrame":
        """The coefficients' standard errors."""
        return self._frame(np.eye(len(self.design.columns)), self.design.columns, "error")

    def fitted(self) -> "pd.DataFrame":
        """Each sample's fitted methylation level: (sin(z) + 1) / 2, less the calibrated method's pseudo-counts."""
        return self._frame(self.design.matrix, self.design.samples, "level")

    def _frame(self, rows: NDArray[np.float64], names: Sequence[str], kind: Estimate) -> "pd.DataFrame":
        sites = self.engine.sites
        estimates = self._surely(partial(self._estimate, rows, kind))
        table = SiteTable(sites, {f"mu{k}": values for k, values in enumerate(estimates)})
        frame = as_frame(table.rows(0, len(sites)), sites.chromosomes)
        return frame.set_axis([*frame.columns[: -len(names)], *names], axis=1)


def _describe_design(design: Design) -> dict[str, Any]:
    factors = {name: list(levels) for name, levels in design.factors.items()}
    return {"formula": design.formula, "columns": list(design.columns), "factors": factors,
            "continuous": list(design.continuous), "grouping": design.grouping and design.grouping.name,
            "on_levels": design.on_levels}  # fmt: skip


def _question(samples: Sequence[str], hypothesis: Hypothesis, support: Mapping[str, Sequence[int]]) -> Question:
    signed, labels = hypothesis.contrast.shape[1] == 1, list(hypothesis.labels)
    named = partial(_named, samples)
    description = f"{labels[0]} minus {labels[1]}" if signed else f"any difference among {', '.join(labels)}"
    groups = dict(zip(labels, hypothesis.groups, strict=False))
    return Question(hypothesis.name, description, labels, named(groups), signed, named(support))


def _named(samples: Sequence[str], groups: Mapping[str, Sequence[int]]) -> dict[str, list[str]]:
    return {label: [samples[row] for row in rows] for label, rows in groups.items()}
