"""Called regions scored against a simulation's true ones."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import pack_keys

if TYPE_CHECKING:
    import pandas as pd


def region_recovery(true: "pd.DataFrame", called: "pd.DataFrame") -> tuple[float, float]:
    """The share of true regions that a called one overlaps, and the share of called ones that overlap no true one."""
    numbers = {name: k for k, name in enumerate({*true["chr"], *called["chr"]})}

    def keys(regions: "pd.DataFrame") -> NDArray[np.int64]:
        bases = pack_keys([numbers[name] for name in regions["chr"]], 0)
        return bases + regions[["start", "end"]].to_numpy(np.int64).T

    def overlapping(these: NDArray[np.int64], others: NDArray[np.int64]) -> int:
        starts, ends = np.sort(others, axis=1)
        return int(np.count_nonzero(starts.searchsorted(these[1], "right") > ends.searchsorted(these[0])))

    a, b = keys(true), keys(called)
    return overlapping(a, b) / max(len(true), 1), (len(called) - overlapping(b, a)) / max(len(called), 1)
