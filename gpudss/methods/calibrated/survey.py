"""What is learnt from an even sample of the units before any is tested: sample weights and variance priors."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, to_host
from gpudss.checks.excerpt import even_ranges, read_ranges
from gpudss.data.sites import Sites, end_to_end
from gpudss.data.storage import CountStorage
from gpudss.design.model import Design
from gpudss.methods.calibrated.model import Contrast, Model, Response
from gpudss.methods.calibrated.prior import Prior, f_quantile, fit_bulk, fit_prior, fixed_prior
from gpudss.methods.calibrated.reads import TERMS, Reads, Weigher
from gpudss.regions.assembly import FOCAL_GAP
from gpudss.regions.scan import ScanWindows
from gpudss.runtime.chunk import Chunk
from gpudss.stats.smoothing import Windows

Floats = NDArray[np.float64]
Priors = Sequence[Prior]  # one for each of a model's variances

_CELLS, _UNITS = 1 << 19, (1 << 13, 1 << 15)  # with more samples the priors matter less
_RANGE = 512
_ALWAYS = "level", "sites", "depth"  # the features of every prior
_KNOWN = 1.0, 1e9  # a prior that leaves a variance as the reads give it
_EDGE_DF = 50.0
_SMALL_WINDOW, _ENOUGH_WINDOWS = 8, 1000
_WEIGHED_DF, _INFLATED_DF = 3, 6  # samples are weighed from the first of these, and labellings scaled up to the second
# Least standard errors, on the arcsine scale: with few replicates, against the bulk of windows, and with neither.
_LEAST_ERROR, _BULK_ERROR, _LONE_ERROR = 0.03, 0.05, 0.08
_LARGE_EFFECT, _WIDESPREAD = 0.6, 0.18  # two people differ by this much in a smaller share of windows than this
_REAL_EXCESS, _MOST_INFLATION = 1.25, 3.0


class Surveyed(NamedTuple):
    """Units of one kind, on the host."""

    reads: Reads
    share: Floats  # of an independent unit: under 1 where they overlap


def prepared(model: Model, priors: Priors, reads: Reads) -> tuple[Response, list[tuple[Array, float]]]:
    """What each of a question's methods takes."""
    return model.response(reads), [prior.at(reads.features) for prior in priors]


