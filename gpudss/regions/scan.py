"""One chunk's part of the scan: windows of every size, the peaks among their scores, and the peaks' edges.

The units are sites or, for blocks, tiles of sites. Nothing here knows the design.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, to_host
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Counting, Stack, Table
from gpudss.backend.scans import nonzero, running_sums
from gpudss.kernels import scan as kernels

Floats = NDArray[np.float64]

HALO = 2 * kernels.LARGEST  # the units on either side that a window's fate and edges depend on
LEAST_SCORE = 2.75
BINS_A_SCORE, BINS = 128, 1280  # of the null's histogram
_LEAST_PEAKS = 32  # fewer would not run as compiled code
_UNIT = 2.0**-20


def _rows(pairs: list[tuple[float, float]]) -> tuple[Floats, ...]:
    return tuple(np.array(column, np.float64)[:, None] for column in zip(*pairs, strict=True))


_PARTS = _rows([(start / 8, (start + width) / 8) for width in (1, 2, 4) for start in range(9 - width)])
_NO_LARGER = _rows([(1, -1), (1, 1), *((1 / 2, k) for k in range(-3, 3)), *((1 / 4, k) for k in range(-5, 5))])
_LARGER = _rows([(2**scale, k) for scale in range(1, kernels.SCALES) for k in (-1, 0, 1)])
_PROBES = np.arange(kernels.PROBES, dtype=np.float64)[:, None] - kernels.PROBES // 2
_REACHES = 1.0, 1.0, 0.125, 0.0


class Peaks(NamedTuple):
    """Stretches that differ under the true labels."""

    first: NDArray[np.int64]
    stop: NDArray[np.int64]
    score: Floats
    effect: Floats  # (tested columns, peaks), on the scale of the fit

    @property
    def size(self) -> Floats:
        return np.asarray(np.linalg.norm(self.effect, axis=0))

    @property
    def direction(self) -> Floats:
        return self.effect / np.maximum(self.size, 1e-9)

    def take(self, index: Any) -> "Peaks":
        return Peaks(self.first[index], self.stop[index], self.score[index], self.effect[:, index])

    @staticmethod
    def joined(parts: "list[Peaks]") -> "Peaks":
        return Peaks(*(np.concatenate(values, axis=-1) for values in zip(*parts, strict=True)))


class _Scored(NamedTuple):
    first: Table
    stop: Table
    score: Table
    winner: Table
    crowd: Table


class ScanWindows:
    """One window for each unit. They are laid out from the `origins` (rising places, the first at most 0), so that
    a chromosome has the same windows wherever it lies, and they end at gaps over `gap` bp."""

    def __init__(self, keys: Array, origins: NDArray[np.int64], gap: int) -> None:
        self._keys, size = Table(keys), keys.shape[0]
        self._origins = Table(origins.astype(np.float64))
        self._tracts = Table(nonzero(fused(kernels.starts_tract)(self._keys, Counting(size + 1), gap)))
        self.first, self.stop = fused(kernels.window_edges)(Counting(size), self._origins, self._tracts)

    def peaks(
        self, scored: Sequence[Array], effects: tuple[Array, Array], own: slice, breadth: float = 0.0
    ) -> tuple[Peaks, Floats]:
        """The true labels' peaks among the windows `own`, and the histogram of the relabellings' peaks.

        `scored` holds each window's best score over all labellings; a number that tells the labellings and directions
        apart, and is 1 or -1 for the true labels; and how many relabellings are about as strong as that best, for which
        its peak then counts. `effects` are the single units' (columns, units) effects and their variances. `breadth`
        times the log of a window's size is added to its squared score, since small windows are the more numerous.
        """
        weighted = fused(kernels.weighted_effects)(Stack(effects[0]), effects[1])
        sums = [running_sums(values, unit=_UNIT) for values in weighted]
        windows = _Scored(*map(Table, (self.first, self.stop, *scored)))
        is_candidate = fused(kernels.above)(scored[0], LEAST_SCORE)
        places, rank = nonzero(is_candidate), running_sums(is_candidate, unit=1.0)
        score = fused(kernels.even_score)(places, windows, sums, breadth, *_PARTS)
        for rivals in _NO_LARGER, _LARGER:  # in this order, a large window that has lost hides no small one
            score = fused(kernels.unbeaten)(places, score, Table(score), rank, windows, self._origins, *rivals)

        described = partial(_peak_windows, places=places, scores=score, windows=windows, tracts=self._tracts)
        numbers = nonzero(fused(kernels.above)(score, 0.0))
        place, score, crowd = map(to_host, described(numbers)[:3])
        mine = (place >= own.start) & (place < own.stop)
        null, true = np.bincount(score_bins(score[mine]), crowd[mine], BINS).astype(float), mine & (crowd == 0)
        found = np.zeros((1 + len(sums), 0))
        if count := int(np.count_nonzero(true)):
            padded = np.resize(to_host(numbers)[true], max(count, _LEAST_PEAKS))
            found = self._edges(*described(beside(padded, numbers))[3:], sums=sums)[:, :count]
        return Peaks(found[0].astype(np.int64), found[1].astype(np.int64), score[true], found[2:]), null

    def _edges(self, first: Array, stop: Array, *limits: Array, sums: Sequence[Any]) -> Floats:
        """The rows are each stretch's first unit, its stop, and its effect."""
        for reach in _REACHES:
            first, stop, *effect = fused(kernels.moved_edges)(first, stop, *limits, sums, self._keys, _PROBES, reach)
        return np.stack([to_host(values) for values in (first, stop, *effect)])


def _peak_windows(numbers: Array, *, places: Array, scores: Array, windows: _Scored, tracts: Table) -> Any:
    return fused(kernels.peak_windows)(numbers, Table(places), Table(scores), windows, tracts)


def score_bins(scores: Floats) -> NDArray[np.int64]:
    return np.minimum(scores * BINS_A_SCORE, BINS - 1).astype(np.int64)
