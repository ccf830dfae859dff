"""Each sample's methylation in and around a region."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.errors import InputError
from gpudss.io.genes import Genes, read_genes
from gpudss.io.run.folder import SavedRun
from gpudss.options.testing import SPAN
from gpudss.report.groups import Groups, named_groups, run_groups
from gpudss.report.names import figure_text
from gpudss.report.site_values import pooled_levels
from gpudss.report.style import FAINT, INK, MUTED, Plot, colour, group_legend, marker, tidy

MAX_POINTS = 20_000
_GENE_ROWS = 6
_SHADE = "#faf4de"

Region = tuple[str, int, int]


def plot_region(
    source: Counts | str | PathLike[str],
    region: str | Region,
    *,
    groups: Mapping[str, Sequence[str]] | str | None = None,
    genes: Genes | str | PathLike[str] | None = None,
    span: int | None = None,
    flank: int | None = None,
) -> Plot:
    """Samples as points sized by depth, a smoothed line for each group, and the region shaded.

    Args:
        source: Counts, or a run's folder.
        region: 'chr1:1,000-2,000' or ('chr1', 1000, 2000); 1-based, inclusive.
        groups: A covariate's name, or sample names by label. By default the run's groups, or the `group` covariate.
        genes: A GTF, GFF3 or BED file, or what `read_genes` made of one, to draw below.
        span: The lines' window in bp; 0 joins the sites' own levels. By default the run's, or 500.
        flank: The bases shown on each side. By default half the region's length or 500, as far as sites reach.
    """
    for name, value in (("span", span), ("flank", flank)):
        if value is not None and value < 0:
            raise InputError(f"{name} is {value}. Give 0 or more bases.")
    if isinstance(source, Counts):
        counts, members, usual = source, named_groups(source, groups), SPAN
    else:
        run = SavedRun(source)
        counts, usual = run.counts, line_span(run.record)
        members = run_groups(counts, run.record) if groups is None else named_groups(counts, groups)
    place = _parse(region, counts)
    if genes is not None:
        (genes := read_genes(genes)).check_chromosomes(counts.sites.chromosomes)
    return draw_region(counts, place, members, genes=genes, span=usual if span is None else span, flank=flank)


def line_span(record: Mapping[str, Any]) -> int:
    """The lines' window for a run. They are smoothed even where its test was not."""
    return int(record["settings"]["span"] or SPAN)


def _parse(region: str | Region, counts: Counts) -> Region:
    text = region.strip() if isinstance(region, str) else "{}:{}-{}".format(*region) if len(region) == 3 else ""
    match = re.fullmatch(r"(.+):(\d[\d,]*)(?:-(\d[\d,]*))?", text)
    start, end = (int((match[k] or match[2]).replace(",", "")) for k in (2, 3)) if match else (0, 0)
    if match is None or not 1 <= start <= end:
        raise InputError(f"The region is {region!r}. Give one like chr1:1,000-2,000, from 1 and with the start first.")
    if match[1] not in counts.sites.numbers:
        names = counts.sites.chromosomes
        known = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        raise InputError(f"The counts have no chromosome {match[1]!r}. Use one of theirs: {known}")
    return match[1], start, end


