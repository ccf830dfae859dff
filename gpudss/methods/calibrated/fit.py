"""The calibrated method's passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, namespace
from gpudss.backend.fusion import fused
from gpudss.data.sites import PooledRegions
from gpudss.data.table import Rows
from gpudss.design.model import Design, Hypothesis, Relabellings
from gpudss.design.relabel import relabel
from gpudss.kernels import reads as kernels
from gpudss.methods._fit import NO_RANK, Estimate, Findings, Fit
from gpudss.methods.calibrated.cohort import Adjustment, adjust
from gpudss.methods.calibrated.model import Contrast, Model, Response
from gpudss.methods.calibrated.reads import TERMS, Sums, Terms, Weigher, sides, support, support_groups
from gpudss.methods.calibrated.search import SAMPLE_FLOATS, Scanner, Search
from gpudss.methods.calibrated.survey import Priors, ScanPriors, Survey, fitted_priors, prepared
from gpudss.options.testing import PERMUTATIONS, SEED, Fitting, Relabelling
from gpudss.regions.assembly import FOCAL_GAP
from gpudss.regions.scan import HALO
from gpudss.regions.sums import batched_totals
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine
from gpudss.stats.smoothing import Windows

# A small study gets more relabellings than the usual, so that the seed matters little where regions are few.
_MOST_PERMUTATIONS, _RELABELLED_SITES = 200, 5_000_000
_NO_REPLICATES = "There are no replicates: the test compares these samples, not the groups that they come from."


@dataclass(frozen=True)
class _Table:
    """How the table's rows are fitted. Each is a site's window, a site alone or a given region."""

    weigher: Weigher
    model: Model
    priors: Priors
    span: int

    @property
    def reach(self) -> int:
        return self.span // 2 + kernels.NEIGHBOUR_REACH if self.span else 0

    def prepared(self, chunk: Chunk, terms: Terms, sums: Sums | None, has_reads: Array) -> tuple[Response, Any]:
        if self.span:
            edges: Array = Windows(chunk.keys, self.span, chunk.own).edges
            stop = fused(kernels.stop_if_read)(edges[0, :], edges[1, :], has_reads[chunk.own])
            sums = sums or terms.steadied(chunk.keys).running()
            reads = self.weigher.window_reads(sums, chunk.keys, edges[0, :], stop, chunk.own)
        else:
            reads = self.weigher.reads(terms.take(chunk.own), chunk.keys[chunk.own], smoothed=False)
        return prepared(self.model, self.priors, reads)


class CalibratedFit(Fit):
    """A test surveys the counts, makes one pass for its table and all its relabellings, and fits its regions."""

    @classmethod
    def check(cls, design: Design, fitting: Fitting) -> None:
        """It fits any design of full rank."""

    @classmethod
    def least_floats(cls, design: Design, fitting: Fitting) -> int:
        return 0 if fitting.pooled else 3 * HALO * SAMPLE_FLOATS * len(design.samples)

    def _fit(self) -> None:
        if not all(Model(self.design).replicated):
            self.notes.append(_NO_REPLICATES)
        if self.span and self.fitting.span is None and not self.counts.provenance.get("smooth", True):
            self.span = 0
            self.notes.append("Sites are tested one by one, as neighbours do not share this mark. --span smooths them.")

    def _surveyed(
        self, adjustment: Adjustment, groups: Sequence[Sequence[int]] = ()
    ) -> tuple[_Table, Survey, dict[str, Array]]:
        """Also gives what a pass must read beside the counts: given regions' terms."""
        sites, compared = self.engine.sites, sides(len(self.design.samples), groups)
        weigher = Weigher(compared, adjustment.failure, adjustment.left_out, adjustment.sex_linked)
        stored = {TERMS: self._pooled_terms(sites, weigher)} if isinstance(sites, PooledRegions) else {}
        with self.engine.timed("prior"):
            survey = Survey(sites, stored.get(TERMS, self.counts.cells), weigher, self.span)
            units = survey.site_windows(self.span)
            model = survey.weighed(Model(adjustment.design), units)
            priors = fitted_priors(model, units, single_sites=not self.span and not stored)
        return _Table(weigher, model, priors, self.span), survey, stored

    def _pooled_terms(self, regions: PooledRegions, weigher: Weigher) -> Array:
        counts, places, rows = self.counts, regions.places(slice(0, len(regions))), Terms.rows(self.engine.samples)
        engine = Engine(counts.sites, counts.cells, len(counts.samples), self.engine.execution)
        edges = counts.sites.inside(places["chr"], places["start"], places["end"])
        terms = self.engine.budget.array((rows, len(regions)), np.float64)
        for at, totals in batched_totals(engine, partial(_summed_terms, weigher=weigher), rows, edges):
            terms[..., at] = totals
        engine.close()
        return terms

    def _estimate(self, rows: NDArray[np.float64], kind: Estimate) -> Sequence[Array]:
        table, _, stored = self._surveyed(adjust(self.cohort, self.design, None, self.fitting))
        estimate, width = partial(_estimate, table=table, rows=rows, kind=kind), self._width(table) + 3 * len(rows)
        return list(self.engine.run("estimates", estimate, width=width, reach=table.reach, reads=stored)[0].values())

    def _width(self, table: _Table) -> int:
        return 6 * self.engine.samples + table.model.width + 20

    def _relabellings(
        self, design: Design, hypothesis: Hypothesis, relabelling: Relabelling
    ) -> tuple[Relabellings | None, int, int]:
        seed, count = SEED if relabelling.seed is None else relabelling.seed, relabelling.permutations
        if count is None:
            count = min(max(_RELABELLED_SITES // max(len(self.engine.sites), 1), PERMUTATIONS), _MOST_PERMUTATIONS)
        if self.fitting.pooled or not count:
            return None, 0, seed
        with self.engine.timed("relabel"):
            return relabel(design, hypothesis, count=count, seed=seed), count, seed

    def _test(self, hypothesis: Hypothesis, relabelling: Relabelling) -> Findings:
        engine, groups = self.engine, support_groups(hypothesis, len(self.design.samples))
        with engine.timed("cohort"):
            adjustment = adjust(self.cohort, self.design, hypothesis, self.fitting)
        relabellings, count, seed = self._relabellings(adjustment.design, hypothesis, relabelling)
        table, survey, stored = self._surveyed(adjustment, hypothesis.groups)
        question = table.model.question(hypothesis, relabellings if any(table.model.replicated) else None)
        scanner = None if stored else self._scanner(table, survey, question)
        search = scanner and Search(engine, scanner)
        del survey

        def tally(summary: tuple[int, int, Any]) -> tuple[int, int]:
            if search:
                search.add(*summary[2])
            return summary[:2]

        test = partial(_test, table=table, question=question, groups=groups, scanner=scanner)
        width, halo = (scanner.width, HALO) if scanner else (self._width(table) + question.width, 0)
        columns, tallies = engine.run("test", test, width=width, reach=table.reach, halo=halo, reads=stored, fold=tally)
        with_reads, tested = np.sum(tallies, axis=0).tolist()
        controls = int(np.diff(engine.sites.offsets)[list(adjustment.left_out)].sum())
        unread = len(engine.sites) - with_reads - controls
        dropped = {"on an unmethylated control": controls, "no sample has reads": unread, NO_RANK: with_reads - tested}
        priors = {"variances": [prior.describe() for prior in table.priors], "weights": table.model.precisions.tolist()}
        details: dict[str, Any] = {"priors": priors}
        candidates: Rows = {}
        notes = list(adjustment.notes)
        if search:
            candidates = search.candidates(tested, groups, lambda reads: adjustment.marks(reads.y, reads.m))
            note = relabellings.note if relabellings is not None else "No relabellings were asked for."
            details["relabellings"] = {"count": question.relabellings, "note": note}
            if not question.relabellings and all(table.model.replicated):
                notes.append(f"{note} The regions' q-values rest on the model alone.")
        settings = {
            "permutations": count,
            "seed": seed,
            "hidden": self.fitting.hidden,
            "on_levels": self.design.on_levels,
        }
        return Findings(
            columns, dropped, settings, details, groups, candidates, notes, adjustment.remarks, adjustment.sample_table
        )

    def _scanner(self, table: _Table, survey: Survey, question: Contrast) -> Scanner:
        with self.engine.timed("prior"):
            priors = ScanPriors.of_sites(survey, table.model, question, FOCAL_GAP)
            edge_model = survey.for_edges(table.model)
        return Scanner(table.weigher, table.model, edge_model, question, priors, self.engine.sites.offsets, FOCAL_GAP)


def _summed_terms(chunk: Chunk, edges: Array, *, weigher: Weigher) -> NDArray[np.float64]:
    return weigher.terms(chunk)[0].running().over(edges[0, :], edges[1, :]).stacked()


def _estimate(chunk: Chunk, *, table: _Table, rows: NDArray[np.float64], kind: Estimate) -> Outcome:
    terms, has_reads = table.weigher.terms(chunk)
    found = table.model.estimates(*table.prepared(chunk, terms, None, has_reads), rows)
    columns = {f"mu{k}": column for k, column in enumerate(found[("value", "error", "level").index(kind)])}
    return table.weigher.converted(columns) if kind == "level" else columns, None


def _test(
    chunk: Chunk, *, table: _Table, question: Contrast, groups: Mapping[str, Sequence[int]], scanner: Scanner | None
) -> Outcome:
    """The table's columns. The summary holds the units with reads, those tested, and the chunk's part of the search."""
    xp, (terms, has_reads) = namespace(chunk.keys), table.weigher.terms(chunk)
    sums = terms.steadied(chunk.keys).running() if scanner else None
    columns = table.weigher.converted(question.columns(*table.prepared(chunk, terms, sums, has_reads)))
    columns |= support(chunk.mine("n"), groups)
    counts = has_reads[chunk.own], columns["stat"] == columns["stat"]
    found = (scanner.scan(chunk, terms, sums), scanner.tiles(chunk, sums)) if scanner and sums else None
    return columns, (*(int(xp.count_nonzero(each)) for each in counts), found)
