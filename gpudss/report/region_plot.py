"""Each sample's methylation in and around a region, as a matplotlib figure."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from gpudss.data.counts import Counts
from gpudss.data.intervals import one_region
from gpudss.data.result import Result
from gpudss.data.sites import MAX_POSITION
from gpudss.errors import InputError
from gpudss.io.genes import Gene, Genes, read_genes
from gpudss.io.names import short_names, shorten
from gpudss.io.run.folder import SavedRun
from gpudss.report.groups import Groups, named_groups, run_groups
from gpudss.report.palette import FAINT, INK, MUTED, SHADE, colour, marker
from gpudss.report.region_view import Region, RegionView, view_region
from gpudss.report.reported import counts_of
from gpudss.report.style import Plot, tidy

MAX_POINTS = 12_000  # of all samples together
_POINTS = (60, 500)  # the least and the most for one sample
_GENE_ROWS, _LEGEND_ROWS = 6, 10


def plot_region(
    source: Result | Counts | str | PathLike[str],
    region: Any,
    *,
    groups: Mapping[str, Sequence[str]] | str | None = None,
    genes: Genes | str | PathLike[str] | None = None,
    span: int | None = None,
    flank: int | None = None,
) -> Plot:
    """Samples as points sized by depth, a smoothed line for each group, and the region shaded.

    Args:
        source: A result, counts, or a run's folder.
        region: 'chr1:1,000-2,000', ('chr1', 1000, 2000), or a row of `call_dmr`'s table; 1-based, inclusive.
        groups: A covariate's name, or sample names by label. By default the tested groups, or the `group` covariate.
        genes: A GTF, GFF3 or BED file, or what `read_genes` made of one, to draw below.
        span: The lines' window in bp; 0 joins the sites' own levels. By default at most a fifth of the region.
        flank: The bases shown on each side. By default half the region's length or 500, as far as sites reach.
    """
    for name, value in (("span", span), ("flank", flank)):
        if value is not None and value < 0:
            raise InputError(f"{name} is {value}. Give 0 or more bases.")
    if not isinstance(source, Counts | Result):
        source = SavedRun(source).result(partial=True)
    counts, record = (source, None) if isinstance(source, Counts) else (counts_of(source), source.info)
    members = run_groups(counts, record) if record and groups is None else named_groups(counts, groups)
    place = _place(region, counts)
    if genes is not None:
        (genes := read_genes(genes)).check_chromosomes(counts.sites.chromosomes)
    points = int(np.clip(MAX_POINTS // sum(map(len, members.values())), *_POINTS))
    return _draw(view_region(counts, place, members, points=points, span=span, flank=flank), place, members, genes)


def _place(region: Any, counts: Counts) -> Region:
    """A region on one of the counts' chromosomes. Text may also be one position, or a whole chromosome."""
    sites = counts.sites
    if isinstance(region, str) and region not in sites.numbers:
        name, _, position = region.strip().rpartition(":")
        if name and (position := position.replace(",", "")).isdecimal():
            region = name, position, position
    chromosome, start, end = one_region(region)
    if chromosome not in sites.numbers:
        known = ", ".join(sites.chromosomes[:5]) + (", ..." if len(sites.chromosomes) > 5 else "")
        raise InputError(f"The counts have no chromosome {chromosome!r}. Use one of theirs: {known}")
    if end == MAX_POSITION:
        first, last = sites.between(sites.numbers[chromosome], start, end)
        end = int(sites.pos[first:last].max(initial=start))
    return chromosome, start, end


