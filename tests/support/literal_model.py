"""The calibrated test of one unit, with full matrices and nothing absorbed."""

from types import SimpleNamespace

import numpy as np
from scipy import stats
from scipy.linalg import null_space


def random_reads(samples, units=40, *, seed=0, missing=0.15, alone=0.0, sex_linked=None):
    rng = np.random.default_rng(seed)
    m = rng.uniform(2, 40, (samples, units)) * (rng.random((samples, units)) > missing)
    y = m * np.clip(rng.uniform(0.1, 0.9, units) + rng.normal(0, 0.12, m.shape), 0, 1)
    return SimpleNamespace(y=y, m=m, load=0.4 * m.sum(axis=0), alone=alone, sex_linked=sex_linked)


def on_device(reads, device):
    return SimpleNamespace(**{k: device.put(v) if isinstance(v, np.ndarray) else v for k, v in vars(reads).items()})


def response(reads, unit, matrix, on_levels):
    """The covered samples, their responses and weights, the variance of read sampling, and the stretch."""
    y, m = reads.y[:, unit], reads.m[:, unit]
    covered, pooled = m > 0, y.sum() / m.sum()
    pull = 1 + 2 * (0.2 + 1.6 * reads.alone) / m[covered].mean()
    sampling, spread = reads.load[unit] / m.sum() / pull**2, 4 * pooled * (1 - pooled)
    if not on_levels:
        extra = 0.5 * pull * spread / (pull**2 - 1 + spread)
        z = np.arcsin((2 * y - m) / (m * pull + extra))
        return covered, z[covered], m[covered], sampling, pull + extra / m[covered].mean()
    level = np.where(covered, y / np.maximum(m, 1e-9), pooled)
    fitted = pooled + matrix @ np.linalg.lstsq(matrix, level - pooled)[0]
    variance = 0.2 * spread + 0.8 * np.maximum(4 * fitted * (1 - fitted), 0) + pull**2 - 1
    return covered, 2 * level[covered] - 1, (m / variance)[covered], sampling, 1.0


def fit(z, columns, covariance):
    """Generalised least squares: the residual sum, its degrees of freedom, and the whitened residuals' maker."""
    white = np.linalg.inv(np.linalg.cholesky(covariance))
    left = null_space((white @ columns).T, rcond=1e-7).T @ white
    return np.sum((left @ z) ** 2), len(left), left


def information(tested, nuisance, covariance):
    left = fit(tested[:, 0], nuisance, covariance)[2] @ tested
    return left.T @ left


def moderated(residual, df, prior, alone):
    return max((prior[0] * prior[1] + residual) / (prior[1] + df), prior[0] * alone), prior[1] + df


def literal_test(design, hypothesis, reads, unit, priors, tested=None):
    """A unit's p-value, effect, residuals and F, or None if nothing tested can be estimated there."""
    matrix, contrast = np.hstack([design.matrix, design.hidden]), hypothesis.contrast
    covered, z, w, sampling, stretch = response(reads, unit, matrix, design.on_levels)
    nuisance = np.hstack([design.matrix @ null_space(contrast.T), design.hidden])
    if design.sex is not None and reads.sex_linked is not None and reads.sex_linked[unit]:
        nuisance = np.column_stack([nuisance, design.sex])
    true = (design.matrix @ np.linalg.pinv(contrast).T)[covered]
    nuisance, tested = nuisance[covered], true if tested is None else tested[covered]
    columns, covariance, residuals = np.hstack([nuisance, tested]), np.diag(1 / w), []
    if design.grouping is not None:
        members = np.eye(len(design.grouping.sizes))[design.grouping.codes][covered]
        group_weight = w.sum() / members.any(axis=0).sum()

        def strata(columns, ratio):
            within = fit(z, np.hstack([members, columns]), np.diag(1 / w))[:2]
            whole = fit(z, columns, np.diag(1 / w) + ratio * members @ members.T)[:2]
            return [within, ((whole[0] - within[0]) * (1 + ratio * group_weight), whole[1] - within[1])]

        residuals = strata(np.hstack([nuisance, true]), 1 / w.mean())
        within, between = (moderated(*r, prior, reads.alone)[0] for r, prior in zip(residuals, priors, strict=True))
        ratio = (max(between / within, 1) - 1) / group_weight
        covariance = covariance + ratio * members @ members.T
    null, null_df, left = fit(z, nuisance, covariance)
    residual, df, _ = fit(z, columns, covariance)
    if null_df == df:
        return None
    gram = information(tested, nuisance, covariance)
    variance, total_df = moderated(residual, df, priors[0], reads.alone)
    if design.grouping is not None:
        inside = information(tested, np.hstack([members, nuisance]), np.diag(1 / w))
        pivots = [np.diag(np.linalg.cholesky(g + 1e-10 * np.eye(len(g)))) ** 2 for g in (inside, gram)]
        share = np.mean(pivots[0] / pivots[1])
        parts, dfs = zip(
            *map(moderated, *zip(*strata(columns, ratio), strict=True), priors, [reads.alone] * 2), strict=True
        )
        shares = np.array([share, (1 - share) / (1 + ratio * group_weight)])
        parts, sampling = shares * parts, shares.sum() * sampling
        variance, total_df = parts.sum(), parts.sum() ** 2 / np.sum(parts**2 / dfs)
    wald, rank = null - residual, null_df - df
    effect = np.linalg.lstsq(left @ tested, left @ z)[0]
    return SimpleNamespace(
        pval=max(stats.f.sf(wald / variance / rank, rank, total_df), stats.chi2.sf(wald / sampling, rank)),
        effect=effect,
        error=np.sqrt(max(variance, sampling) / gram[0, 0]) if len(gram) == 1 else None,
        chi2=wald / max(variance, sampling),
        rank=rank,
        df=total_df,
        residuals=residuals or [(residual, df)],
        z=z,
        weights=w,
        stretch=stretch,
        covered=covered,
    )
