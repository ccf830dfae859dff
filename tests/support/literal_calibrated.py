"""The calibrated method as docs/statistics.md reads: one site, sample and relabelling at a time.

It shares no code with gpudss. Sites are those of `tests.support.literal`.
"""

import math
import statistics
from collections import Counter, namedtuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from tests.support.literal import LEAST_LOG_PHI, MOST_LOG_PHI, benjamini_hochberg, windows

# A tested site. `m` and `z` have a value for each sample that is `covered`.
Levels = namedtuple("Levels", "site covered m z level depth sampling stretch df window")


def dispersion(site, near):
    """The peak of the log posterior that lies uphill of the prior's mean."""
    own = (np.sum([other.x for other in near], axis=0) + 0.5) / (np.sum([other.n for other in near], axis=0) + 1)

    def slope(t):
        s = math.exp(-t) - 1
        by_s = sum(
            sign * share * (special.digamma(share * s + k) - special.digamma(share * s))
            for x, n, mu in zip(site.x, site.n, own, strict=True)
            for sign, share, k in [(1, mu, x), (1, 1 - mu, n - x), (-1, 1, n)]
        )
        return -(s + 1) * by_s - (t + 2.5) / 1.3**2

    rising = slope(-2.5) > 0
    steps = np.linspace(-2.5, MOST_LOG_PHI if rising else LEAST_LOG_PHI, 20)
    past = next((k for k, t in enumerate(steps) if (slope(t) > 0) != rising), None)
    return math.exp(steps[-1] if past is None else optimize.brentq(slope, steps[past - 1], steps[past]))


