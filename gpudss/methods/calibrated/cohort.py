"""What the samples themselves show should be allowed for, before any unit is tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpudss.data.counts import Counts
from gpudss.design.model import Design
from gpudss.options.testing import Fitting


@dataclass(frozen=True)
class Adjustment:
    design: Design
    sample_table: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    notes: Sequence[str] = ()


def adjust(counts: Counts, design: Design, fitting: Fitting) -> Adjustment:
    return Adjustment(design)
