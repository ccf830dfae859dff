"""The sum over pairs of neighbouring sites in DSS's smoothed variance, with no loop over pairs."""

from gpudss.backend.arrays import Array, beside, namespace
from gpudss.backend.fusion import fused
from gpudss.backend.scans import prefix_sums, range_sums, ranks
from gpudss.kernels.two_group import product

_STEP, _DECAY = 50, 0.8
_MOST_BANDS = 100  # further pairs weigh under 3e-10


def band_count(span: int) -> int:
    return min(max(2 * (span // 2) - 1, 0) // _STEP + 1, _MOST_BANDS)


class Pairs:
    """The pairs k < l in each window without its last site, weighted by 0.8 ** floor(distance / 50).

    As the window slides, each site enters once and leaves once. A running total of the pairs that it brings and takes
    is the window's sum, and a site's partners fall in a few bands of equal weight, each a difference of prefix sums.
    """

    def __init__(self, keys: Array, edges: Array, span: int) -> None:
        xp, sites, bands = namespace(keys), keys.shape[0], band_count(span)
        self._weights = [_DECAY**band for band in range(bands)]
        first, end = edges[0, :], edges[1, :] - 1
        self._window = xp.stack([first, end])
        site = xp.arange(sites, dtype=xp.int64, device=keys.device)
        # Site l enters when l + 1 comes in reach, and site k leaves after the window of k's last neighbour.
        earliest = xp.concat([xp.take(first, first), beside([sites], keys)])[1:]
        behind = ranks(keys, [1 - _STEP * band for band in range(bands, 0, -1)] + [0])
        self._behind = xp.maximum(behind, xp.minimum(earliest, site))
        ahead = ranks(keys, [1] + [_STEP * band for band in range(1, bands + 1)])
        self._ahead = xp.minimum(ahead, xp.maximum(xp.take(end, end), site + 1))

    def sum(self, loads: Array) -> Array:
        """For each window, the weighted sum over its pairs and the samples j of `loads[j, k] * loads[j, l]`."""
        xp, inner = namespace(loads), fused(product, summed=True)
        brought = inner(loads, range_sums(loads, self._behind, self._weights[::-1]))
        taken = inner(loads, range_sums(loads, self._ahead, self._weights))
        balance = prefix_sums(brought - taken)
        return range_sums(brought, self._window) + xp.take(balance, self._window[0, :])
