"""The search for regions: a scan of the sites, a scan of tiles of sites for blocks, and a fit of each region found."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, to_host
from gpudss.backend.scans import range_sums
from gpudss.data.table import Rows, chosen
from gpudss.kernels.reads import NEIGHBOURS
from gpudss.methods.calibrated.model import Contrast, Model
from gpudss.methods.calibrated.prior import f_quantile
from gpudss.methods.calibrated.reads import TERMS, Reads, Sums, Terms, Weigher, support
from gpudss.methods.calibrated.survey import Priors, ScanPriors, Survey, prepared
from gpudss.regions.assembly import BLOCK_GAP, FIRM, Found, Null, assembled, with_blocks
from gpudss.regions.candidates import concatenated, within_blocks
from gpudss.regions.scan import BINS, HALO, Peaks, ScanWindows
from gpudss.regions.sums import batched_totals
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.engine import Engine

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
_Marks = Callable[[Reads], Rows]

TILE = 64  # sites
SAMPLE_FLOATS = 10  # that the scan holds for each sample at a site


class Scanned(NamedTuple):
    peaks: Peaks  # by the units' numbers in the whole input
    null: Floats


@dataclass(frozen=True)
class Scanner:
    """All that the scan of one chunk of sites, or of tiles, needs."""

    weigher: Weigher
    model: Model
    edge_model: Model
    question: Contrast
    priors: ScanPriors
    offsets: Indices  # of the chromosomes
    gap: int

    @property
    def width(self) -> int:
        return SAMPLE_FLOATS * len(self.weigher.sides) + self.question.width + 40

    def scan(self, chunk: Chunk, terms: Terms, sums: Sums) -> Scanned:
        keys, start = chunk.keys, chunk.start - chunk.own.start
        first, last = self.offsets.searchsorted([start, start + keys.shape[0]], side="right")
        windows = ScanWindows(keys, self.offsets[first - 1 : last] - start, self.gap)
        reads = self.weigher.window_reads(sums, keys, windows.first, windows.stop)
        scored = self.question.scan(
            *prepared(self.model, self.priors.windows, reads),
            inflation=self.priors.inflation,
            floor=self.priors.least_error,
        )
        singles = self.edge_model.response(self.weigher.plain_reads(terms, keys))
        effects = self.question.effect(singles, self.priors.edges)
        peaks, null = windows.peaks(scored, effects, chunk.own, self.priors.breadth)
        return Scanned(peaks._replace(first=peaks.first + start, stop=peaks.stop + start), null)

    def tiles(self, chunk: Chunk, sums: Sums) -> Floats:
        """The stacked terms of the tiles that start among a chunk's own sites."""
        edges = _tile_edges(self.offsets, chunk.start, chunk.start + chunk.size) - (chunk.start - chunk.own.start)
        return sums.over(*(beside(edge, chunk.keys) for edge in edges)).stacked()

    def scan_tiles(self, chunk: Chunk) -> Outcome:
        terms, _ = self.weigher.terms(chunk)
        return {}, self.scan(chunk, terms, terms.running())