def _draw(view: RegionView, region: Region, groups: Groups, genes: Genes | None) -> Plot:
    (chromosome, start, end), left, right = region, view.left, view.right
    rows = [] if genes is None else _gene_rows(genes.within(chromosome, left, right), left, right)
    heights = [2.9] if genes is None else [2.9, 0.1 + 0.3 * max(len(rows), 1)]
    figure = Plot(figsize=(8.5, sum(heights) + 0.8), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for panel in panels:
        tidy(panel).axvspan(start - 0.5, end + 0.5, color=SHADE, linewidth=0.8, zorder=0)
    axes = panels[0]
    _legend(axes, list(groups), _draw_groups(axes, view, groups))
    axes.set(xlim=(left - 0.5, right + 0.5), ylim=(-0.05, 1.05), yticks=[0, 0.25, 0.5, 0.75, 1], axisbelow=True)
    axes.set_ylabel("Methylation")
    axes.grid(axis="y", color=FAINT, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_title(f"{_text(chromosome)}:{start:,}-{end:,}", loc="left", size=11, color=INK, weight="bold")
    if genes is not None:
        _draw_genes(panels[1], rows, left, right)
    pooled = f"; sites pooled over {view.pooled:,} bp" if view.pooled else ""
    panels[-1].set_xlabel(f"Position on {_text(chromosome)} (bp{pooled})")
    return figure


def _text(name: str, most: int = 32) -> str:
    """A name that matplotlib draws as it is."""
    return "".join(c if c.isprintable() else " " for c in shorten(name, most)).replace("$", r"\$")


def _draw_groups(axes: Axes, view: RegionView, groups: Groups) -> list[tuple[Line2D, str]]:
    """Draw the points and lines, and return the legend's entries for the points' sizes.

    A group with more samples lies lower and is fainter, so that it hides no smaller one.
    """
    depths = np.concatenate([view.n[rows].ravel() for rows in groups.values()])
    depths = depths[depths > 0]
    if not len(depths):
        return []
    deep = max(round(float(f"{np.quantile(depths, 0.9):.1g}")), 1)
    area = float(np.clip(1000 / np.sqrt(len(depths)), 12, 50))
    for k, (rows, line) in enumerate(zip(groups.values(), view.lines, strict=True)):
        sample, point = np.nonzero(view.n[rows])
        depth, lift = view.n[rows][sample, point], 0.5 / len(rows)
        axes.scatter(
            view.pos[point], view.x[rows][sample, point] / depth, s=area * np.clip(depth / deep, 0.08, 1),
            color=colour(k), marker=marker(k), alpha=float(np.clip(9 / np.sqrt(len(depth) + 1), 0.2, 0.75)),
            linewidths=0, zorder=2 + lift,
        )  # fmt: skip
        edge = withStroke(linewidth=3.2, foreground="white", alpha=0.8)
        axes.plot(*line, color=colour(k), linewidth=1.6, zorder=3 + lift, path_effects=[edge])
    keys = {max(deep // 5, 1): f"{max(deep // 5, 1):,}", deep: f"{deep:,}+"}
    return [
        (
            Line2D([], [], color=MUTED, marker="o", markersize=(area * depth / deep) ** 0.5, linestyle="", mew=0),
            f"{label} read{'' if label == '1' else 's'}",
        )
        for depth, label in keys.items()
    ]


def _legend(axes: Axes, labels: Sequence[str], more: Sequence[tuple[Line2D, str]]) -> None:
    entries = [
        (Line2D([], [], color=colour(k), marker=marker(k), markersize=6, linestyle=""), _text(label))
        for k, label in enumerate(short_names(labels, 24)[:_LEGEND_ROWS])
    ]
    if len(labels) > _LEGEND_ROWS:
        entries.append((Line2D([], [], linestyle=""), f"and {len(labels) - _LEGEND_ROWS} more"))
    handles, texts = zip(*entries, *more, strict=True)
    legend = axes.legend(
        handles, ["x"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), edgecolor=FAINT, fontsize=8.5,
        handlelength=1.2, labelspacing=0.4, labelcolor=INK,
    )  # fmt: skip
    for text, label in zip(legend.get_texts(), texts, strict=True):
        text.set_text(label)  # given to legend(), a label that starts with an underscore may be dropped


def _gene_rows(genes: list[Gene], left: int, right: int) -> list[list[Gene]]:
    """The genes in view, in rows where each has room for its name."""
    rows: list[list[Gene]] = []
    free: list[float] = []
    for gene in genes:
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


def _draw_genes(axes: Axes, rows: list[list[Gene]], left: int, right: int) -> None:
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
            boxes = [(start - 0.5, stop - start + 1) for start, stop in gene.exons]
            axes.broken_barh(boxes, (y - 0.16, 0.32), color=MUTED, linewidth=0.3, zorder=2.5)
            if gene.strand != ".":
                inside = marks[(marks > begin) & (marks < end)]
                at = inside if len(inside) else np.array([(begin + end) / 2])
                head = "4" if gene.strand == "+" else "3"
                axes.plot(at, np.full(len(at), y), head, color=INK, markersize=6, mew=0.8, zorder=3)
            label = axes.text(begin, y - 0.26, _text(gene.name, 24), size=8, color=INK, style="italic")
            label.set_in_layout(False)
