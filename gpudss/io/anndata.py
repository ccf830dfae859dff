"""Counts to and from AnnData: samples are observations and sites are variables."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpudss.backend.arrays import to_host
from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.design.variables import sorted_levels
from gpudss.errors import InputError, MissingExtraError

if TYPE_CHECKING:
    from anndata import AnnData


def to_anndata(counts: Counts) -> "AnnData":
    """A copy of the counts in host memory.

    Layers `methylated` and `total` hold the reads as 64-bit integers, which sums and products do not overflow. `X`
    is their ratio, NaN where there are none. `obs` holds the covariates, and `var` has `chr` and `pos` (1-based) under
    names such as `chr1:10469`.
    """
    try:
        from anndata import AnnData
    except ImportError:
        raise MissingExtraError.of("AnnData", "anndata") from None
    import pandas as pd

    x, n = (to_host(cells).astype(np.int64) for cells in counts.cells.read(0, len(counts)))
    var = counts.positions()
    var.index = pd.Index(var["chr"].astype(str) + ":" + var["pos"].astype(str))
    obs = pd.DataFrame({name: _column(c) for name, c in counts.covariates.items()}, index=list(counts.samples))
    level = np.divide(x, n, out=np.full(n.shape, np.nan, np.float32), where=n > 0)
    return AnnData(level, obs=obs, var=var, layers={"methylated": x, "total": n})


def _column(covariate: Covariate) -> Any:
    """Numbers stay continuous. Text becomes a factor here, or saving would choose another reference level."""
    import pandas as pd

    values = pd.Series(covariate.values, dtype=object)
    if covariate.levels is not None:
        return pd.Categorical(values, covariate.levels)
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.count() == values.count():
        return numbers.to_numpy()
    return pd.Categorical(values, sorted_levels(values.dropna().tolist()))


def from_anndata(
    adata: "AnnData", *, methylated: str = "methylated", total: str = "total", chr: str = "chr", pos: str = "pos"
) -> Counts:
    """Counts from two layers, dense or sparse, and two columns of `var`. The columns of `obs` become covariates."""
    from scipy.sparse import issparse

    for kind, present, wanted in (
        ("layer", adata.layers, {"methylated": methylated, "total": total}),
        ("var column", adata.var.columns, {"chr": chr, "pos": pos}),
    ):
        for option, name in wanted.items():
            if name not in present:
                found = ", ".join(str(key) for key in present if key is not None) or "none"  # the layer None is X
                raise InputError(f"The AnnData has no {kind} {name!r} (it has: {found}). Add it, or pass {option}=.")
    x, n = (layer.toarray() if issparse(layer) else layer for layer in (adata.layers[methylated], adata.layers[total]))
    samples = list(adata.obs_names)
    covariates = adata.obs.assign(sample=samples)
    return Counts(adata.var[chr], adata.var[pos], x.T, n.T, samples=samples, covariates=covariates)