def draw_region(
    counts: Counts,
    region: Region,
    groups: Groups,
    *,
    genes: Genes | None,
    span: int,
    flank: int | None = None,
    width: float = 8.5,
    title: bool = True,
) -> Plot:
    """The figure of `plot_region`, from checked arguments."""
    chromosome, start, end = region
    reach = max((end - start) // 2, 500) if flank is None else flank
    left, right = max(start - reach, 1), end + reach
    first, last = counts.sites.between(counts.sites.numbers[chromosome], left, right)
    if first == last:
        raise InputError(f"There are no sites in {chromosome}:{left:,}-{right:,}. Give a wider region or flank.")
    if flank is None:  # empty flanks would squeeze an RRBS fragment into a sliver
        low, high = min(int(counts.sites.pos[first]), start), max(int(counts.sites.pos[last - 1]), end)
        margin = max((high - low) // 20, 10)
        left, right = max(low - margin, left), min(high + margin, right)
    step = -(-(last - first) * sum(map(len, groups.values())) // MAX_POINTS)
    batches = [
        [part[:, (first - at) % step :: step].copy() for part in parts]
        for at, *parts in pooled_levels(counts, list(groups.values()), first, last, span)
    ]
    x, n, levels = (np.concatenate(parts, axis=1) for parts in zip(*batches, strict=True))
    pos = counts.sites.pos[first:last:step].astype(np.float64)

    rows = [] if genes is None else _gene_rows(genes, chromosome, left, right)
    heights = [2.9] if genes is None else [2.9, 0.1 + 0.3 * max(len(rows), 1)]
    figure = Plot(figsize=(width, sum(heights) + 0.55 + 0.25 * title), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    axes = tidy(panels[0], ylabel="Methylation")
    for panel in panels:
        panel.axvspan(start - 0.5, end + 0.5, color=_SHADE, linewidth=0.8, zorder=0)
    sizes = _draw_samples(axes, pos, x, n, groups)
    _draw_lines(axes, pos, levels, gap=max(span, 1000, (right - left) // 10))
    group_legend(axes, list(groups), sizes)
    axes.set(xlim=(left - 0.5, right + 0.5), ylim=(-0.05, 1.05), yticks=[0, 0.25, 0.5, 0.75, 1], axisbelow=True)
    axes.grid(axis="y", color=FAINT, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(int(width * 0.6), integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    if title:
        axes.set_title(f"{figure_text(chromosome)}:{start:,}-{end:,}", loc="left", size=11, color=INK, weight="bold")
    if genes is not None:
        _draw_genes(tidy(panels[1]), genes, rows, left, right)
    thinned = f"; one site in {step:,} is drawn" if step > 1 else ""
    panels[-1].set_xlabel(f"Position on {figure_text(chromosome)} (bp{thinned})")
    return figure


def _draw_samples(
    axes: Axes, pos: NDArray[np.float64], x: NDArray[Any], n: NDArray[Any], groups: Groups
) -> list[tuple[Line2D, str]]:
    """Draw the points, smaller and fainter the more there are, and return the legend's entries for their sizes."""
    depths = np.concatenate([n[rows].ravel() for rows in groups.values()])
    depths = depths[depths > 0]
    if not len(depths):
        return []
    deep = max(round(float(f"{np.quantile(depths, 0.9):.1g}")), 1)
    area = float(np.clip(1000 / np.sqrt(len(depths)), 7, 50))
    alpha = float(np.clip(13 / np.sqrt(len(depths)), 0.25, 0.65))
    for k, rows in enumerate(groups.values()):
        reads = n[rows]
        sample, site = np.nonzero(reads)
        depth = reads[sample, site].astype(np.float64)
        axes.scatter(
            pos[site], x[rows][sample, site] / depth, s=area * np.clip(depth / deep, 0.08, 1), color=colour(k),
            marker=marker(k), alpha=alpha, linewidths=0, rasterized=len(depths) > 2000, zorder=2,
        )  # fmt: skip
    keys = {max(deep // 5, 1): f"{max(deep // 5, 1):,}", deep: f"{deep:,}+"}
    return [
        (
            Line2D([], [], color=MUTED, marker="o", markersize=(area * depth / deep) ** 0.5, linestyle="", mew=0),
            f"{label} read{'' if label == '1' else 's'}",
        )
        for depth, label in keys.items()
    ]


def _draw_lines(axes: Axes, pos: NDArray[np.float64], levels: NDArray[np.float64], gap: int) -> None:
    for k, level in enumerate(levels):
        known = np.isfinite(level)
        breaks = np.flatnonzero(np.diff(pos[known]) > gap) + 1
        axes.plot(
            *(np.insert(values[known], breaks, np.nan) for values in (pos, level)), color=colour(k), linewidth=1.8,
            zorder=3, path_effects=[withStroke(linewidth=3.2, foreground="white", alpha=0.8)],
        )  # fmt: skip


def _gene_rows(genes: Genes, chromosome: str, left: int, right: int) -> list[list[Any]]:
    """The genes in view, in rows where each has room for its name."""
    table = genes.table[(genes.table["start"] <= right) & (genes.table["end"] >= left)]
    rows: list[list[Any]] = []
    free: list[float] = []
    for gene in table[table["chr"] == chromosome].itertuples():
        begin = max(gene.start, left)
        row = next((k for k, edge in enumerate(free) if edge < begin), len(rows))
        if row == len(rows):
            rows.append([])
            free.append(0)
        rows[row].append(gene)
        free[row] = max(gene.end, begin + (right - left) * 0.018 * min(len(gene.name), 24)) + (right - left) * 0.02
    if len(rows) > _GENE_ROWS:  # the last row then only counts the rest
        rows[_GENE_ROWS:] = [[gene for row in rows[_GENE_ROWS:] for gene in row]]
    return rows


def _draw_genes(axes: Axes, genes: Genes, rows: list[list[Any]], left: int, right: int) -> None:
    axes.set(ylim=(max(len(rows), 1) - 0.55, -0.75), yticks=[])
    axes.spines["left"].set_visible(False)
    if not rows or len(rows) > _GENE_ROWS:
        note = f"and {len(rows[-1]):,} more" if rows else "No genes here"
        axes.text((left + right) / 2, max(len(rows) - 1, 0), note, size=8, color=MUTED, ha="center")
    marks = np.linspace(left, right, 26)[1:-1]
    for y, row in enumerate(rows[:_GENE_ROWS]):
        for gene in row:
            begin, end = max(gene.start, left), min(gene.end, right)
            axes.plot([begin - 0.5, end + 0.5], [y, y], color=INK, linewidth=1, solid_capstyle="butt")
            exons = genes.exons.iloc[slice(*genes.exons["gene"].searchsorted([gene.Index, gene.Index + 1]))]
            boxes = [(start - 0.5, stop - start + 1) for start, stop in zip(exons["start"], exons["end"], strict=True)]
            axes.broken_barh(boxes, (y - 0.16, 0.32), color=MUTED, linewidth=0.3, zorder=2.5)
            if gene.strand != ".":
                inside = marks[(marks > begin) & (marks < end)]
                at = inside if len(inside) else np.array([(begin + end) / 2])
                head = "4" if gene.strand == "+" else "3"
                axes.plot(at, np.full(len(at), y), head, color=INK, markersize=6, mew=0.8, zorder=3)
            label = axes.text(begin, y - 0.26, figure_text(gene.name, 24), size=8, color=INK, style="italic")
            label.set_in_layout(False)
