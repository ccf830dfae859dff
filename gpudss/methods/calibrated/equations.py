"""A design's columns as the fit takes them, and their sums against every unit's weights."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.backend.operands import Stack
from gpudss.design.model import Floats, Grouping, Indices
from gpudss.design.nuisance import Split
from gpudss.design.scaling import independent, is_indicator, well_scaled, without
from gpudss.kernels.estimable import Shape, Sums


class Rows(NamedTuple):
    """What is fitted: samples, or couples of samples."""

    weights: Array  # (rows, units)
    weighted: Array  # the weights times the response
    squares: Array  # z'Wz, and like the next (units,)
    count: Array  # of independent rows with reads


class Couples:
    """Every two samples of one group. Fitting their differences absorbs the groups, however many there are."""

    def __init__(self, grouping: Grouping) -> None:
        self.grouping, sizes, codes = grouping, grouping.sizes, grouping.codes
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


def worth_absorbing(nuisance: Floats, factors: Sequence[Grouping]) -> Grouping | None:
    """The factor of most levels that the nuisance columns span, if it has fewer couples than its columns cost."""
    for factor in sorted(factors, key=lambda factor: -len(factor.sizes)):
        sizes = factor.sizes
        if sizes.max() > 1 and 2 * (sizes @ sizes) <= len(sizes) * sizes.sum() and _spans(nuisance, factor.codes):
            return factor
    return None


def _spans(columns: Floats, codes: Indices) -> bool:
    basis = np.linalg.qr(well_scaled(columns)[0]).Q
    return bool(np.abs(without(basis, np.eye(codes.max() + 1)[codes])).max() < 1e-6)


class Columns:
    """A well-conditioned form of a split design: free nuisance, sex, held nuisance, then the tested columns.

    One tested column is scaled so that its coefficient is the difference between the two profiles.
    """

    def __init__(self, design: Split, profiles: Split, absorbed: Grouping | None, sex: Floats | None) -> None:
        samples, nuisance = len(design.tested), np.hstack(design[:2])
        self.centred = bool(nuisance.size) and _spans(nuisance, np.zeros(samples, np.intp))
        if not self.centred:  # with no intercept, a fit cannot be reached from the mean sample
            design, profiles = (
                Split(part.free[:, :0], np.hstack(part[:2]), part.tested) for part in (design, profiles)
            )
        ones = np.ones((samples, int(self.centred)))
        nuisance, first = np.hstack([ones, *design[:2]]), ones.shape[1] + design.free.shape[1]
        kept = independent(nuisance if absorbed is None else absorbed.deviations(nuisance))
        free, held = nuisance[:, :first][:, kept[:first]], np.flatnonzero(kept[first:])
        free = np.hstack([ones, free]) if absorbed is not None else free
        free = well_scaled(free)[0] if free.size else free
        self.intercept = int((free == 1).all(axis=0).argmax()) if self.centred else None
        if absorbed is not None:
            free = np.delete(free, self.intercept or 0, axis=1)
        self.sex = None if sex is None else free.shape[1]

        own, shown = (np.hstack([part.held[:, held], part.tested]) for part in (design, profiles))
        origin = (own.max(axis=0) + own.min(axis=0)) / 2 * self.centred
        own, shown, size = own - origin, shown - origin, design.tested.shape[1]
        if is_indicator(own / np.maximum(np.abs(own).max(axis=0), 1e-300)).all():
            transform = np.diag(0.5 / np.abs(own).max(axis=0))
        else:  # each column is made orthogonal to those before it, which leaves the tested coefficients' span as it is
            triangle = np.linalg.qr(np.hstack([ones, own]), mode="r")[ones.shape[1] :, ones.shape[1] :]
            transform = np.linalg.inv(triangle) * np.sign(np.diag(triangle)) * np.sqrt(samples) / 2
        if size == 1:
            transform[:, -1] /= transform[-1, -1] * (shown[0, -1] - shown[1, -1])
        own, self.profiles, self._to_tested = own @ transform, shown @ transform, transform[len(held) :, len(held) :]
        self.own, self._given = own, design.tested  # the held and the tested columns
        self.nuisance = np.hstack([free, *([] if sex is None else [sex[:, None]]), own[:, : len(held)]])

    def tested(self, relabelled: Floats) -> Floats:
        """(labellings, samples, tested): the true columns, then the relabelled ones."""
        true = self.own[:, self.own.shape[1] - self._given.shape[1] :]
        return np.concatenate([true[None], true + (relabelled - self._given) @ self._to_tested])


class _Products:
    """Products of two columns, each summed against every unit by one matrix product. Equal ones are summed once."""

    def __init__(self, columns: Sequence[Floats], couples: Sequence[tuple[int, int]]) -> None:
        """Each column is (1, rows) or (labellings, rows)."""
        self._columns, keys = columns, []
        found: dict[tuple[bool, int], tuple[int, int]] = {}
        for i, j in couples:
            product = columns[i] * columns[j] + 0.0
            varies = bool((product != product[0]).any())
            keys.append((varies, hash((product if varies else product[0]).tobytes())))
            found.setdefault(keys[-1], (i, j))
        order = {key: place for place, key in enumerate(sorted(found, key=lambda key: key[0]))}
        self.places = tuple(order[key] for key in keys)
        self.shared, self.varying = ([pair for key, pair in found.items() if key[0] == kind] for kind in (False, True))

    def sums(self, cells: Array, labellings: range) -> tuple[Stack, Stack | None]:
        xp, at = namespace(cells), slice(labellings.start, labellings.stop)
        columns = [column if len(column) == 1 else column[at] for column in self._columns]
        rows = [columns[i][:1] * columns[j][:1] for i, j in self.shared]
        sums = beside(np.concatenate(rows + [columns[i] * columns[j] for i, j in self.varying]), cells) @ cells
        shape = (len(self.varying), len(labellings), cells.shape[1])
        return Stack(sums[: len(rows), :]), Stack(xp.reshape(sums[len(rows) :, :], shape)) if self.varying else None


class Equations:
    """The normal equations of (rows, k) nuisance columns with each of (labellings, rows, tested) tested ones."""

    def __init__(self, nuisance: Floats, tested: Floats, sex: int | None = None) -> None:
        columns = [*nuisance.T[:, None], *np.ascontiguousarray(tested.transpose(2, 0, 1))]
        if not columns:  # every coefficient is absorbed
            columns = [np.zeros((1, len(nuisance)))]
        size, overlap = len(columns), np.array([column.any(axis=0) for column in columns], np.float64)
        couples = [(i, j) for i, j in np.argwhere(np.tril(overlap @ overlap.T + np.eye(size))).tolist()]
        self._gram = _Products(columns, couples)
        self._moments = _Products([*columns, np.ones((1, len(nuisance)))], [(i, size) for i in range(size)])
        self.shape = Shape(
            tuple(zip(couples, self._gram.places, strict=True)), self._moments.places, tested.shape[2], sex
        )
        self.shared = len(self._gram.shared) + len(self._moments.shared)
        self.varying = len(self._gram.varying) + len(self._moments.varying)

    def sums(self, rows: Rows, weight: Array, sex_linked: Array | None, labellings: range = range(1)) -> Sums:
        gram, moments = self._gram.sums(rows.weights, labellings), self._moments.sums(rows.weighted, labellings)
        return Sums(*gram, *moments, rows.squares, rows.count, weight, sex_linked)  # type: ignore[arg-type]


def first_labelling(sums: Sums) -> Sums:
    def first(stack: Stack | None) -> Stack | None:
        return stack and Stack(stack.array[:, 0, :])

    return sums._replace(varying_gram=first(sums.varying_gram), varying_moments=first(sums.varying_moments))  # type: ignore[arg-type]


def batches(labellings: int, size: int) -> Iterator[range]:
    return (range(first, min(first + size, labellings)) for first in range(0, labellings, size))
