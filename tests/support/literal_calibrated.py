"""The calibrated method's reads and scan as docs/statistics.md reads: one site, sample and window at a time.

It shares no code with gpudss. Sites are those of `tests.support.literal`.
"""

import math
from collections import namedtuple

import numpy as np

Weighed = namedtuple("Weighed", "y m load")  # each has a value for every sample
Window = namedtuple("Window", "place first stop size")


def weighed(site, groups):
    x, n = np.array(site.x, float), np.array(site.n, float)
    w = 1 / (1 + (n - 1) * 0.08) * (sum(n[list(group)].any() for group in groups) > 1)
    return Weighed(w * x, w * n, w * w * n)


def level(site):
    return site.y.sum() / site.m.sum() if site.m.any() else 0.0


def steadied(sites, groups):
    plain, found = [weighed(site, groups) for site in sites], []
    for i, (site, own) in enumerate(zip(sites, plain, strict=True)):
        near = [
            plain[k]
            for k in range(max(i - 2, 0), min(i + 3, len(sites)))
            if k != i and sites[k].chr == site.chr and abs(sites[k].pos - site.pos) <= 1000
        ]
        squares = []
        for j in range(len(site.n)):
            if own.m[j] and (m := sum(other.m[j] for other in near)):
                usual = sum(other.y[j] - other.m[j] * level(other) for other in near) / m
                squares.append((own.y[j] / own.m[j] - level(own) - usual) ** 2 / (1 / own.m[j] + 1 / m))
        g = (4 + max(len(squares) - 1, 0)) / (4 + sum(squares) / 0.8 / (level(own) * (1 - level(own)) + 0.02))
        found.append(Weighed(g * own.y, g * own.m, g * g * own.load))
    return found


def unit_reads(sites):
    """Like with like: each sample's methylated and total reads over some weighed sites, and the load."""
    m = sum(site.m for site in sites)
    pooled = sum(site.y.sum() for site in sites) / m.sum() if m.any() else 0.0
    y = pooled * m + sum(site.y - site.m * level(site) for site in sites)
    return np.clip(y, 0, m), m, sum(site.load.sum() for site in sites)


def scan_windows(sites, gap):
    """Windows of 4, 8, ... 128 sites that overlap by half, cut at gaps and at the ends of chromosomes."""
    found = []
    for place, site in enumerate(sites):
        index = sum(other.chr == site.chr for other in sites[:place])
        if index % 64 == 0:
            continue
        size, first, stop = 4 * math.gcd(index, 64), place, place + 1

        def joined(k):
            return 0 < k < len(sites) and sites[k].chr == sites[k - 1].chr and sites[k].pos - sites[k - 1].pos <= gap

        while first > place - size // 2 and joined(first):
            first -= 1
        while stop < place + size // 2 and joined(stop):
            stop += 1
        if stop - first >= 3:
            found.append(Window(place, first, stop, size))
    return found


def peaks(windows, score, winner):
    """The windows that no overlapping one beats: first among those from a quarter of their size, then the larger."""

    def beats(a, b):
        rivals = winner[a.place] == winner[b.place] or (abs(winner[a.place]) == 1 and abs(winner[b.place]) > 1)
        return rivals and a.first < b.stop and b.first < a.stop and score[a.place] > score[b.place]

    live = [window for window in windows if score[window.place] > 2.75]
    live = [b for b in live if not any(b.size / 4 <= a.size <= b.size and beats(a, b) for a in live)]
    return [b for b in live if not any(a.size > b.size and beats(a, b) for a in live)]


def q_values(scores, null, relabellings, windows):
    def false_share(least):
        found, chance = sum(score >= least for score in scores), windows * math.erfc(least / math.sqrt(2))
        if not relabellings:
            return chance / 2 / found
        return min((1 + sum(score >= least for score in null)) / relabellings, chance * found) / (found - 0.5)

    return [min(1, *(false_share(least) for least in scores if least <= score)) for score in scores]
