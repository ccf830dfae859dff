"""Groups of samples fitted through the differences within them, which absorbs the groups however many there are."""

from collections.abc import Sequence

import numpy as np

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.design.model import Floats, Grouping, Indices
from gpudss.design.scaling import spans


class Couples:
    """Every two samples of one group."""

    def __init__(self, grouping: Grouping) -> None:
        sizes, codes = grouping.sizes, grouping.codes
        by_size = np.lexsort((codes, sizes[codes]))
        self._members = [by_size[sizes[codes[by_size]] == k].reshape(-1, k).T for k in sorted({*sizes.tolist()})]
        self._group = np.argsort(np.concatenate([codes[members[0]] for members in self._members]))[codes]
        ends = [members[np.array(np.triu_indices(len(members), 1))].reshape(2, -1) for members in self._members]
        self.ends: Indices = np.concatenate(ends, axis=1)  # (2, couples)
        self.with_samples: Indices = np.concatenate([np.tile(np.arange(len(codes)), (2, 1)), self.ends], axis=1)
        self.only_pairs = bool(sizes.max() == 2)

    def differences(self, columns: Floats, *, after_samples: bool = False) -> Floats:
        """Of (..., samples, k) columns."""
        found = columns[..., self.ends[0], :] - columns[..., self.ends[1], :]
        found[np.abs(found) < 1e-12] = 0.0
        return np.concatenate([columns, found], axis=-2) if after_samples else found

    def group_weights(self, weights: Array, samples: Indices) -> Array:
        """The total weight of the group of each of `samples`."""
        xp = namespace(weights)
        totals = xp.concat([xp.sum(gathered(weights, members), axis=0) for members in self._members])
        return gathered(totals, self._group[samples])


def gathered(cells: Array, rows: Indices) -> Array:
    """(*rows.shape, units)."""
    xp = namespace(cells)
    return xp.reshape(xp.take(cells, beside(rows.ravel(), cells), axis=0), (*rows.shape, cells.shape[1]))


def has_few_couples(grouping: Grouping) -> bool:
    """Whether its couples cost less than a column for each group would: many small groups, not a few large ones."""
    sizes = grouping.sizes
    return bool(sizes.max() > 1 and 2 * (sizes @ sizes) <= len(sizes) * sizes.sum())


def worth_absorbing(nuisance: Floats, factors: Sequence[Grouping]) -> Grouping | None:
    """The factor of most levels that has few couples and that the nuisance columns span."""
    finest = sorted(factors, key=lambda factor: -len(factor.sizes))
    return next((factor for factor in finest if has_few_couples(factor) and spans(nuisance, factor.members)), None)
