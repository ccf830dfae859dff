"""The calibrated method's candidate regions, as a result keeps them: named arrays whose last axis rises by `first`.

| first, stop       | The first site's number, and the one after the last                            |
| block             | Whether it is a block. Regions of one kind do not overlap.                     |
| direction         | (tested columns, regions), of unit length                                      |
| q                 | The q-value                                                                    |
| mu1, mu2, margin  | The two levels, and half the width of their difference's 95% interval          |
| sites             | The sites that count; `reads1`, `covered1` and so on are the groups' support   |
| beyond            | Only with a genome-wide shift: whether the region goes beyond it               |
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpudss.data.table import Rows, chosen, joined
from gpudss.regions.assembly import STANDS_OUT


def concatenated(parts: Sequence[Rows]) -> Rows:
    found = joined(parts)
    return chosen(found, np.argsort(found["first"], kind="stable"))


def size(found: Rows) -> NDArray[np.float64]:
    return np.asarray(np.abs(found["mu1"] - found["mu2"]))


def within_blocks(focal: Rows, blocks: Rows) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The block that each focal region overlaps, or -1; and whether it is a change of its own there."""
    owner = blocks["first"].searchsorted(focal["stop"]) - 1
    if not len(blocks["first"]):
        return owner, owner >= 0
    block = chosen(blocks, owner)
    owner[block["stop"] <= focal["first"]] = -1
    opposed = (focal["direction"] * block["direction"]).sum(axis=0) <= 0.5
    stronger = size(focal) - np.nan_to_num(focal["margin"]) > STANDS_OUT * size(block)
    return owner, (owner >= 0) & (opposed | stronger)
