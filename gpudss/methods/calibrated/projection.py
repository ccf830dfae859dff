"""Least squares of many windows on one design, with one weight for each sample: what hidden factors are found from."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpudss.checks.excerpt import ENOUGH, Floats
from gpudss.checks.spans import span, untested
from gpudss.stats.pooled import ratio

_GROSS, _MOST_OUTLIERS = 5.0, 3  # standard errors, and samples


class Parts(NamedTuple):
    """Windows' transformed levels, each divided by its `scale`, parted by a model."""

    effect: Floats  # (tested columns, windows)
    residual: Floats  # (samples, windows)
    mean: Floats  # like the rest (windows,): the mean level
    variance: Floats  # of the residuals, before scaling
    scale: Floats
    slope: Floats  # the change in level that a scaled unit stands for


@dataclass(frozen=True, eq=False)
class Projection:
    """An orthonormal basis of a design, whose last columns are what a hypothesis tests.

    Each sample's row is multiplied by its `gain`, which makes the samples equally noisy.
    """

    gain: Floats  # (samples, 1)
    whole: Floats
    columns: int  # how many are tested
    on_levels: bool

    @classmethod
    def of(cls, matrix: Floats, contrast: Floats, *, on_levels: bool = False) -> "Projection":
        """The matrix need not have full rank."""
        others, tested = span(untested(matrix, contrast)), span(matrix @ contrast)
        tested = span(tested - others @ (others.T @ tested), scaled=True)
        return cls(np.ones((len(matrix), 1)), np.hstack([others, tested]), tested.shape[1], on_levels)

    def weighed(self, worth: Floats) -> "Projection":
        gain = np.sqrt(worth / worth.mean())[:, None]
        return replace(self, gain=gain, whole=np.linalg.qr(self.whole * (gain / self.gain)).Q)

    @property
    def tested(self) -> Floats:
        return self.whole[:, self.whole.shape[1] - self.columns :]

    @property
    def df(self) -> int:
        return self.whole.shape[0] - self.whole.shape[1]

    @property
    def tests_one_sample(self) -> bool:
        """Whether a sample without a replicate is compared, as a patient is with a panel."""
        return bool(np.abs(self.tested[np.square(self.whole).sum(1) > 1 - 1e-9]).max(initial=0) > 1e-6)

    def residual(self, columns: Floats) -> Floats:
        return columns - self.whole @ (self.whole.T @ columns)

    def odds(self, scores: Floats) -> Floats:
        """Each column's tested sum of squares over its residual one."""
        return ratio(np.square(self.tested.T @ scores).sum(0), np.square(self.residual(scores)).sum(0))

    def without_outliers(self, scores: Floats) -> Floats:
        """Each column with its gross outliers replaced by what the others predict.

        A few are set aside in turn, up to the last that is gross, since two can hide each other.
        """
        mended = scores.copy()
        for k, column in enumerate(scores.T):
            rows, residual = [], self.residual(column)
            free, left = 1 - np.square(self.whole).sum(1), residual
            for df in range(self.df - 1, self.df - 1 - min(self.df // 4, _MOST_OUTLIERS), -1):
                rows.append(int(ratio(left**2, np.round(free, 9)).argmax()))
                apart = self.residual(1.0 * (np.arange(len(column))[:, None] == rows))
                errors = np.linalg.lstsq(apart, residual)[0]
                before, left = left @ left, residual - apart @ errors
                if (before - left @ left) * df > _GROSS**2 * (left @ left):
                    mended[rows, k] = column[rows] - errors
        return mended

    def part(self, level: Floats, weight: Floats, floor: float | None = None) -> Parts:
        """`floor` is added to each variance before scaling; by default it is their median."""
        mean, pull = level.mean(0), 1 + ratio(0.8, weight.mean(0))
        z = self.gain * (level if self.on_levels else np.arcsin((2 * level - 1) / pull))
        if (trust := np.minimum(weight / ENOUGH, 1)).min(initial=1) < 1:
            # A cell with few reads takes the design's value. The window's mean would make a factor of the depth.
            seen = z
            for _ in range(5):
                z = seen + (1 - trust) * (z - self.residual(z) - seen)
        residual = self.residual(z)
        variance = np.square(residual).sum(0) / self.df
        scale = np.sqrt(variance + (max(float(np.median(variance)), 1e-12) if floor is None else floor))
        slope = scale if self.on_levels else scale * np.sqrt(mean * (1 - mean))
        return Parts(self.tested.T @ z / scale, residual / scale, mean, variance, scale, slope)
