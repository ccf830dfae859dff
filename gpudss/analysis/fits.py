"""A design fitted at every site, ready for any number of tests."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss import defaults
from gpudss.analysis.study import Study, refuse_options
from gpudss.backend.arrays import Array
from gpudss.backend.fusion import fused
from gpudss.data.result import Result, as_frame
from gpudss.data.table import SiteTable
from gpudss.design.hypotheses import hypothesis as make_hypothesis
from gpudss.design.model import Design, Hypothesis, Relabellings
from gpudss.design.relabel import relabel
from gpudss.errors import InputError
from gpudss.kernels import calibrated
from gpudss.kernels import gls as kernels
from gpudss.methods.calibrated.model import (
    DEPTH_BLOCKS,
    DEPTH_SITES,
    Calibrated,
    Smoother,
    depth_scales,
    depth_sums,
    support_groups,
)
from gpudss.methods.calibrated.precision import sample_precisions
from gpudss.methods.calibrated.prior import Survey, fit_variance_prior, survey_stride, unreplicated_prior
from gpudss.methods.dss.general import ArcsineGls
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine
from gpudss.stats.runs import CANDIDATE_GAP, CANDIDATE_SITES, Candidates, stitch
from gpudss.stats.systems import Systems

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

MAX_PERMUTATIONS = 1_000
_NO_RANK = "the samples with reads cannot tell the design's columns apart"


class Fit(ABC):
    """What `dml_fit` returns. `design.columns` names the coefficients."""

    def __init__(self, study: Study, design: Design) -> None:
        self.design, self._study, self._systems = design, study, Systems([design.matrix])

    def __repr__(self) -> str:
        size, method = len(self._study.engine.sites), self._study.method
        return f"<Fit: {size:,} sites by the {method} method; coefficients {', '.join(self.design.columns)}>"

    def test(
        self,
        *,
        coef: str | int | None = None,
        term: str | None = None,
        contrast: Any = None,
        compare: Sequence[str] | None = None,
        permutations: int | None = None,
        seed: int | None = None,
    ) -> Result:
        """Test one coefficient, a term, a contrast, or two levels of a factor as (column, A, B).

        `permutations` and `seed` choose the relabellings behind the calibrated method's q-values for regions.
        """
        hypothesis = make_hypothesis(self.design, coef=coef, term=term, contrast=contrast, compare=compare)
        return self.ask(hypothesis, permutations, seed)

    def ask(self, hypothesis: Hypothesis, permutations: int | None = None, seed: int | None = None) -> Result:
        """`test`, for a hypothesis that is already made."""
        given = self._study.units is not None
        return self._ask(hypothesis, *checked_relabelling(self._study.method, permutations, seed, given))

    @abstractmethod
    def _ask(self, hypothesis: Hypothesis, permutations: int, seed: int) -> Result: ...

    @abstractmethod
    def _run(self, stage: str, function: Callable[[Chunk], Outcome], width: int) -> tuple[dict[str, Array], list[Any]]:
        """A pass whose chunks hold what the model's `equations` needs."""

    _model: ArcsineGls | Calibrated

    def coefficients(self) -> "pd.DataFrame":
        """Each site's coefficients, on the arcsine scale: z = arcsin(2 level - 1), with pseudo-counts in the level."""
        return self._estimates(np.eye(len(self.design.columns)), self.design.columns, "value")

    def standard_errors(self) -> "pd.DataFrame":
        """The coefficients' standard errors."""
        return self._estimates(np.eye(len(self.design.columns)), self.design.columns, "error")

    def fitted(self) -> "pd.DataFrame":
        """Each sample's fitted methylation level: (sin(z) + 1) / 2, less the calibrated method's pseudo-counts."""
        return self._estimates(self.design.matrix, self.design.samples, "level")

    def _estimates(self, rows: NDArray[np.float64], names: Sequence[str], kind: str) -> "pd.DataFrame":
        import pandas as pd

        estimate = partial(_estimate, model=self._model, rows=rows, kind=kind)
        columns, _ = self._run("estimates", estimate, self._systems.width + 4 * len(rows))
        table = SiteTable(self._study.engine.sites, columns, units=self._study.units)
        frame = as_frame(table.block(0, len(table.sites)), table.chromosomes)
        return frame.set_axis(pd.Index([*frame.columns[: -len(names)], *names]), axis=1)


def _estimate(chunk: Chunk, *, model: ArcsineGls | Calibrated, rows: NDArray[np.float64], kind: str) -> Outcome:
    gram, moments, variance, *stretch = model.equations(chunk)
    found = model.systems.solver(kernels.estimates, rows[None])(gram, moments, variance)
    values = found[len(rows) :] if kind == "error" else found[: len(rows)]
    level = fused(calibrated.level if stretch else kernels.level)
    return {str(k): level(z, *stretch) if kind == "level" else z for k, z in enumerate(values)}, None


def checked_relabelling(
    method: str, permutations: int | None, seed: int | None, given_regions: bool
) -> tuple[int, int]:
    if method == "dss":
        refuse_options(method, permutations=permutations, seed=seed)
    if given_regions:
        if permutations is not None or seed is not None:
            raise InputError("Given regions and tiles need no relabellings. Leave out --permutations and --seed.")
        return 0, defaults.SEED
    if permutations is not None and not 0 <= permutations <= MAX_PERMUTATIONS:
        raise InputError(f"permutations is {permutations}. Give 0 (no q-values for regions) to {MAX_PERMUTATIONS:,}.")
    if seed is not None and seed < 0:
        raise InputError(f"seed is {seed}. Give 0 or more.")
    return defaults.PERMUTATIONS if permutations is None else permutations, defaults.SEED if seed is None else seed


