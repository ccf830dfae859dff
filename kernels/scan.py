"""The scan for regions: its windows, their competition, and a region's edges. Places count units within a chunk.

`sums` holds running sums of each unit's precision, then of that times each column of its tested effect.
"""

from typing import Any

from gpudss.kernels import Ops, Value

SCALES = 6  # windows hold 4, 8, ... 128 units
LARGEST = 2 << SCALES
PROBES = 33  # the places that are tried for an edge at one time
_STEPS = 2.0**20  # scores are rounded to these, so that equal windows tie on every device
_TINY = 1e-9

_UNEVEN = 1.0  # standard errors by which a part of a window may fall short of half its effect
_CORE = 0.6  # and the rest of a window short of this share of a part's
_TEMPER = 0.7  # neighbouring sites are not quite independent
_RAGGED = 0.2  # within a region, the sites' true effects stray by this share of their mean
_DROP = 3.0  # an edge does not cross a stretch whose log likelihood is this much against it
_SPIKE = 0.8  # a short stretch with this share of its effect in one unit is that unit alone
_GAP_POWER = 0.3  # an edge is likelier in a long gap


def starts_tract(xp: Ops, keys: Any, place: Value, gap: Value) -> Value:
    """Whether a gap or an end of the chunk lies before each place."""
    distance = keys.difference(place - 1.0, place)
    return (distance > gap) | (distance == 0.0)


def _around(place: Value, starts: Any) -> tuple[Value, Value]:
    """The last of `starts` up to a place, and the next."""
    number = starts.count_below(place + 0.5)
    return starts[number - 1.0], starts[number]


def _step(xp: Ops, index: Value) -> Value:
    """The largest power of two that divides an index, which is a quarter of its window. Past the scales it is 0."""
    step: Value = 1.0
    for scale in range(1, SCALES + 1):
        divides = xp.floor(index / 2.0**scale) * 2.0**scale == index
        step = xp.where(divides, 2.0**scale * (scale < SCALES), step)
    return step


def window_edges(xp: Ops, place: Value, origins: Any, tracts: Any) -> tuple[Value, Value]:
    """One window a place, so that those of one size overlap by half. It is empty if it would hold under 3 units."""
    half, (low, high) = 2.0 * _step(xp, place - _around(place, origins)[0]), _around(place, tracts)
    first, stop = xp.maximum(place - half, low), xp.minimum(place + half, high)
    return xp.astype(first, "int32"), xp.astype(xp.where(stop - first < 3.0, first, stop), "int32")


def above(xp: Ops, score: Value, least: Value) -> Value:
    return score > least


def weighted_effects(xp: Ops, effects: Any, variance: Value) -> tuple[Value, ...]:
    precision = 1.0 / xp.maximum(variance, 1e-7)
    return precision, *(precision * effect for effect in effects)


def _effect(xp: Ops, sums: Any, first: Value, stop: Value) -> tuple[Value, list[Value], Value]:
    """The size of a stretch's mean effect, its direction, and the share of their precision that its units keep."""
    precision, *moments = (each.between(first, stop) for each in sums)
    length = xp.sqrt(sum(moment * moment for moment in moments)) + _TINY
    size = length / (precision + _TINY)
    kept = 1.0 / (1.0 + _RAGGED**2 * size * length / xp.maximum(stop - first, 1.0))
    return size, [moment / length for moment in moments], kept


def _surplus(sums: Any, direction: list[Value], level: Value, first: Value, stop: Value) -> Value:
    """The weighted sum over a stretch of the effects along a direction, less `level`."""
    precision, *moments = (each.between(first, stop) for each in sums)
    return sum(part * moment for part, moment in zip(direction, moments, strict=True)) - level * precision


def even_score(xp: Ops, place: Value, windows: Any, sums: Any, breadth: Value, begin: Value, end: Value) -> Value:
    """A window's score, or 0 where one of its parts (the rows) lacks the true labels' effect, or has most of it.

    Such a window would otherwise hide the smaller ones that fit, or join two regions.
    """
    first, stop = windows.first[place], windows.stop[place]
    size, direction, kept = _effect(xp, sums, first, stop)
    a, b = (first + xp.floor((stop - first) * share) for share in (begin, end))
    precision = sums[0].between(a, b) + _TINY
    others = xp.maximum(sums[0].between(first, stop) - precision, _TINY)
    part = _surplus(sums, direction, 0.0, a, b) / precision
    rest = size + (size - part) * precision / others
    lack = (0.5 * size - part) * xp.sqrt(precision)
    core = (_CORE * part - rest) / xp.sqrt(_CORE**2 / precision + 1.0 / others)
    worst = xp.greatest(xp.maximum(lack, core)) * xp.sqrt(kept)
    uneven = (worst > _UNEVEN) & (stop - first > 8.0) & (xp.abs(windows.winner[place]) == 1.0)
    score = xp.sqrt(windows.score[place] * windows.score[place] + breadth * xp.log((stop - first) / 8.0))
    return xp.where(uneven, 0.0, xp.round(score * _STEPS) / _STEPS)


