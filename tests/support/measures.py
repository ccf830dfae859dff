"""What is measured of a result, and the targets that it is held to."""

import numpy as np
from numpy.typing import NDArray

import gpudss

Floats = NDArray[np.float64]

LEVELS = np.array([0.05, 1e-3, 1e-5])
MOST_INFLATION = np.array([1.3, 2.5, 10.0])
LEAST_GAIN = {500: 3.0, 0: -2.0}  # points of true share over the dss method, by span
MOST_FALSE, LEAST_FOUND = 0.10, 0.75


def column(result: gpudss.Result, name: str) -> Floats:
    """A value for every site of the counts, with NaN where it was not tested."""
    return np.asarray(result.table.columns[name], np.float64)


def p_values(result: gpudss.Result) -> Floats:
    p = column(result, "pval" if "pval" in result.columns else "pvals")
    return p[~np.isnan(p)]


def inflation(p: Floats) -> Floats:
    """The share of p-values under each of LEVELS, over that level."""
    return np.array([np.mean(p < level) for level in LEVELS]) / LEVELS


def true_shares(result: gpudss.Result, truth: NDArray[np.bool_]) -> Floats:
    """The true share of the best site, of the best two, and so on."""
    order = np.argsort(-np.nan_to_num(np.abs(column(result, "stat"))), kind="stable")
    return np.cumsum(truth[order]) / np.arange(1, len(truth) + 1)


def region_scores(counts: gpudss.Counts, truth, called) -> dict[str, float]:
    """Called regions against true ones, which may have a `diff`.

    false: the calls that overlap no true region. found: the true regions that a call overlaps. f1: over sites.
    Of each found region's best call: edge, the mean error in sites; effect, the median of its difference over the
    true one; and held, how often its interval holds the true one.
    """
    if called.empty:
        return {"false": 0.0, "found": 0.0, "f1": 0.0}
    sites = counts.sites
    (a, b), (c, d) = (
        sites.inside(np.array([sites.numbers[name] for name in each["chr"]]), each["start"], each["end"])
        for each in (truth, called)
    )
    true, cover = (
        np.cumsum(np.bincount(first, minlength=len(sites) + 1) - np.bincount(stop, minlength=len(sites) + 1)) > 0
        for first, stop in ((a, b), (c, d))
    )
    shared = np.maximum(np.minimum(b[:, None], d) - np.maximum(a[:, None], c), 0)
    found = shared.any(axis=1)
    f1 = 2 * (true & cover).sum() / (true.sum() + cover.sum())
    scores = {"false": 1 - shared.any(axis=0).mean(), "found": found.mean(), "f1": f1}
    if found.any():
        best = (shared / (np.maximum(b[:, None], d) - np.minimum(a[:, None], c))).argmax(axis=1)[found]
        scores["edge"] = np.abs(np.r_[c[best] - a[found], d[best] - b[found]]).mean()
        if "diff" in truth:
            real, rows = truth["diff"].to_numpy()[found], called.iloc[best]
            scores["effect"] = np.median(np.abs(rows["diff.Methy"]) / np.maximum(np.abs(real), 1e-9))
            if "diff.lower" in rows:
                scores["held"] = np.mean((rows["diff.lower"] <= real) & (real <= rows["diff.upper"]))
    return scores
