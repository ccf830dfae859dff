"""The tested columns with their labels shuffled, whose regions show what chance alone produces.

Whatever else the design adjusts for stays with its sample, so a real pair, batch or age effect is still removed after
relabelling. The samples are taken in the order of their names, and labels only as alike or unlike. So the same
relabellings are drawn whatever the sheet's order, and whichever group is named first.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpudss.design.model import Design, Floats, Grouping, Hypothesis, Indices, Relabellings
from gpudss.design.nuisance import nuisance_factors, split
from gpudss.design.scaling import classes, complement, is_indicator, well_scaled, without
from gpudss.errors import InputError

MAX_CORRELATION = 0.4
# The bounds to fall back on. True effects leak into such relabellings, which costs power but keeps the error rate.
_WIDER = 0.75, math.inf
# Up to this many arrangements are all examined; of more, this many are drawn, and `_DRAWS_EACH` for each one wanted.
_EXAMINED = 6000
_DRAWS_EACH = 20
_BATCH_FLOATS = 200_000
_WIDE_TEST, _WIDE_COUNT = 25, 20  # a test of more columns is slow, and gets no more relabellings than this
_TIE = 1e-7
_COMPARED = "the levels compared"


class _Scheme(NamedTuple):
    """Samples swap their rows of `labels` only within every block.

    With a grouping, the groups swap their mean labels, and each group's samples swap what is left.
    """

    labels: Floats
    blocks: Sequence[Grouping]
    grouping: Grouping | None

    def slots(self) -> tuple[Floats, Indices]:
        """What is shuffled, and the strata that it stays within: a row for each sample, then for each group."""
        blocks = np.column_stack([np.zeros(len(self.labels)), *(block.codes for block in self.blocks)])
        if self.grouping is None:
            return self.labels - self.labels[0], classes(blocks)
        codes, deviations = self.grouping.codes, self.grouping.deviations(self.labels)
        varies = self.grouping.means(np.abs(deviations)).any(axis=1)
        shared = self.grouping.means(blocks[:, ~self.grouping.deviations(blocks).any(axis=0)])
        within = classes(np.column_stack([blocks, codes]))
        between = len(codes) + classes(np.column_stack([shared, varies]))
        values = np.vstack([deviations, self.grouping.means(self.labels - self.labels[0])])
        return values, classes(np.concatenate([within, between])[:, None].astype(np.float64))

    def change(self, values: Floats, orders: Indices) -> Floats:
        """(orders, samples, tested): what each order adds to the labels."""
        moved, size = values[orders] - values, len(self.labels)
        return moved if self.grouping is None else moved[:, :size] + moved[:, size + self.grouping.codes]

    def words(self) -> str:
        names = [block.name for block in self.blocks]
        if self.grouping is None:
            return f"within {' and '.join(names)}" if names else "among the samples"
        inside = self.grouping.deviations(self.labels).any()
        return f"{'within' if inside else 'by whole'} {self.grouping.name}"


def relabel(design: Design, hypothesis: Hypothesis, *, count: int, seed: int) -> Relabellings:
    """At most `count` distinct relabellings that are nearly uncorrelated with the true labels.

    Where there are no more than `count`, they are all returned and the seed plays no part. Two are the same if they
    test the same thing, as a swap of whole groups does. A design that has no such relabelling gets correlated ones.
    """
    if count < 1 or seed < 0:
        raise InputError(f"Cannot draw {count} relabellings with seed {seed}. Give 1 or more, and a seed of 0 or more.")
    count = min(count, _WIDE_COUNT) if hypothesis.contrast.shape[1] > _WIDE_TEST else count
    by_name = np.argsort(design.samples)
    free, held, tested = (part[by_name] for part in split(design, hypothesis)[0])
    others = np.linalg.qr(well_scaled(np.hstack([free, held]))[0]).Q
    effect = without(others, tested)
    schemes = list(_schemes(design, hypothesis.contrast, by_name, tested, effect))
    for limit, scheme in itertools.product((_limit(effect.shape[1]), *_WIDER), schemes):
        changes, complete = _changes(scheme, others, effect, limit, count, seed)
        if len(changes):
            ways = f"{len(changes)} way{'s' * (len(changes) > 1)}"
            which = f"all {ways} that these samples allow" if complete else f"{ways}, drawn with seed {seed}"
            note = f"To see what chance alone would find, the labels were swapped {scheme.words()} in {which}."
            note += " Each is much like the true labels, so true regions are harder to find." * (limit in _WIDER)
            return Relabellings((tested + changes)[:, np.argsort(by_name)], note)
    return Relabellings(
        np.empty((0, *tested.shape)),
        f"With these {len(effect)} samples, swapping the labels {schemes[0].words()} only repeats the true comparison, "
        "so it cannot show what chance alone would find.",
    )


def _limit(tested: int) -> float:
    """The bound on the largest canonical correlation.

    An F statistic shares what leaks from a true effect among its columns, so the odds of the squared correlation may
    grow with their number and leak no more than one column does at MAX_CORRELATION.
    """
    odds = tested * MAX_CORRELATION**2 / (1 - MAX_CORRELATION**2)
    return math.sqrt(odds / (1 + odds))


def _schemes(design: Design, contrast: Floats, by_name: Indices, tested: Floats, effect: Floats) -> Iterator[_Scheme]:
    """Ways to shuffle, from the strictest.

    The first keeps every factor that is not tested. It leaves no freedom where those factors fix the labels, as they do
    for an interaction or a crossover. The effect's own pattern is then shuffled among the samples that it involves:
    within all other factors, or else within one, the finest first.
    """

    def ordered(grouping: Grouping) -> Grouping:
        return Grouping(grouping.name, classes(grouping.codes[by_name, None].astype(np.float64)))

    used = np.asarray(contrast.any(axis=1))
    columns, grouping = design.matrix[by_name][:, used], design.grouping and ordered(design.grouping)
    factors = [ordered(factor) for factor in nuisance_factors(design, ~used)]
    untested = columns @ complement(contrast[used])
    compared = Grouping(_COMPARED, classes(untested))
    fixes = bool(is_indicator(columns).all() and compared.codes.any())
    yield _Scheme(tested, factors + [compared] * fixes, grouping)
    involved = np.abs(effect).max(axis=1) > _TIE * np.abs(effect).max()
    inside = [] if involved.all() else [Grouping(_COMPARED, involved.astype(np.intp))]
    if fixes:
        yield _Scheme(effect, factors + inside, grouping)
    if len(factors) > 1:
        for factor in sorted(factors, key=lambda factor: -factor.codes.max()):
            yield _Scheme(effect, [factor, *inside], grouping)
    if grouping is not None:
        yield _Scheme(effect, inside, grouping)


def _changes(
    scheme: _Scheme, others: Floats, effect: Floats, limit: float, count: int, seed: int
) -> tuple[Floats, bool]:
    """What up to `count` usable shuffles add to the labels, and whether there are no others.

    A usable one keeps the rank, correlates with the truth by less than `limit`, and tests something new.
    """
    values, strata = scheme.slots()
    truth, triangle = np.linalg.qr(effect)
    to_unit, found = np.linalg.inv(triangle), []
    # Two shuffles test the same thing if their projections agree, which these fixed vectors show.
    probes = np.random.default_rng(0).normal(size=(2, len(effect)))
    seen = {_fingerprints(probes, truth[None])[0]}
    batch = max(min(2 * count + 20, _BATCH_FLOATS // values.size), 1)
    for orders in _orders(classes(values), strata, _EXAMINED + _DRAWS_EACH * count, batch, np.random.default_rng(seed)):
        changes = scheme.change(values, orders)
        columns = (changes @ to_unit).transpose(1, 0, 2)
        left = without(others, columns.reshape(len(effect), -1)).reshape(columns.shape).transpose(1, 0, 2)
        bases, sizes, _ = np.linalg.svd(truth + left, full_matrices=False)
        usable = sizes[:, -1] > 1e-6 * np.maximum(sizes[:, 0], 1.0)
        usable &= np.linalg.svd(truth.T @ bases, compute_uv=False)[:, 0] < limit - _TIE
        for change, mark in zip(changes[usable], _fingerprints(probes, bases[usable]), strict=True):
            if mark not in seen:
                seen.add(mark)
                found.append(change)
        if len(found) > count:
            break
    return np.array(found[:count]), len(found) <= count


def _fingerprints(probes: Floats, bases: Floats) -> list[tuple[float, ...]]:
    return list(map(tuple, np.linalg.norm(probes @ bases, axis=2).round(5).tolist()))


def _orders(kinds: Indices, strata: Indices, most: int, batch: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Batches of orders in which slot i takes the labels of slot order[i]: every arrangement, or `most` random ones."""
    home = np.argsort(strata, kind="stable")
    members = np.split(home, np.cumsum(np.bincount(strata))[:-1])
    alike = [[rows[kinds[rows] == kind] for kind in sorted({*kinds[rows].tolist()})] for rows in members]
    ways = [math.factorial(sum(map(len, sets))) // math.prod(math.factorial(len(s)) for s in sets) for sets in alike]
    if math.prod(ways) > most:
        for _ in range(0, most, batch):
            yield np.argsort(strata + rng.random((batch, len(strata))), axis=1)[:, np.argsort(home)]
        return
    free = [(rows, _arrangements(sets)) for rows, sets in zip(members, alike, strict=True) if len(sets) > 1]
    numbers = rng.permutation(math.prod(ways))
    for first in range(0, len(numbers), batch):
        rest = numbers[first : first + batch]
        orders = np.tile(np.arange(len(strata)), (len(rest), 1))
        for rows, arrangements in free:
            rest, pick = np.divmod(rest, len(arrangements))
            orders[:, rows] = arrangements[pick]
        yield orders


def _arrangements(sets: Sequence[Indices]) -> Indices:
    """Every way to lay sets of alike slots in a row, each set as its first slot."""
    size = sum(map(len, sets))
    if len(sets) == 1:
        return np.full((1, size), sets[0][0])
    rest = _arrangements(sets[1:])
    places = np.array(list(itertools.combinations(range(size), len(sets[0]))))
    others = np.ones((len(places), size), bool)
    np.put_along_axis(others, places, False, axis=1)
    laid = np.full((len(rest), *others.shape), sets[0][0])
    laid[:, others] = np.tile(rest, len(places))
    return laid.reshape(-1, size)
