"""The report's figures of the samples."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from gpudss.checks.samples import LEVEL_BINS, SampleChecks
from gpudss.report.groups import Groups, group_numbers
from gpudss.report.names import figure_text
from gpudss.report.style import FAINT, INK, MUTED, PAGE_WIDTH, Plot, colour, group_legend, marker, tidy

_NAMED_SAMPLES = 32


def draw_reads(checks: SampleChecks, groups: Groups) -> Plot:
    """Each sample's distribution of depth and of methylation."""
    figure = Plot(figsize=(PAGE_WIDTH, 2.9), layout="constrained")
    depth, level = figure.subplots(1, 2)
    numbers = group_numbers(groups, len(checks.depth))
    weight = float(np.clip(3 / np.sqrt(len(numbers)), 0.3, 1))
    centres = (np.arange(LEVEL_BINS) + 0.5) / LEVEL_BINS
    for j in np.random.default_rng(0).permutation(len(numbers)):  # no group hides another
        look = {"color": colour(numbers[j]), "alpha": 0.85 * weight, "linewidth": 0.4 + weight}
        depth.plot(checks.depths, checks.at_least[j], **look)
        level.plot(centres, checks.histogram[j], **look)
    tidy(depth, "Reads", "Sites with at least that many").set(xscale="log", xlim=(1, checks.depths[-1]), ylim=(0, 1.02))
    depth.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if checks.depths[-1] <= 500 else (1,)))
    depth.xaxis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
    tidy(level, "Methylation", "Covered sites").set(xlim=(0, 1), ylim=(0, None))
    for axes in (depth, level):
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(level, groups, numbers)
    return figure


def draw_likeness(checks: SampleChecks, samples: Sequence[str], groups: Groups) -> Plot:
    """The samples' principal components and correlations."""
    figure = Plot(figsize=(PAGE_WIDTH, 4.1), layout="constrained")
    components, matrix = figure.subplots(1, 2, width_ratios=(1, 1.05))
    numbers = group_numbers(groups, len(samples))
    area = float(np.clip(250 / np.sqrt(len(samples)), 18, 60))
    strays = numbers[checks.nearest] != numbers  # most like another group's sample: drawn on top, and named first
    for stray, k in product((False, True), np.unique(numbers)):
        points = checks.scores[(numbers == k) & (strays == stray)]
        components.scatter(*points.T, s=area, color=colour(k), marker=marker(k), edgecolors="white", linewidths=0.5)
    shares = np.nan_to_num(checks.explained)
    tidy(components, *(f"PC{k} ({share:.0%} of variance)" for k, share in enumerate(shares, 1))).margins(0.16)
    _legend(components, groups, numbers)
    _draw_correlation(matrix, checks.correlation, samples, numbers)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    order = np.argsort(~strays, kind="stable")
    _name_points(components, checks.scores[order], [samples[j] for j in order], radius=area**0.5 / 2)
    return figure


def _legend(axes: Axes, groups: Groups, numbers: NDArray[np.int64]) -> None:
    others = Line2D([], [], color=colour(-1), marker=marker(-1), markersize=6, linestyle="")
    group_legend(axes, list(groups), [(others, "other samples")] if (numbers < 0).any() else [])


def _name_points(axes: Axes, points: NDArray[np.float64], names: Sequence[str], radius: float) -> None:
    """Write each name beside its point, where there is room. `radius` is the markers', in points."""
    pixel = axes.figure.dpi / 72
    centres = axes.transData.transform(points)
    taken = [Bbox([centre - radius * pixel, centre + radius * pixel]) for centre in centres]
    for point, centre, name in zip(points, centres, names, strict=True):
        text = figure_text(name, 18)
        half = np.array([2.5 * len(text) + 1, 4.5])
        for side in ((1, 0), (-1, 0), (0, 1), (0, -1), (0.8, 1), (-0.8, 1), (0.8, -1), (-0.8, -1)):
            offset = np.array(side) * (half + radius + 1.5)
            box = Bbox(centre + np.array([offset - half, offset + half]) * pixel)
            if not box.count_overlaps(taken) and axes.bbox.count_contains(box.corners()) == 4:
                taken.append(box)
                axes.annotate(
                    text, point, offset, textcoords="offset points", size=7.5, color=INK, ha="center", va="center"
                )
                break


def _draw_correlation(
    axes: Axes, correlation: NDArray[np.float64], samples: Sequence[str], numbers: NDArray[np.int64]
) -> None:
    size, order = len(samples), np.argsort(numbers % (numbers.max() + 2), kind="stable")  # no group comes last
    values = correlation[np.ix_(order, order)]
    np.fill_diagonal(values, np.nan)
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    colours = colormaps["viridis"].with_extremes(bad=FAINT)
    low = min(low, high - 0.01)
    image = axes.imshow(values, colours, vmin=low, vmax=high, interpolation="nearest")
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
    bar.outline.set_visible(False)
    tidy(bar.ax, ylabel="Correlation")
    if size <= 8:
        for i, j in np.argwhere(np.isfinite(values)):
            ink = INK if values[i, j] > low + 0.6 * (high - low) else "white"
            axes.text(j, i, f"{values[i, j]:.3f}", color=ink, size=7, ha="center", va="center")
    strip, end = np.array([[to_rgb(colour(k)) for k in numbers[order]]]), size - 0.5
    near, far = 0.008 * size, 0.04 * size
    axes.imshow(strip, extent=(-0.5, end, end + far, end + near), interpolation="nearest")
    axes.imshow(strip.swapaxes(0, 1), extent=(-0.5 - far, -0.5 - near, end, -0.5), interpolation="nearest")
    tidy(axes, "Samples, by group" if size > _NAMED_SAMPLES else "").set(xlim=(-0.5 - far, end), ylim=(end + far, -0.5))
    names = [figure_text(samples[j], 16) for j in order] if size <= _NAMED_SAMPLES else []
    axes.set_xticks(range(len(names)), names, rotation=90 if size * max(map(len, names), default=0) > 36 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0, labelsize=8 if size <= 18 else 6, labelcolor=INK, color=MUTED)
    axes.spines[:].set_visible(False)
