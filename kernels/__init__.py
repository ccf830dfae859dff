"""The hot arithmetic, as branch-free functions. This folder installs as `gpudss.kernels`.

A kernel is `kernel(xp, *operands)`. Its operands are float64 values for each site or for each row and site, and it
returns one value or a tuple of them. It uses + - * /, comparisons, & | ~, and from `xp` only:

- where, minimum, maximum, abs, sqrt, log, log1p, exp, asin, erfc, round, floor and isnan;
- `total` and `greatest`, the sum and the maximum over the rows, and `row()`, the row's number;
- `astype(value, "uint16")`, as an output's last step. A comparison as an output is a bool array.

`gpudss.backend.fusion.fused` runs it on any device, and `gpudss.backend.operands` has tables and other operands.
"""

from typing import Any, TypeAlias

Ops: TypeAlias = Any
Value: TypeAlias = Any