def _tile_edges(offsets: Indices, start: int, stop: int) -> Indices:
    """The (2, tiles) edges of the tiles that start from site `start` up to `stop`. Each chromosome starts a tile."""
    offsets = offsets[max(offsets.searchsorted(start, side="right") - 1, 0) : offsets.searchsorted(stop) + 1]
    begin, end = (-((offsets[:-1] - np.clip(at, offsets[:-1], offsets[1:])) // TILE) for at in (start, stop))
    owner = np.repeat(np.arange(len(begin)), end - begin)
    first = offsets[owner] + TILE * (np.arange(len(owner)) + (end - np.cumsum(end - begin))[owner])
    return np.stack([first, np.minimum(first + TILE, offsets[owner + 1])])


class Search:
    """Gathers the chunks' parts of the scan of sites, in order, and then finishes the search."""

    def __init__(self, engine: Engine, scanner: Scanner) -> None:
        self._engine, self._scanner = engine, scanner
        self._edges, self._filled = _tile_edges(engine.sites.offsets, 0, len(engine.sites)), 0
        self._tiles = engine.budget.array((Terms.rows(engine.samples), self._edges.shape[1]), np.float32)
        self._scanned: list[Scanned] = []

    def add(self, scanned: Scanned, tiles: Floats) -> None:
        self._scanned.append(scanned)
        self._tiles[..., self._filled : self._filled + tiles.shape[1]] = tiles
        self._filled += tiles.shape[1]

    def candidates(self, tested: int, groups: Mapping[str, Sequence[int]], marks: _Marks) -> Rows:
        """The state of `ScanCaller`. `marks` gives any further columns, from the regions' reads."""
        engine = self._engine
        with engine.timed("regions"):
            broad, block_priors = self._broad()
            focal, blocks = with_blocks(*self._gathered(self._scanned, tested), broad, engine.sites)
        fit = partial(self._fitted, groups=groups, marks=marks)
        parts = [fit(focal.take(at), sums, self._scanner.priors.windows) for at, sums in self._totals(focal.regions)]
        small = concatenated(parts) | {"block": np.zeros(len(focal.q), np.bool_)}
        totals = np.hstack([sums for _, sums in self._totals(blocks.regions)])
        # A block's own sites leave out the focal changes in it, so that a cluster of those does not pass for a block.
        # Where two samples differ nearly everywhere, the clusters are the blocks.
        owner, stands_out = within_blocks(small, fit(blocks, totals, block_priors))
        inner = np.flatnonzero(stands_out & (focal.q <= FIRM) & (not self._scanner.priors.widespread))
        first, stop = blocks.regions.first[owner[inner]], blocks.regions.stop[owner[inner]]
        shared = focal.regions.take(inner)
        for at, sums in self._totals(shared._replace(first=shared.first.clip(first), stop=shared.stop.clip(max=stop))):
            np.subtract.at(totals.T, owner[inner][at], sums.T)
        large = fit(blocks, totals, block_priors) | {"block": np.ones(len(blocks.q), np.bool_)}
        found = concatenated([small, large])
        return chosen(found, np.isfinite(found["mu1"]))

    def _totals(self, regions: Peaks) -> Iterator[tuple[slice, Floats]]:
        """The regions' stacked terms, then each sample's reads."""
        engine, edges = self._engine, np.stack([regions.first, regions.stop])
        rows = Terms.rows(engine.samples) + engine.samples
        return batched_totals(engine, partial(_region_sums, weigher=self._scanner.weigher), rows, edges, NEIGHBOURS)

    def _gathered(self, parts: Sequence[Scanned], windows: int) -> tuple[Peaks, Null]:
        histogram = sum((part.null for part in parts), np.zeros(BINS))
        null = Null(histogram, self._scanner.question.relabellings, windows)
        return Peaks.joined([part.peaks for part in parts]), null

    def _broad(self) -> tuple[Found, Priors]:
        """The regions of the scan of tiles, in sites, and its windows' priors."""
        engine, scanner, (first, stop) = self._engine, self._scanner, self._edges
        tiles = engine.sites.take(first)
        survey = Survey(tiles, self._tiles, scanner.weigher)
        priors = scanner.priors.of_tiles(survey, scanner.model, scanner.question, BLOCK_GAP)
        scanner = replace(scanner, priors=priors, offsets=tiles.offsets, gap=BLOCK_GAP)
        execution = replace(engine.execution, device=engine.device, scheduler=None, progress=None)
        _, parts = Engine(tiles, None, 0, execution).run(
            "blocks", scanner.scan_tiles, width=scanner.width, halo=HALO, reads={TERMS: self._tiles}, counts=False
        )
        regions, q = assembled(*self._gathered(parts, len(tiles)), tiles, BLOCK_GAP)
        return Found(regions._replace(first=first[regions.first], stop=stop[regions.stop - 1]), q), priors.windows

    def _fitted(
        self, found: Found, totals: Floats, priors: Priors, groups: Mapping[str, Sequence[int]], marks: _Marks
    ) -> Rows:
        """Candidates, with levels from their own sites."""
        scanner, (regions, q), samples = self._scanner, found, self._engine.samples
        terms = Terms.unstacked(totals[:-samples])
        first, last = map(self._engine.sites.keys_at, (regions.first, regions.stop - 1))
        reads = scanner.weigher.reads(terms, first, smoothed=True, length=last - first)
        columns = scanner.weigher.converted(scanner.question.columns(*prepared(scanner.model, priors, reads), df=True))
        error = columns.get("diff.se", np.nan)  # a test of several columns has none
        counted = {"sites": terms.sites} | support(totals[-samples:].astype(np.int64), groups)
        rows = {"first": regions.first, "stop": regions.stop, "direction": regions.direction, "q": q}
        rows |= {
            "mu1": columns["mu1"],
            "mu2": columns["mu2"],
            "margin": error * f_quantile(1, columns["df"], 0.95) ** 0.5,
        }
        return rows | {name: values.astype(np.int64) for name, values in counted.items()} | marks(reads)


def _region_sums(chunk: Chunk, edges: Array, *, weigher: Weigher) -> Floats:
    terms = weigher.terms(chunk)[0].steadied(chunk.keys).running().over(edges[0, :], edges[1, :])
    return np.vstack([terms.stacked(), to_host(range_sums(chunk["n"], edges))])
