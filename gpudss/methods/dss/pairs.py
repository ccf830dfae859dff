"""Sums over the pairs of neighbouring sites in DSS's smoothed variance, with no loop over pairs."""

from gpudss.backend.arrays import Array
from gpudss.backend.fusion import fused
from gpudss.backend.operands import Counting, Deferred, Stack, Table, deferred
from gpudss.backend.scans import prefix_sums, ranks, running_sums
from gpudss.kernels.two_group import pair_flows, window_pairs

_STEP = 50
_MOST_BANDS = 100  # further pairs weigh under 3e-10


def band_count(span: int) -> int:
    return min(max(2 * (span // 2) - 1, 0) // _STEP + 1, _MOST_BANDS)


class Pairs:
    """The pairs k < l in each window without its last site, weighted by 0.8 ** floor(distance / 50).

    As the window slides, each site enters once and leaves once. A running total of the pairs that it brings and takes
    is the window's sum, and a site's partners fall in a few bands of equal weight, each a difference of running sums.
    """

    def __init__(self, keys: Array, edges: Array, span: int) -> None:
        reaches = [_STEP * band for band in range(1, band_count(span) + 1)]
        self._first, self._stop = edges[0, :], edges[1, :]
        self._bands = Stack(ranks(keys, [1 - reach for reach in reaches])), Stack(ranks(keys, reaches))

    def sum(self, loads: Array) -> Deferred:
        """For each window, the weighted sum over its pairs and the samples j of `loads[j, k] * loads[j, l]`."""
        sites, edges = Counting(loads.shape[1]), (Table(self._first), Table(self._stop))
        brought, net = fused(pair_flows)(sites, loads, running_sums(loads), *self._bands, *edges)
        return deferred(window_pairs)(running_sums(brought), Table(prefix_sums(net)), self._first, self._stop)
