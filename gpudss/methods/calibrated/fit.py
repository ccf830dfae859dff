"""The calibrated method's passes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, namespace, to_host
from gpudss.data.sites import PooledRegions
from gpudss.design.model import Design, Hypothesis, Relabellings
from gpudss.design.relabel import relabel
from gpudss.methods._fit import NO_RANK, Estimate, Findings, Fit
from gpudss.methods.calibrated import reads
from gpudss.methods.calibrated.cohort import adjust
from gpudss.methods.calibrated.model import Contrasts, Model
from gpudss.methods.calibrated.precision import sample_precisions
from gpudss.methods.calibrated.prior import Survey, fit_variance_prior, survey_stride, unreplicated_prior
from gpudss.methods.calibrated.reads import DEPTH_BLOCKS, DEPTH_SITES, Smoother
from gpudss.methods.calibrated.scores import CANDIDATE_SCORE
from gpudss.options.testing import PERMUTATIONS, SEED, Fitting, Relabelling
from gpudss.regions.fragments import CANDIDATE_GAP, CANDIDATE_SITES, candidate_fragments, stitch
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine
from gpudss.stats.systems import Systems


class CalibratedFit(Fit):
    """Keeps the dispersions and the variance prior. A test makes one pass over the counts, for all its relabellings."""

    @classmethod
    def check(cls, design: Design, fitting: Fitting) -> None:
        """It fits any design of full rank."""

    def _fit(self) -> None:
        adjustment = adjust(self.counts, self.design, self.fitting)
        self.sample_table |= adjustment.sample_table
        self.notes += adjustment.notes
        engine, design, samples = self.engine, adjustment.design, len(self.design.samples)
        replicated, systems = samples > len(design.columns), Systems([design.matrix])
        pooled = {"sites": engine.sites.sizes} if isinstance(engine.sites, PooledRegions) else {}
        self._smoother = Smoother(
            self.span, _depth_scales(engine) if replicated and self.span else np.ones((2, samples))
        )
        self._model = Model(systems, np.ones(samples), unreplicated_prior(single_sites=not self.span and not pooled))
        stride, self._width = survey_stride(len(engine.sites), samples), 10 * samples + 2 * systems.width + 20
        survey = partial(_survey, smoother=self._smoother, model=self._model, stride=stride)
        columns, parts = engine.run("dispersion", survey, width=self._width, reach=2 * (self.span // 2), reads=pooled)
        self._columns = columns | pooled
        if not replicated:
            self.notes.append(
                "There are no replicates: the test compares these samples, not the groups that they come from."
            )
            return
        with engine.timed("prior"):
            found = Survey(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))
            del parts
            precisions, residual = sample_precisions(found, design.matrix, systems)
            self._model = Model(systems, precisions, fit_variance_prior(found, residual))

    def _run(self, stage: str, function: Callable[..., Outcome], width: int) -> tuple[dict[str, Array], list[Any]]:
        function = partial(function, smoother=self._smoother, model=self._model)
        return self.engine.run(stage, function, width=self._width + width, reach=self.span // 2, reads=self._columns)

    def _estimate(self, rows: NDArray[np.float64], kind: Estimate) -> Sequence[Array]:
        width = self._model.systems.width + 4 * len(rows)
        return list(self._run("estimates", partial(_estimate, rows=rows, kind=kind), width)[0].values())

    def _test(self, hypothesis: Hypothesis, relabelling: Relabelling) -> Findings:
        engine, seed = self.engine, SEED if relabelling.seed is None else relabelling.seed
        count = (
            0 if self.fitting.pooled else PERMUTATIONS if relabelling.permutations is None else relabelling.permutations
        )
        with engine.timed("relabel"):
            relabellings = Relabellings((), "No relabellings were asked for.")
            if count:
                relabellings = relabel(self.design, hypothesis, count=count, seed=seed)
            question = self._model.question(hypothesis, relabellings)
        columns, summaries = self._run("test", partial(_test, question=question), question.width)
        with_reads, *fragments = zip(*summaries, strict=True)
        tested = sum(int(part.totals[0, 0]) for part in fragments[0])
        dropped = {"no sample has reads": len(engine.sites) - sum(with_reads), NO_RANK: sum(with_reads) - tested}
        details: dict[str, Any] = {
            "priors": self._model.prior.describe() | {"weights": self._model.precisions.tolist()}
        }
        candidates = {}
        if not self.fitting.pooled:
            details["relabellings"] = {"count": len(relabellings.cases), "note": relabellings.note}
            with engine.timed("regions"):
                runs = (
                    run for parts in fragments for run in stitch(parts, engine.sites, CANDIDATE_GAP, CANDIDATE_SITES)
                )
                candidates = {f"runs.{k}": run for k, run in enumerate(runs)}
        support = reads.support_groups(hypothesis, len(self.design.samples))
        return Findings(columns, dropped, {"permutations": count, "seed": seed}, details, support, candidates)


def _depth_scales(engine: Engine) -> NDArray[np.float64]:
    """From a pass over only the chunks that meet a sampled block."""
    step = max(-(-len(engine.sites) // DEPTH_BLOCKS), DEPTH_SITES)

    def wanted(start: int, stop: int) -> bool:
        return start % step < DEPTH_SITES or start // step < (stop - 1) // step

    _, sums = engine.run("depths", partial(reads.depth_sums, step=step), width=3 * engine.samples, wanted=wanted)
    return reads.depth_scales(*np.sum(sums, axis=0))


def _survey(chunk: Chunk, *, smoother: Smoother, model: Model, stride: int) -> Outcome:
    """Each site's dispersion. The summary is a Survey of every `stride`th site."""
    xp, dispersions = namespace(chunk.keys), smoother.dispersions(chunk)
    columns, first = (
        {name: phi[chunk.own] for name, phi in dispersions.items()},
        chunk.own.start + -chunk.start % stride,
    )
    if first >= chunk.own.stop:
        return columns, Survey(*np.empty((4, 0)), *np.empty((2, chunk["n"].shape[0], 0)))
    chunk = replace(chunk, arrays={**chunk.arrays, **dispersions})
    levels = model.levels(smoother.reads(chunk, slice(first, chunk.own.stop, stride)))
    rows = xp.concat(
        [xp.stack([levels.level, levels.depth, levels.df, levels.window]), levels.weights, levels.weighted]
    )
    found = to_host(xp.take(rows, xp.nonzero(levels.tested)[0], axis=1))
    (level, depth, df, window), cells = found[:4], np.split(found[4:], 2)
    return columns, Survey(level, depth, df, np.minimum(stride / window, 1.0), *cells)


def _estimate(chunk: Chunk, *, smoother: Smoother, model: Model, rows: NDArray[np.float64], kind: Estimate) -> Outcome:
    values = model.estimates(model.levels(smoother.reads(chunk, chunk.own)), rows, kind)
    return {str(k): column for k, column in enumerate(values)}, None


def _test(chunk: Chunk, *, smoother: Smoother, model: Model, question: Contrasts) -> Outcome:
    """The site table's columns. The summary holds the sites with reads, then observed and null candidates."""
    xp, levels, n = namespace(chunk.keys), model.levels(smoother.reads(chunk, chunk.own)), chunk.mine("n")
    columns = model.test(levels, question) | reads.support(n, question.hypothesis)
    sites = xp.nonzero(xp.abs(columns["stat"]) > CANDIDATE_SCORE)[0]
    marked = [(sites, xp.take(columns["stat"], sites), columns["diff"][None, :])]
    if question.relabelled is not None:
        marked.append(model.relabelled(levels, question, question.relabelled))
    found = [candidate_fragments(chunk, levels.tested, levels.window, *marks) for marks in marked]
    return columns, (int(xp.count_nonzero(xp.max(n, axis=0))), *found)
