"""Samples that look like members of another group than the sheet says."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from gpudss.checks.excerpt import ENOUGH, Excerpt, Floats, Indices, Mask
from gpudss.checks.spans import span
from gpudss.stats.pooled import ratio

# A marker is a window where the groups differ by this much, and by this many standard errors.
_MARKER_DIFFERENCE, _MARKER_T, _LEAST_MARKERS = 0.15, 6.0, 5
# Cell composition moves many windows a little and a few by much. Groups have markers at a good share of the windows
# that differ at all, or of the genome.
_DIFFERING_T, _OF_DIFFERING, _OF_ALL = 4.0, 0.3, 0.04
_SEARCHED = 20  # in a study up to this size, a swap hides the markers, so every swap is tried
_MOST_COLUMNS = 3
_APART = 3.5  # standard deviations
_CLEARLY = 3  # a swap must give this many times the markers of the sheet's groups, and of any other swap


def misplaced(excerpt: Excerpt, rows: Indices, second: Mask, others: Floats, known: Sequence[Indices]) -> Indices:
    """Those of the samples `rows`, in two groups, that belong with the other group.

    `second` marks one group among them, and `others` holds their rows of the design without the groups. `known` has the
    samples' codes in each column of the sheet: a parting that one of them explains, such as a batch, is no swap.
    """
    if min(second.sum(), (~second).sum()) < 2:
        return rows[:0]
    weight = excerpt.weight[rows]
    used = (weight >= ENOUGH).mean(0) >= 0.9
    if used.sum() < _LEAST_MARKERS:
        return rows[:0]
    level, weight, stretch = excerpt.level[rows][:, used], weight[:, used], excerpt.stretch[used]
    known = [
        codes
        for column in known
        if 2 <= (codes := np.unique(column[rows], return_inverse=True)[1]).max() + 1 <= len(rows) / 2
    ]
    # Persons and batches often differ by more than the groups, so those of the sheet are allowed for in turn.
    crossed = [np.eye(codes.max() + 1)[codes] for codes in known if not _explains(codes, second)]
    rank = 0
    for extra in [others[:, :0], *crossed[:_MOST_COLUMNS]]:
        markers = _Markers(level, weight, np.hstack([others, extra]))
        if markers.rank != rank and (strays := _strays(markers, second, stretch, known)).any():
            return rows[strays]
        rank = rank or markers.rank
    return rows[:0]


def _strays(markers: "_Markers", second: Mask, stretch: Indices, known: Sequence[Indices]) -> Mask:
    groups = second
    if len(second) <= _SEARCHED:
        tried = [second, *(g for g in _swaps(second) if not any(_explains(codes, g) for codes in known))]
        found = np.array([len(np.unique(stretch[markers.of(g)])) for g in tried])
        best = int(found.argmax())
        rivals = [found[k] for k, g in enumerate(tried) if _resemblance(g, tried[best]) < 0.6 or k == 0]
        groups = tried[best] if found[best] >= _CLEARLY * max(rivals) else second
    marker, differing = markers.of(groups), markers.of(groups, 0.0, _DIFFERING_T)
    enough = min(_OF_DIFFERING * differing.sum(), _OF_ALL * len(marker))
    if len(np.unique(stretch[marker])) < _LEAST_MARKERS or marker.sum() < enough:
        return np.zeros_like(second)
    # How far each sample lies towards the other group, which is at 1.
    towards = markers.departures(groups, marker) * np.where(groups, -1, 1)
    # A stray stands apart from its group, even where that varies widely, as tumours of unequal purity do.
    spread = np.maximum(_spread(towards), np.where(groups, _spread(towards[groups]), _spread(towards[~groups])))
    return (groups ^ (towards > np.maximum(0.5, _APART * spread))) != second


def _spread(values: Floats) -> float:
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


class _Markers:
    def __init__(self, level: Floats, weight: Floats, others: Floats) -> None:
        self._basis = span(others, scaled=True)
        self.rank = self._basis.shape[1]
        self._df = len(level) - self.rank - 1
        self._level = self._without_others(level)
        self._squares = np.square(self._level).sum(0)
        mean = np.clip(level.mean(0), 0.05, 0.95)
        self._noise = mean * (1 - mean) / weight.mean(0)

    def _without_others(self, values: Floats) -> Floats:
        return values - self._basis @ (self._basis.T @ values)

    def of(self, groups: Mask, least: float = _MARKER_DIFFERENCE, t: float = _MARKER_T) -> Mask:
        """The markers of a parting."""
        labels = self._without_others(groups.astype(np.float64))
        if (size := labels @ labels) < 1e-6 or self._df < 1:
            return np.zeros(len(self._squares), bool)
        difference = labels @ self._level / size
        explained = size * difference**2
        variance = (self._squares - explained + self._noise) / (self._df + 1)
        return (np.abs(difference) >= least) & (explained > t**2 * variance)

    def departures(self, groups: Mask, marker: Mask) -> Floats:
        """Each sample's median departure from what the others predict, in units of the groups' difference."""
        labels, level = self._without_others(groups.astype(np.float64)), self._level[:, marker]
        residual = level / (labels @ level / (labels @ labels)) - labels[:, None]
        free = 1 - np.square(self._basis).sum(1) - labels**2 / (labels @ labels)
        return ratio(np.median(residual, axis=1), np.where(free > 1e-6, free, 0))


def _swaps(second: Mask) -> Iterator[Mask]:
    """The groups after one sample has moved or two have changed places, each parting once."""
    seen, every = set(), np.arange(len(second))
    for moved in (*zip(every), *itertools.product(every[second], every[~second])):
        groups = second ^ np.isin(every, moved)
        if min(groups.sum(), (~groups).sum()) >= 2 and (key := (groups ^ groups[0]).tobytes()) not in seen:
            seen.add(key)
            yield groups


def _resemblance(one: Mask, other: Mask) -> float:
    return abs(float(np.corrcoef(one, other)[0, 1]))


def _explains(codes: Indices, groups: Mask) -> bool:
    """Whether a column tells these groups apart."""
    return not set(codes[groups].tolist()) & set(codes[~groups].tolist())