def check_size(method: str, design: Design) -> None:
    samples, columns = design.matrix.shape
    if method == "dss" and samples <= columns + 1:
        raise InputError(
            f"The dss method needs more than {columns + 1} samples for {columns} design columns, and there are "
            f"{samples}. Remove a term, or choose --method calibrated."
        )


class DssFit(Fit):
    """Keeps each site's final normal equations, so a test reads no counts."""

    _model: ArcsineGls

    def __init__(self, study: Study, design: Design) -> None:
        super().__init__(study, design)
        self._model = ArcsineGls(self._systems, study.span)
        width = 8 * len(design.samples) + 3 * self._systems.width
        self._columns, counts = study.engine.run("fit", self._model.fit, width=width, reach=study.span // 2)
        no_rank, usable = np.sum(counts, axis=0).tolist()
        spare = "no more samples have reads than the design has columns"
        self._dropped = {_NO_RANK: no_rank, spare: len(study.engine.sites) - no_rank - usable}

    def _run(self, stage: str, function: Callable[[Chunk], Outcome], width: int) -> tuple[dict[str, Array], list[Any]]:
        return self._study.engine.run(stage, function, width=width, reads=self._columns, counts=False)

    def _ask(self, hypothesis: Hypothesis, permutations: int, seed: int) -> Result:
        columns, _ = self._run("test", partial(self._model.test, contrast=hypothesis.contrast), 2 * self._systems.width)
        return self._study.result(columns, self.design, hypothesis, self._dropped, priors={}, settings={})


def _depth_scales(engine: Engine) -> NDArray[np.float64]:
    """From a pass over only the chunks that meet a sampled block."""
    step = max(-(-len(engine.sites) // DEPTH_BLOCKS), DEPTH_SITES)

    def wanted(start: int, stop: int) -> bool:
        return start % step < DEPTH_SITES or start // step < (stop - 1) // step

    _, sums = engine.run("depths", partial(depth_sums, step=step), width=3 * engine.samples, wanted=wanted)
    return depth_scales(*np.sum(sums, axis=0))


class CalibratedFit(Fit):
    """Keeps the dispersions and the variance prior. A test makes one pass over the counts, for all its relabellings."""

    _model: Calibrated

    def __init__(self, study: Study, design: Design) -> None:
        super().__init__(study, design)
        engine, samples = study.engine, len(design.samples)
        replicated, single_sites = samples > len(design.columns), not study.span and study.units is None
        pooled = {} if study.units is None else {"sites": study.units.sites}
        scales = np.ones((3, samples))
        if replicated and study.span:
            scales[:2] = _depth_scales(engine)
        smoother = Smoother(self._systems, study.span, scales)
        survey = partial(smoother.survey, stride=survey_stride(len(engine.sites), samples))
        self._width = 10 * samples + 2 * self._systems.width + 20
        columns, parts = engine.run("dispersion", survey, width=self._width, reach=2 * (study.span // 2), reads=pooled)
        self._columns = columns | pooled
        precisions, prior = np.ones(samples), unreplicated_prior(single_sites=single_sites)
        if replicated:
            with engine.timed("prior"):
                found = Survey(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))
                del parts
                precisions, residual = sample_precisions(found, design.matrix, self._systems)
                prior = fit_variance_prior(found, residual)
        else:
            log.info("There are no replicates: the test compares these samples, not the groups that they come from.")
        self._model = Calibrated(replace(smoother, scales=np.vstack([scales[:2], precisions])), prior)
        self._priors = prior.describe() | {"weights": precisions.tolist()}

    def _run(self, stage: str, function: Callable[[Chunk], Outcome], width: int) -> tuple[dict[str, Array], list[Any]]:
        reach = self._study.span // 2
        return self._study.engine.run(stage, function, width=self._width + width, reach=reach, reads=self._columns)

    def _ask(self, hypothesis: Hypothesis, permutations: int, seed: int) -> Result:
        engine = self._study.engine
        with engine.timed("relabel"):
            relabellings = Relabellings((), "No relabellings were asked for.")
            if permutations:
                relabellings = relabel(self.design, hypothesis, count=permutations, seed=seed)
            question = self._model.question(hypothesis, relabellings)
        columns, summaries = self._run("test", partial(self._model.test, question=question), question.width)
        with_reads, observed, *null = zip(*summaries, strict=True)
        tested = sum(int(part.totals[0, 0]) for part in observed)
        dropped = {"no sample has reads": len(engine.sites) - sum(with_reads), _NO_RANK: sum(with_reads) - tested}
        settings = {"permutations": permutations, "seed": seed}
        with engine.timed("regions"):
            found, *null_runs = [
                run
                for parts in (observed, *null)
                for run in stitch(parts, engine.sites, CANDIDATE_GAP, CANDIDATE_SITES)
            ]
        del summaries, observed, null
        result = self._study.result(columns, self.design, hypothesis, dropped, priors=self._priors, settings=settings)
        groups = support_groups(hypothesis, len(self.design.samples))
        result.info["test"]["support"] = {end: [self.design.samples[j] for j in rows] for end, rows in groups.items()}
        if self._study.units is None:
            result.candidates = Candidates(found, null_runs)
            result.info["relabellings"] = {"count": len(relabellings.cases), "note": relabellings.note}
        return result
