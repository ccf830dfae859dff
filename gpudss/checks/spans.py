"""The spaces that a design's columns span."""

import numpy as np

from gpudss.checks.excerpt import Floats
from gpudss.design.scaling import complement
from gpudss.stats.pooled import ratio


def span(columns: Floats, *, scaled: bool = False) -> Floats:
    """An orthonormal basis of any columns. Unless they are `scaled` already, their sizes play no part."""
    basis, sizes, _ = np.linalg.svd(columns if scaled else ratio(columns, np.abs(columns).max(0)), full_matrices=False)
    return basis[:, sizes > 1e-9]


def untested(matrix: Floats, contrast: Floats) -> Floats:
    """Columns that span the design where the hypothesis holds."""
    return matrix @ complement(contrast)