def levels(sites, design, span):
    near = windows(sites, span // 2)
    phi = [dispersion(site, [sites[k] for k in near[i]]) if span else 0.08 for i, site in enumerate(sites)]
    n, rate, gain = np.array([site.n for site in sites]), 1, 1
    if span and len(design) > design.shape[1]:
        depth = np.array([reads[reads > 0].mean() for reads in n.T])
        usual = stats.gmean(depth)
        rate, gain = usual / depth, (1 + (usual - 1) * 0.08) / (1 + (depth - 1) * 0.08)
    w = [gain / (1 + (rate * n[i] - 1) * phi[i]) for i in range(len(sites))]
    found = []
    for site, window in zip(sites, near, strict=True):
        y, m = sum(w[k] * sites[k].x for k in window), sum(w[k] * sites[k].n for k in window)
        covered = m > 0
        if not any(site.n) or np.linalg.matrix_rank(design[covered]) < design.shape[1]:
            continue
        y, m = y[covered], m[covered]
        level = y.sum() / m.sum()
        pull = 1 + 2 * (0.2 if span else 1.8) / m.mean()
        extra = 2 * pull * level * (1 - level) / (pull**2 - (2 * level - 1) ** 2)
        z = np.arcsin((2 * y - m) / (pull * m + extra))
        sampling = sum(np.sum(w[k] ** 2 * sites[k].n) for k in window) / m.sum() / pull**2
        rest = sampling, pull + extra / m.mean(), len(m) - design.shape[1], sum(any(sites[k].n) for k in window)
        found.append(Levels(site, covered, m, z, min(level, 1 - level), m.sum(), *rest))
    return found


def fit(at, design, precisions):
    """The coefficients, (X'WX)^-1, and each covered sample's weighted squared residual and leverage."""
    rows, weights = design[at.covered], at.m * precisions[at.covered]
    inverse = np.linalg.inv(rows.T @ np.diag(weights) @ rows)
    beta = inverse @ rows.T @ (weights * at.z)
    return beta, inverse, weights * (at.z - rows @ beta) ** 2, weights * np.diag(rows @ inverse @ rows.T)


def sample_weights(tested, design):
    usable, precisions = [at for at in tested if at.df], np.ones(len(design))
    for _ in range(5 if usable else 0):
        fits = [fit(at, design, precisions) for at in usable]
        usual = sum(errors.sum() for _, _, errors, _ in fits) / sum(at.df for at in usable) + 1e-6
        seen, expected = np.zeros((2, len(design)))
        for at, (_, _, errors, leverage) in zip(usable, fits, strict=True):
            seen[at.covered] += errors * (at.df + 4) / (errors.sum() + 4 * usual) / at.window
            expected[at.covered] += (1 - leverage) / at.window
        seen += 1e-6 * expected
        precisions = (expected + 20) / (seen * expected.sum() / seen.sum() / precisions + 20)
        precisions = np.clip(precisions / stats.gmean(precisions), 1 / 4, 4)
    precisions = np.minimum(precisions, statistics.median_high(precisions)) ** 1.15
    return precisions / stats.hmean(precisions)


def variance_prior(tested, design, precisions, span):
    """s0 and d0 of an input that is small enough for one stratum."""
    if len(design) == design.shape[1]:
        return (1, 20) if span else (0.55, 8)
    variances = [(fit(at, design, precisions)[2].sum() / at.df, at) for at in tested if at.df]
    independent = Counter()
    for _, at in sorted(variances, key=lambda pair: pair[1].df):
        independent[at.df] += 1 / at.window
    df, count = max(independent.items(), key=lambda pair: pair[1], default=(0, 0))
    if round(count) < 50:
        return max(np.median([value / stats.f.median(at.df, 4) for value, at in variances] or [1]), 1), 4
    median, top = np.quantile([value for value, at in variances if at.df == df], [0.5, 0.99])
    d0 = min(
        (d0 for d0 in np.arange(2, 200.5, 0.5) if d0 <= 0.6 * math.sqrt(round(count))),
        key=lambda d0: abs(math.log(stats.f.ppf(0.99, df, d0) / stats.f.median(df, d0) / (top / median))),
    )
    return median / stats.f.median(df, d0), d0


def site_test(tested, design, contrast, profiles, precisions, prior, span):
    """The tested sites' table. A site whose samples leave a relabelled design short of full rank gets a stat of 0."""
    (s0, d0), r, rows = prior, contrast.shape[1], []
    for at in tested:
        row = {"chr": at.site.chr, "pos": at.site.pos, "window": at.window, "stat": 0.0, "diff": 0.0}
        rows.append(row)
        if np.linalg.matrix_rank(design[at.covered]) < design.shape[1]:
            continue
        beta, inverse, errors, _ = fit(at, design, precisions)
        variance = max((d0 * s0 + errors.sum()) / (d0 + at.df), 0 if span else s0)
        estimate = contrast.T @ beta
        wald = estimate @ np.linalg.solve(contrast.T @ inverse @ contrast, estimate)
        p = max(stats.f.sf(wald / variance / r, r, d0 + at.df), stats.chi2.sf(wald / at.sampling, r))
        mu = np.clip(0.5 + 0.5 * at.stretch * np.sin(np.clip(profiles @ beta, -math.pi / 2, math.pi / 2)), 0, 1)
        mu1, mu2 = mu if r == 1 else (mu.max(), mu.min())
        sign = np.sign(estimate[0]) if r == 1 else 1
        row |= {"mu1": mu1, "mu2": mu2, "diff": mu1 - mu2, "stat": sign * stats.norm.isf(p / 2), "pval": p}
        if r == 1:
            gradient = (np.sqrt(at.stretch**2 / 4 - (mu - 0.5) ** 2) * [1, -1]) @ profiles
            row["diff.se"] = math.sqrt(max(variance, at.sampling) * gradient @ inverse @ gradient)
    table = pd.DataFrame(rows)
    return table.assign(fdr=benjamini_hochberg(list(table.pval)))


def candidates(table, *, delta, min_len, min_cg, dis_merge):
    """Each merged and filtered candidate's first row, last row and area."""
    rows, runs, merged = table.to_dict("records"), [], []
    signs = [np.sign(row["stat"]) * (abs(row["stat"]) > 1.96) for row in rows]

    def follows(last, first, distance):
        return rows[last]["chr"] == rows[first]["chr"] and rows[first]["pos"] - rows[last]["pos"] <= distance

    for i in np.flatnonzero(signs):
        if not (i and signs[i - 1] == signs[i] and follows(i - 1, i, 1000)):
            runs.append([])
        runs[-1].append(i)
    for run in (run for run in runs if len(run) >= 3):
        last = merged[-1][-1] if merged else None
        if merged and follows(last, run[0], dis_merge) and -signs[run[0]] not in signs[last : run[0]]:
            merged[-1] += run
        else:
            merged.append(run)
    return [
        (run[0], run[-1], sum(rows[i]["stat"] ** 2 / rows[i]["window"] for i in run))
        for run in merged
        if len(inside := rows[run[0] : run[-1] + 1]) >= min_cg
        and inside[-1]["pos"] - inside[0]["pos"] + 1 >= min_len
        and abs(np.mean([row["diff"] for row in inside])) >= delta
    ]


def regions(table, relabelled, *, fdr, **rules):
    """The reported regions' chr, start, end and q-value, in the order of the genome."""
    found = candidates(table, **rules)
    areas = [area for _, _, area in found]
    null = [area for other in relabelled for _, _, area in candidates(other, **rules)]

    def count(values, least):
        return sum(value >= least * (1 - 1e-9) for value in values)

    rows = []
    for first, last, area in found:
        smaller = [a for a in areas if a <= area]
        if relabelled:
            q = min((1 + count(null, a)) / len(relabelled) / count(areas, a) for a in smaller)
            q = min(q, table.pval[first : last + 1].min() * len(table), 1)
            reported = q <= fdr
        else:
            q = math.nan
            reported = area > 15 and any(len(table) * math.exp(-a / 2) < 0.05 * count(areas, a) for a in smaller)
        if reported:
            rows.append([table.chr[first], table.pos[first], table.pos[last], q])
    return pd.DataFrame(rows, columns=["chr", "start", "end", "qval"])