def unbeaten(
    xp: Ops, place: Value, score: Value, scores: Any, rank: Any, windows: Any, origins: Any, ratio: Value, offset: Value
) -> Value:
    """A candidate's score, or 0 if an overlapping one with the same winner, or of the true labels, is better.

    Each row is a rival: `ratio` times as large, and `offset` windows of that size away. `rank` counts the candidates.
    """
    origin = _around(place, origins)[0]
    step = _step(xp, place - origin) * ratio
    rival = origin + (2.0 * (xp.floor((place - origin) / (2.0 * step)) + offset) + 1.0) * step
    other = scores[rank.between(0.0, rival)] * rank.between(rival, rival + 1.0)
    overlap = (windows.first[rival] < windows.stop[place]) & (windows.stop[rival] > windows.first[place])
    theirs, own = windows.winner[rival], windows.winner[place]
    leaks = (xp.abs(theirs) == 1.0) & (xp.abs(own) > 1.0)  # a true region shows faintly under a relabelling too
    alike = (step >= 1.0) & (step < 2.0**SCALES) & ((theirs == own) | leaks)
    better = (other > score) | ((other == score) & (rival < place))
    return xp.where(xp.greatest(xp.where(overlap & alike & better, 1.0, 0.0)) > 0.0, 0.0, score)


def peak_windows(xp: Ops, peak: Value, places: Any, scores: Any, windows: Any, tracts: Any) -> tuple[Value, ...]:
    """Each peak's place, score and relabellings (0 for the true labels), its window, and the limits of its edges."""
    place = places[peak]
    first, stop, (low, high) = windows.first[place], windows.stop[place], _around(place, tracts)
    crowd = xp.where(xp.abs(windows.winner[place]) == 1.0, 0.0, xp.round(16.0 * windows.crowd[place]) / 16.0)
    return place, scores[peak], crowd, first, stop, xp.maximum(low, first - LARGEST), xp.minimum(high, stop + LARGEST)


def _without_padding(xp: Ops, first: Value, stop: Value, sums: Any, unit: Value) -> tuple[Value, Value]:
    direction, place = _effect(xp, sums, first, stop)[1], xp.minimum(first + unit, stop - 1.0)
    part, whole = (_surplus(sums, direction, 0.0, *ends) for ends in ((place, place + 1.0), (first, stop)))
    most = xp.greatest(part)
    spike = xp.greatest(xp.where(part == most, place, -1.0))
    alone = (most > _SPIKE * whole) & (stop - first <= 8.0)
    return xp.where(alone, spike, first), xp.where(alone, spike + 1.0, stop)


def moved_edges(
    xp: Ops, first: Value, stop: Value, low: Value, high: Value, sums: Any, keys: Any, probe: Value, reach: Value
) -> tuple[Value, ...]:
    """Each edge's posterior mean, for a step from no effect to the stretch's own; then that effect.

    The rows are the probes, which span `reach` times the stretch on either side of an edge.
    """
    first, stop = _without_padding(xp, first, stop, sums, probe + PROBES // 2)
    size, direction, kept = _effect(xp, sums, first, stop)
    size, middle = xp.maximum(size, 0.02), xp.floor(0.5 * (first + stop))
    stride = 1.0 + xp.floor(reach * (stop - first - 1.0) / (PROBES // 2))

    def moved(edge: Value, outward: float, inner: Value, outer: Value) -> Value:
        def gain(start: Value) -> Value:
            return outward * _TEMPER * kept * size * _surplus(sums, direction, 0.5 * size, start, place)

        place = edge + outward * stride * probe
        depth = outward * (place - inner)
        valid = (depth >= 0.0) & (outward * (outer - place) >= 0.0)
        stretches = [gain(place - outward * xp.minimum(stride * steps, depth)) for steps in (2.0, 6.0, 16.0)]
        blocked = valid & (xp.minimum(xp.minimum(stretches[0], stretches[1]), stretches[2]) < -_DROP)
        valid = valid & (probe <= -xp.greatest(xp.where(blocked, -probe, -1e9)))
        gap = keys.difference(place - 1.0, place)
        gap = xp.where(gap > 0.0, xp.minimum(gap, 1e4), 1e4)
        belief = xp.where(valid, gain(inner) + _GAP_POWER * xp.log(gap + 20.0), -1e300)
        chance = xp.exp(xp.maximum(belief - xp.greatest(belief), -40.0))
        return edge + outward * stride * xp.round(xp.total(chance * probe) / xp.total(chance))

    return moved(first, -1.0, middle, low), moved(stop, 1.0, middle + 1.0, high), *(size * part for part in direction)


def zero_if_nan(xp: Ops, sign: Value, value: Value) -> Value:
    return xp.where(xp.isnan(sign), 0.0, value)
