"""Hidden factors as docs/cohorts.md describes them, one window at a time, for a full design and no missing reads."""

import numpy as np


def factor_scores(level, weight, matrix):
    """The strong factors' standard scores, (samples, factors). The design's last column is the tested one."""
    samples, windows = level.shape
    df, worth = samples - matrix.shape[1], weight.mean(axis=1)
    z = [np.arcsin((2 * level[:, w] - 1) / (1 + 0.8 / weight[:, w].mean())) for w in range(windows)]

    def fitted(worth, scales=None):
        gain = np.sqrt(worth / worth.mean())
        design = gain[:, None] * matrix
        hat = design @ np.linalg.inv(design.T @ design) @ design.T
        residuals = np.array([gain * values - hat @ (gain * values) for values in z])
        variances = np.array([r @ r / df for r in residuals])
        scales = np.sqrt(variances + np.median(variances)) if scales is None else scales
        residuals /= scales[:, None]
        _, sizes, directions = np.linalg.svd(residuals, full_matrices=False)
        return gain, design, hat.diagonal(), scales, residuals, sizes[:df] ** 2, directions

    first_scales = fitted(worth)[3]
    for allowed in 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 10:
        _, _, leverage, _, residuals, powers, directions = fitted(worth, first_scales)
        edge, own = 1.1 * (1 + np.sqrt(2 * df / windows)) ** 2, (residuals**2).sum(axis=0)
        strong = [k + 1 for k in range(min(df // 2, 10)) if powers[k] > edge * np.mean(powers[k + 1 :])]
        count = min(max(strong, default=0), allowed)
        for k in range(count):
            own -= directions[k] ** 2 * (powers[k] - powers[count:].mean())
        worth = worth * (1 - leverage + 0.01) / (df * own / own.sum() + 0.01)

    gain, design, _, scales, residuals, _, directions = fitted(worth)
    tested = design[:, -1] - design[:, :-1] @ np.linalg.lstsq(design[:, :-1], design[:, -1])[0]
    tested /= np.linalg.norm(tested)
    effects = np.array([tested @ (gain * values) / scale for values, scale in zip(z, scales, strict=True)])
    directions = np.array([v if (residuals @ v).sum() > 0 else -v for v in directions[:count]]).T
    loadings, root = residuals @ directions, np.ones(windows)
    for _ in range(20):
        imbalance = np.linalg.lstsq(loadings * root[:, None], effects * root)[0]
        left = effects - loadings @ imbalance
        root = np.maximum(1 - (left / (4.685 * np.median(np.abs(left)) / 0.6745)) ** 2, 0)
    scores = (directions + np.outer(tested, imbalance)) / gain[:, None]
    return (scores - scores.mean(axis=0)) / scores.std(axis=0)
