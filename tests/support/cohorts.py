"""Small made-up studies whose samples share factors, sexes or faults."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import gpudss

STRETCH = 20  # sites that share a level


def methylome(rng, sites=6000):
    """Stretches that are unmethylated, half methylated or methylated."""
    return np.repeat(rng.choice([0.02, 0.5, 0.85], sites // STRETCH, p=[0.3, 0.2, 0.5]), STRETCH)


def pattern(rng, sites=6000):
    """Standard normal values, one for each stretch."""
    return np.repeat(rng.normal(size=sites // STRETCH), STRETCH)


def people(rng, level, samples, noise=0.2):
    """Each sample's own levels, (samples, sites). `noise` may be a column."""
    own = np.array([pattern(rng, level.shape[-1]) + rng.normal(size=level.shape[-1]) for _ in range(samples)])
    return expit(logit(level) + noise * own)


def with_regions(levels, rows, every=15, by=0.35):
    """The levels with every so many stretches moved in some samples, and which sites those are."""
    changed = np.arange(levels.shape[1]) // STRETCH % every == 3
    levels = levels.copy()
    levels[rows] += changed * np.where(levels.mean(0) > 0.55, -by, by)
    return levels.clip(0, 1), changed


def sequenced(rng, contigs, groups, **covariates):
    """Counts from each contig's (levels, depth). Samples are s0, s1 and so on, and `groups` has a letter for each."""
    names = [f"s{j}" for j in range(len(groups))]
    total = [rng.poisson(np.broadcast_to(depth, levels.shape)) for levels, depth in contigs.values()]
    methylated = [rng.binomial(n, levels) for n, (levels, _) in zip(total, contigs.values(), strict=True)]
    sizes = [n.shape[1] for n in total]
    pos = np.concatenate([np.cumsum(rng.integers(5, 40, size)) for size in sizes])
    sheet = pd.DataFrame({"group": list(groups), **covariates}, index=names)
    return gpudss.Counts(
        np.repeat(list(contigs), sizes),
        pos,
        np.hstack(methylated).T,
        np.hstack(total).T,
        samples=names,
        covariates=sheet,
    )


def compared(counts, design="~ group", **options):
    """B minus A."""
    return gpudss.dml_fit(counts, design, threads=1, **options).test(compare=("group", "B", "A"), permutations=20)


def suspects(result):
    return {
        name: kind for name, kind in zip(result.counts.samples, result.sample_table["suspect"], strict=True) if kind
    }


def said(result, words):
    return [note for note in result.notes if words in note]
