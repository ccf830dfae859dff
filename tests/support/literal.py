"""DSS's statistics as their definitions read: one site, sample and pair at a time. It shares no code with gpudss.

A site is `Site(chr, pos, x, n)`, with a methylated and a total count for each sample. Sites come sorted.
"""

import math
import statistics
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
from scipy.optimize import brentq, fminbound
from scipy.special import digamma

Site = namedtuple("Site", "chr pos x n")

LEAST_LOG_PHI, MOST_LOG_PHI = -5.0, math.log(0.99) - 5.3e-4


def windows(sites, reach):
    """For each site, the places of the sites on its chromosome within `reach` bp."""
    return [[k for k, b in enumerate(sites) if a.chr == b.chr and abs(a.pos - b.pos) <= reach] for a in sites]


def of_samples(sites, samples):
    return [site._replace(x=[site.x[j] for j in samples], n=[site.n[j] for j in samples]) for site in sites]


def normal_tail(z):
    return 0.5 * math.erfc(z / math.sqrt(2))


def benjamini_hochberg(p):
    ranked = sorted((value, i) for i, value in enumerate(p) if not math.isnan(value))
    adjusted, least = [math.nan] * len(p), 1.0
    for rank in range(len(ranked), 0, -1):
        value, i = ranked[rank - 1]
        adjusted[i] = least = min(least, value * len(ranked) / rank)
    return adjusted


def means(sites, span):
    c = statistics.fmean(x / n for site in sites for x, n in zip(site.x, site.n, strict=True) if n > 0)
    k = 0.4 if span and len(sites[0].n) == 1 else 1.0
    return [
        sum(sum(sites[i].x) + k * c for i in window) / sum(sum(sites[i].n) + k for i in window)
        for window in windows(sites, span // 2)
    ]


def prior(sites):
    deep = [site for site in sites if min(site.n) > 10]
    if len(sites[0].n) == 1 or len(deep) < 50:
        return -3.0, 1.0
    logs = []
    for site in deep:
        ratios = [Fraction(x, n) for x, n in zip(site.x, site.n, strict=True)]
        if len(set(ratios)) > 1:
            m = statistics.mean(ratios)
            logs.append(math.log(statistics.variance(ratios) / (m * (1 - m))))
    low, median, high = statistics.quantiles(logs, n=4, method="inclusive")
    return median, (high - low) / 1.39


def dispersion(site, mus, m0, tau):
    """The exact peak of the log posterior. Of two peaks, R takes the one that Brent's search finds, even the lower."""
    if sum(site.n) == 0:
        return math.exp(m0)
    # A mean of 0 or 1 means that every read agrees, which is certain whatever the dispersion.
    cells = [(x, n, mu) for x, n, mu in zip(site.x, site.n, mus, strict=True) if n > 0 and 1e-15 < mu < 1 - 1e-15]

    def rising(a, k):
        return math.lgamma(a + k) - math.lgamma(a)

    def posterior(t):
        s = math.exp(-t) - 1
        likelihood = sum(rising(mu * s, x) + rising((1 - mu) * s, n - x) - rising(s, n) for x, n, mu in cells)
        return likelihood - (t - m0) ** 2 / (2 * tau**2)

    def slope(t):
        s = np.exp(-t) - 1
        by_s = sum(
            sign * share * (digamma(share * s + k) - digamma(share * s))
            for x, n, mu in cells
            for sign, share, k in [(1, mu, x), (1, 1 - mu, n - x), (-1, 1, n)]
        )
        return -(s + 1) * by_s - (t - m0) / tau**2

    grid = np.linspace(LEAST_LOG_PHI, MOST_LOG_PHI, 200)
    slopes = slope(grid)
    peaks = [brentq(slope, grid[k], grid[k + 1]) for k in np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))]
    peaks += [LEAST_LOG_PHI] * bool(slopes[0] <= 0) + [MOST_LOG_PHI] * bool(slopes[-1] > 0)
    if len(peaks) > 1:
        found = fminbound(lambda t: -posterior(t), LEAST_LOG_PHI, math.log(0.99))
        peaks.sort(key=lambda peak: abs(peak - found))
    return math.exp(peaks[0])