class Survey:
    """Ranges of units that do not depend on the chromosomes' names or order. `source` is counts or stacked terms."""

    def __init__(self, sites: Sites, source: CountStorage | Array, weigher: Weigher, span: int = 0) -> None:
        samples, usable = len(weigher.sides), np.ones(len(sites.chromosomes), np.bool_)
        usable[list(weigher.left_out)] = False
        wanted = min(int(np.clip(_CELLS // samples, *_UNITS)), max(2 * _CELLS // samples, _RANGE))
        starts, stops = even_ranges(sites, wanted, min(_RANGE * (1 + span // 2000), wanted // 4), usable)
        self._origins = np.r_[0, np.cumsum(stops - starts)]
        index = end_to_end(starts, stops)
        if isinstance(source, CountStorage):
            parts = [tuple(map(to_host, source.read(0, 0))), *(part[1:] for part in read_ranges(source, starts, stops))]
            arrays = dict(zip("xn", map(np.hstack, zip(*parts, strict=True)), strict=True))
        else:
            runs = np.flatnonzero(np.r_[True, starts[1:] > stops[:-1], True]) if len(starts) else starts
            ends = zip(np.r_[0, starts[runs[:-1]]].tolist(), np.r_[0, stops[runs[1:] - 1]].tolist(), strict=True)
            arrays = {TERMS: np.hstack([source[..., start:stop] for start, stop in ends])}
        self._keys, self._weigher = sites.keys_at(index), weigher
        begin, end = (sites.offsets[sites.chromosome_of(starts) + k] for k in (0, 1))
        ranges = np.lexsort((starts - begin, sites.pos[end - 1], sites.pos[begin], end - begin))
        self._order = np.argsort(np.repeat(np.argsort(ranges), stops - starts), kind="stable")
        self._terms = weigher.terms(Chunk(self._keys, slice(0, len(index)), 0, arrays))[0]
        self._sums = (self._terms if TERMS in arrays else self._terms.steadied(self._keys)).running()

    def single_units(self) -> Surveyed:
        return Surveyed(self._weigher.reads(self._terms, self._keys, smoothed=False), np.ones(len(self._keys)))

    def site_windows(self, span: int) -> Surveyed:
        edges = Windows(self._keys, span).edges
        return self.single_units() if edges is None else self._windows(edges[0], edges[1], 1.0)

    def scan_windows(self, gap: int) -> Surveyed:
        windows = ScanWindows(self._keys, self._origins, gap)
        return self._windows(windows.first, windows.stop, 2.0)

    def _windows(self, first: Array, stop: Array, stride: float) -> Surveyed:
        reads = self._weigher.window_reads(self._sums, self._keys, first, stop)
        return Surveyed(reads, stride / np.maximum(stop - first, stride))

    def weighed(self, model: Model, units: Surveyed) -> Model:
        """The model with a weight for each sample, if there are enough samples to tell which are the noisy ones."""
        if _spare_samples(model) < _WEIGHED_DF:
            return model
        return model.weighed(units.reads.take(self._order), units.share[self._order])

    def for_edges(self, model: Model) -> Model:
        """With too few samples for weights, one that is unlike all the rest still counts for less in placing edges.

        It would lift the background around every region. Its test keeps it whole, or few relabellings would be left.
        """
        samples = model.design.samples
        if not 0 < _spare_samples(model) < _WEIGHED_DF:
            return model
        units = self.scan_windows(FOCAL_GAP)
        unlabelled, weighed = Model(Design(np.ones((len(samples), 1)), samples, ("mean",))), copy.copy(model)
        weighed.precisions = unlabelled.weighed(units.reads.take(self._order), units.share[self._order]).precisions
        return weighed


def _spare_samples(model: Model) -> int:
    samples, columns = model.design.matrix.shape
    return int(samples - columns)


def fitted_priors(model: Model, units: Surveyed, *, single_sites: bool = False, more: Sequence[str] = ()) -> Priors:
    """`more` features sharpen the scan's ranking of windows, but make the far tail too light for p-values."""
    fixed, features = fixed_prior(single_sites=single_sites), units.reads.features.only(*_ALWAYS, *more)
    if not any(model.replicated):
        return [fixed] * len(model.replicated)
    residuals = zip(model.residuals(model.response(units.reads)), model.replicated, strict=True)
    fit = partial(fit_prior, features, share=units.share, cautious=not more)
    return [fit(*residual) if replicated else fixed for residual, replicated in residuals]


@dataclass(frozen=True)
class ScanPriors:
    windows: Priors
    edges: Sequence[tuple[float, float]]  # the scale and degrees of freedom of a single unit's variances
    least_error: float
    breadth: float = 0.0  # what a window's size adds to its score
    inflation: Floats | None = None  # of each labelling's statistics
    widespread: bool = False  # whether unreplicated samples differ in too many windows for those to be a null

    @classmethod
    def of_sites(cls, survey: Survey, model: Model, question: Contrast, gap: int) -> "ScanPriors":
        """Edges go by the usual scatter from site to site, without what a sample's neighbouring sites share."""
        units, variances = survey.scan_windows(gap), len(model.replicated)
        scatter = np.exp(units.reads.features.scatter[units.reads.features.sites > 1.0])
        edges = [(_usual(scatter), _EDGE_DF)] * variances
        if any(model.replicated):
            return cls._replicated(units, model, question, edges)
        effects, variance = _squared_effects(model, question, units)
        sure = variance < (_LARGE_EFFECT / 4) ** 2
        widespread = np.count_nonzero(effects[sure] > _LARGE_EFFECT**2) > _WIDESPREAD * np.count_nonzero(sure)
        bulk = None if widespread else _bulk(units, effects / variance, question)
        if bulk is None:
            return cls(fitted_priors(model, units), edges, _LONE_ERROR, widespread=bool(widespread))
        return cls([bulk] * variances, edges, _BULK_ERROR)

    def of_tiles(self, survey: Survey, model: Model, question: Contrast, gap: int) -> "ScanPriors":
        """From the priors of the sites. Without replicates a block must pass what two cultures differ by."""
        units, tiles, variances = survey.scan_windows(gap), survey.single_units(), len(model.replicated)
        if any(model.replicated):
            residuals = model.residuals(model.response(tiles.reads))
            edges = [(_usual(squares[df > 0] / df[df > 0]), _EDGE_DF) for squares, df in residuals]
            own = self._replicated(units, model, question, edges)
            return replace(own, inflation=self.inflation) if own.inflation is None else own  # too few tiles to tell
        single, squares = (np.divide(*_squared_effects(model, question, each)) for each in (tiles, units))
        edges = [(float(np.mean(np.r_[1.0, single])), _EDGE_DF)] * variances
        bulk = None if self.widespread else _bulk(units, squares, question)
        return ScanPriors(fitted_priors(model, units) if bulk is None else [bulk] * variances, edges, _LONE_ERROR)

    @classmethod
    def _replicated(
        cls, units: Surveyed, model: Model, question: Contrast, edges: Sequence[tuple[float, float]]
    ) -> "ScanPriors":
        # Between two people and two, differences that no replicate shows are broad, so breadth must earn nothing.
        enough = _spare_samples(model) >= _WEIGHED_DF
        priors = fitted_priors(model, units, more=("scatter", "length") if enough else ("scatter",))
        error = _LEAST_ERROR * min(2 / _spare_samples(model) ** 0.5, 1.0)  # a large cohort can be sure of less
        return cls(priors, edges, error, float(enough), _inflation(model, question, priors, units))


def _bulk(units: Surveyed, squares: Floats, question: Contrast) -> Prior | None:
    return fit_bulk(units.reads.features.only(*_ALWAYS, "scatter"), squares, units.share, question.tested)


def _usual(variances: Floats) -> float:
    return float(np.median(variances[variances > 0])) if np.any(variances > 0) else 1.0


def _squared_effects(model: Model, question: Contrast, units: Surveyed) -> tuple[Floats, Floats]:
    """Each unit's, and its variance if the reads were all the noise."""
    effects, variance = question.effect(model.response(units.reads), [_KNOWN] * len(model.replicated))
    return np.sum(effects**2, axis=0), variance


def _inflation(model: Model, question: Contrast, priors: Priors, units: Surveyed) -> Floats | None:
    """Among few samples, something unrecorded often lines up with one labelling and raises all of its statistics.

    Each labelling is then scaled by the median of its own small windows. Some excess is allowed, for true regions.
    """
    if not question.relabellings or _spare_samples(model) >= _INFLATED_DF:
        return None
    reads = units.reads.take(np.flatnonzero(units.reads.features.sites < np.log(_SMALL_WINDOW + 0.5)))
    response, at = prepared(model, priors, reads)
    df = np.sum([df for _, df in model.residuals(response)], axis=0)
    if np.count_nonzero(df) < _ENOUGH_WINDOWS:
        return None
    usual = f_quantile(question.tested, priors[0].df + df.max(), 0.5)
    inflation = np.median(question.ratios(response, at)[:, df > 0], axis=1) / usual
    if _spare_samples(model) >= _WEIGHED_DF:
        inflation /= _REAL_EXCESS
    else:  # as at 2 v 2, whose relabellings are orthogonal to the true labels, so that true regions raise only those
        inflation[0] /= _REAL_EXCESS**2
    return np.asarray(np.clip(inflation, 1.0, _MOST_INFLATION))
