"""The report's figures of the test, from a run's weighted overview of its sites."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from gpudss.data.sites import Sites
from gpudss.report.names import figure_text
from gpudss.report.style import FAINT, MUTED, PAGE_WIDTH, Plot, colour, group_legend, marker, tidy

if TYPE_CHECKING:
    import pandas as pd

P_BINS = 40
_GREYS = ("#8b96a1", "#bcc4cc")


def quantiles(pval: NDArray[np.float64], weight: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """Expected and observed -log10 p, strongest first, where each p-value stands for `weight` sites."""
    order = np.argsort(pval)
    rank = np.cumsum(weight[order]) - weight[order] / 2
    return -np.log10(rank / weight.sum()), -np.log10(np.maximum(pval[order], 1e-300))


def draw_pvalues(overview: "pd.DataFrame", units: str) -> Plot:
    """The histogram and the QQ plot of the p-values."""
    pval, weight = (overview[name].to_numpy(np.float64) for name in ("pval", "weight"))
    figure = Plot(figsize=(PAGE_WIDTH, 2.9), layout="constrained")
    histogram, qq = figure.subplots(1, 2)
    null = {"color": MUTED, "linestyle": "--", "linewidth": 1}
    histogram.hist(pval, P_BINS, range=(0, 1), weights=weight / weight.sum(), color=colour(0), ec="white", lw=0.5)
    histogram.axhline(1 / P_BINS, **null)
    tidy(histogram, "p-value", f"Tested {units}").set_xlim(0, 1)
    histogram.yaxis.set_major_formatter(PercentFormatter(1))
    expected, observed = quantiles(pval, weight)
    qq.plot(expected, observed, "o", color=colour(0), markersize=2.5, mew=0)
    qq.plot([0, expected[0]], [0, expected[0]], **null)
    tidy(qq, "Expected −log₁₀ p", "Observed −log₁₀ p").set(xlim=(0, None), ylim=(0, None))  # noqa: RUF001
    return figure


def draw_genome(overview: "pd.DataFrame", regions: "pd.DataFrame", sites: Sites, record: Mapping[str, Any]) -> Plot:
    """The sites' differences, or their statistics where the test has none, with the regions over them."""
    held = np.flatnonzero(np.diff(sites.offsets))
    first, length = np.zeros((2, len(sites.chromosomes)))
    first[held] = sites.pos[sites.offsets[held]]
    length[held] = sites.pos[sites.offsets[held + 1] - 1] - first[held] + 1
    length[held] += length.sum() * min(0.004, 0.1 / len(held))  # a gap after each
    begin = np.cumsum(length) - length
    shift = begin - first if len(held) > 1 else np.zeros_like(first)

    def numbers(table: "pd.DataFrame") -> NDArray[np.int64]:
        return table["chr"].astype(str).map(sites.numbers).to_numpy(np.int64)

    test, labels = record["test"], record["test"]["labels"]
    sided = test["signed"] and max(map(len, labels)) <= 14  # short enough to name the sides
    if "diff" in overview and "diff.Methy" in regions:
        y, height = overview["diff"], regions["diff.Methy"]
        ylabel = "Difference" if test["signed"] else "Highest minus lowest"
        ylabel = " minus ".join(map(figure_text, labels)) if sided else ylabel
    else:
        summed = regions["nCG"] if record["settings"]["units"] == "sites" else 1
        y, height, ylabel = overview["stat"], regions["areaStat"] / summed, "Statistic"

    figure = Plot(figsize=(PAGE_WIDTH, 2.9), layout="constrained")
    axes = tidy(figure.subplots(), ylabel=ylabel)
    number = numbers(overview)
    x, odd = shift[number] + overview["pos"].to_numpy(), np.searchsorted(held, number) % 2
    for k, grey in enumerate(_GREYS):
        axes.plot(x[odd == k], y[odd == k], "o", color=grey, markersize=_dot(len(x), 1.3, 3), mew=0, alpha=0.6)
    axes.axhline(0, color=FAINT, linewidth=0.8)
    middle = shift[numbers(regions)] + (regions["start"].to_numpy(np.float64) + regions["end"].to_numpy(np.float64)) / 2
    sides = {"Region": np.ones(len(regions), bool)}
    if test["signed"]:
        names = [f"Higher in {label}" for label in labels] if sided else ["Positive", "Negative"]
        sides = dict(zip(names, (height > 0, height <= 0), strict=True))
    for k, side in enumerate(sides.values()):
        size = _dot(len(regions) * 25, 1.8, 5.5)
        axes.plot(middle[side], height[side], marker(k), color=colour(k), markersize=size, mew=size / 12, mec="white")
    dot = Line2D([], [], color=_GREYS[0], marker="o", markersize=3, linestyle="", mew=0)
    group_legend(axes, list(sides) if len(regions) else [], [(dot, "Tested")])

    axes.margins(x=0.005)
    if len(held) == 1:
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params("x", nbins=6, integer=True)
        axes.set_xlabel(f"Position on {figure_text(sites.chromosomes[held[0]])} (bp)")
        return figure
    named = np.flatnonzero(length > 0.013 * length.sum())
    texts = [figure_text(sites.chromosomes[c], 14) for c in named]
    upright = all(0.01 * len(text) < length[c] / length.sum() for c, text in zip(named, texts, strict=True))
    axes.set_xticks(begin[named] + length[named] / 2, texts, rotation=0 if upright else 90)
    axes.set_xlabel("" if len(named) == len(held) else f"{len(held):,} chromosomes or scaffolds, end to end")
    return figure


def _dot(count: int, least: float, most: float) -> float:
    """A marker size that falls as the points grow in number."""
    return float(np.clip(300 / np.sqrt(count + 1), least, most))