def dispersions(sites, mus):
    m0, tau = prior(sites)
    return [dispersion(site, mu, m0, tau) for site, mu in zip(sites, mus, strict=True)]


def weighted(sites, phi):
    weights = [[1 / (1 + (n - 1) * phi[i]) for n in site.n] for i, site in enumerate(sites)]
    mean = statistics.fmean(w for row in weights for w in row)
    return [
        site._replace(
            x=[x * w / mean for x, w in zip(site.x, row, strict=True)],
            n=[n * w / mean for n, w in zip(site.n, row, strict=True)],
        )
        for site, row in zip(sites, weights, strict=True)
    ]


def variances(sites, mu, phi, span):
    """NaN where the unsmoothed variance has no reads to rest on."""
    q = [m * (1 - m) for m in mu]
    depths = [[n + (1 / len(site.n) if span else 0) for n in site.n] for site in sites]
    found = []
    for i, window in enumerate(windows(sites, span // 2)):
        but_last = window[:-1]
        variance = max(len(but_last), 1) * q[i] * sum(n * (1 + (n - 1) * phi[i]) for n in depths[i])
        for a in but_last:
            for b in but_last:
                if a < b:
                    shared = sum(n * m for n, m in zip(depths[a], depths[b], strict=True))
                    decay = 0.8 ** ((sites[b].pos - sites[a].pos) // 50)
                    variance += 2 * decay * q[a] * phi[a] * q[b] * phi[b] * shared
        depth = sum(sum(depths[k]) for k in window)
        found.append(variance / depth**2 if depth else math.nan)
    return found


def two_group_test(sites, group1, group2, *, span, equal_disp=False):
    """The site table for two lists of sample numbers."""
    columns = ["chr", "pos", "mu1", "mu2", "diff", "diff.se", "stat", "phi1", "phi2", "pval"]
    kept = [
        site
        for site, window in zip(sites, windows(sites, 100), strict=True)
        if all(sum(sites[k].n[j] for k in window for j in group) > 2 * len(group) for group in (group1, group2))
    ]
    groups = [of_samples(kept, group) for group in (group1, group2)]
    rows = []
    if all(any(sum(site.n) for site in group) for group in groups):
        mus = [[[mu] * len(site.n) for site, mu in zip(group, means(group, span), strict=True)] for group in groups]
        if equal_disp:
            phis = 2 * [dispersions(of_samples(kept, [*group1, *group2]), [a + b for a, b in zip(*mus, strict=True)])]
        else:
            phis = [dispersions(group, mu) for group, mu in zip(groups, mus, strict=True)]
        fits = []
        for group, phi in zip(groups, phis, strict=True):
            mu = means(reweighted := weighted(group, phi), span)
            fits.append(zip(mu, phi, variances(reweighted, mu, phi, span), strict=True))
        for site, (mu1, phi1, v1), (mu2, phi2, v2) in zip(kept, *fits, strict=True):
            if math.isnan(variance := v1 + v2):
                continue
            if variance < 1e-5:
                variance = 1e-4 if span else 1e-5
            if span and variance > 1 - 1e-5:
                variance = 1 - 1e-4
            stat = (mu1 - mu2) / (se := math.sqrt(variance))
            rows.append([site.chr, site.pos, mu1, mu2, mu1 - mu2, se, stat, phi1, phi2, 2 * normal_tail(abs(stat))])
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(fdr=benjamini_hochberg(list(table.pval)))


def general_statistic(z, n, design, contrast):
    samples, size = design.shape
    covered = n > 0
    z, n, design = z[covered], n[covered], design[covered]
    if len(n) < size + 1 or np.linalg.matrix_rank(design) < size:
        return math.nan

    def fit(weights):
        covariance = np.linalg.inv(design.T @ np.diag(weights) @ design)
        return covariance @ design.T @ (weights * z), covariance

    residual = np.sum(n * (z - design @ fit(n)[0]) ** 2)
    # With one read in every sample the dispersion has no effect on the weights.
    phi = (residual - (samples - size)) * samples / (samples - size) / max(np.sum(n - 1), 1)
    beta, covariance = fit(n / (1 + (n - 1) * min(max(phi, 0.001), 0.999)))
    estimate, spread = contrast.T @ beta, contrast.T @ covariance @ contrast
    if len(estimate) == 1:
        return estimate[0] / math.sqrt(spread[0, 0])
    return math.sqrt(estimate @ np.linalg.inv(spread) @ estimate / len(estimate))


def general_test(sites, design, contrast, *, span):
    """The site table for a (samples, p) design and a (p, r) contrast."""
    rows = []
    for site, window in zip(sites, windows(sites, span // 2), strict=True):
        z = []
        for j in range(len(design)):
            x = round(Fraction(sum(sites[k].x[j] for k in window), len(window)))
            n = round(Fraction(sum(sites[k].n[j] for k in window), len(window)))
            z.append(math.asin(2 * (x + 0.1) / (n + 0.2) - 1))
        stat = general_statistic(np.array(z), np.array(site.n, float), np.asarray(design), np.asarray(contrast))
        rows.append([site.chr, site.pos, stat, 2 * normal_tail(abs(stat))])
    table = pd.DataFrame(rows, columns=["chr", "pos", "stat", "pvals"])
    return table.assign(fdrs=benjamini_hochberg(list(table.pvals)))


def scored(table, delta):
    """The tested rows as dicts, each with the score that a threshold is applied to."""
    rows = [row for row in table.to_dict("records") if not math.isnan(row["stat"])]
    for row in rows:
        row["score"] = row["pval" if "pval" in row else "pvals"]
        if delta > 0:
            diff, se = abs(row["diff"]), row["diff.se"]
            row["score"] = normal_tail((diff - delta) / se) - normal_tail((diff + delta) / se)
            row["postprob.overThreshold"] = 1 - row["score"]
    return rows


def loci(table, *, delta, p_threshold):
    rows = sorted((row for row in scored(table, delta) if row["score"] < p_threshold), key=lambda row: row["score"])
    return pd.DataFrame(rows, columns=[*table.columns, *["postprob.overThreshold"] * (delta > 0)])


def regions(table, *, delta, p_threshold, min_len, min_cg, dis_merge, pct_sig):
    rows = scored(table, delta)
    spans = []  # the first and last row of each region
    for i, row in enumerate(rows):
        if row["score"] >= p_threshold:
            continue
        if spans:
            last = spans[-1][1]
            uncut = all(
                rows[k]["chr"] == rows[k + 1]["chr"] and rows[k + 1]["pos"] - rows[k]["pos"] <= 5000
                for k in range(last, i)
            )
            if uncut and (last == i - 1 or row["pos"] - rows[last]["pos"] <= min(dis_merge, min_len)):
                spans[-1][1] = i
                continue
        spans.append([i, i])
    averaged = {"meanMethy1": "mu1", "meanMethy2": "mu2", "diff.Methy": "diff"} if "mu1" in table else {}
    found = []
    for first, last in spans:
        inside, start, end = rows[first : last + 1], rows[first]["pos"], rows[last]["pos"]
        share = sum(row["score"] < p_threshold for row in inside) / len(inside)
        if share > pct_sig and end - start + 1 > min_len and len(inside) > min_cg:
            levels = [statistics.fmean(row[column] for row in inside) for column in averaged.values()]
            area = sum(row["stat"] for row in inside)
            found.append([rows[first]["chr"], start, end, end - start + 1, len(inside), *levels, area])
    found.sort(key=lambda region: -abs(region[-1]))
    return pd.DataFrame(found, columns=["chr", "start", "end", "length", "nCG", *averaged, "areaStat"])
