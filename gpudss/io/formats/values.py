"""Positions and reads from whichever columns a format has."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import MAX_POSITION
from gpudss.data.storage import MAX_DEPTH
from gpudss.io.formats.catalogue import Format
from gpudss.io.formats.parse import Columns


def positions(columns: Columns, place: int, format: Format) -> NDArray[np.uint32]:
    """The 1-based positions."""
    pos = columns.numbers[place]
    if format.zero_based:
        columns.refuse(pos == MAX_POSITION, f"the position is above the limit of {MAX_POSITION:,}. Check the row.")
        return pos + np.uint32(1)
    remedy = "--format bismark_zero_report" if format.name == "bismark_cytosine_report" else "its --format"
    columns.refuse(
        pos == 0, f"the position is 0, but a {format.title} counts from 1. "
        f"If the file is 0-based, give {remedy} or add 1 to every position."
    )  # fmt: skip
    return pos


def reads(columns: Columns, places: Mapping[str, int], *, any_modification: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Methylated and total reads. Those with another modification are in the total; or, if asked, in both."""
    numbers = {role: columns.numbers[place] for role, place in places.items() if place in columns.numbers}
    if absent := [columns.absent[place] for place in places.values() if place in columns.absent]:
        present = ~np.logical_or.reduce(absent)
        numbers = {role: values * present for role, values in numbers.items()}
    total = numbers.get("total")
    if total is None:
        total = numbers["methylated"]
        for more in (numbers[role] for role in ("unmethylated", "otherwise") if role in numbers):
            total = total + more
            columns.refuse(total < more, f"the depth is above the limit of {MAX_DEPTH:,}. Check the row.")
    methylated = numbers["methylated"] if "methylated" in numbers else _from_share(columns, numbers)
    if any_modification:
        methylated = methylated + numbers["otherwise"].astype(np.uint64)
    if "total" in numbers:
        problem = "there are more methylated reads ({}) than reads ({}). The total must count all reads"
        columns.refuse(methylated > total, f"{problem}: check the columns.", methylated, total)
    if (group := numbers.get("group")) is not None:
        columns.refuse(group == 0, "the group has no CpGs. Mend or remove the row.")
        methylated, total = (np.rint(counts / group).astype(np.uint32) for counts in (methylated, total))
    return methylated, total


def _from_share(columns: Columns, numbers: Mapping[str, NDArray[Any]]) -> NDArray[np.uint32]:
    role, scale = ("percent", 100) if "percent" in numbers else ("fraction", 1)
    share, total = numbers[role], numbers["total"]
    valid = (share >= 0) & (share <= scale)
    if not valid.all():
        problem = f"the {role} is {{}}, not from 0 to {scale}. Check the row, and --format if many are like it."
        columns.refuse(~valid & (total > 0), problem, share)
        share = np.where(valid, share, 0)
    return np.rint(share * total / scale).astype(np.uint32)
