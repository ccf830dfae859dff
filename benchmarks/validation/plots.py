"""The page's figure: a panel for each of a few settings, and a curve for each method and span."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from gpudss.report.palette import MUTED, colour
from gpudss.report.style import Plot, tidy
from tests.support.measures import Floats
from tests.support.settings import METHODS

SHOWN = "1 v 1, 30x, independent", "2 v 2, 30x", "3 v 3", "2 v 5, dispersions 3:1", "4 pairs", "3 groups of 3"
Curves = Mapping[tuple[str, int, str], tuple[Floats, Floats]]  # by setting, span and method


def qq_curve(p: Floats) -> tuple[Floats, Floats]:
    ranks = np.unique(np.geomspace(1, len(p), 200).astype(int))
    return -np.log10(ranks / (len(p) + 1)), -np.log10(np.maximum(np.sort(p)[ranks - 1], 1e-300))


def draw_qq(curves: Curves, path: Path) -> None:
    figure, panels = _panels(curves, "Expected -log10 p", "Observed -log10 p")
    for axes in panels:
        axes.axline((0, 0), slope=1, color=MUTED, linewidth=0.7, zorder=0)
        axes.set(xlim=(0, 6.2), ylim=(0, 12))
    _save(figure, path)


def _panels(curves: Curves, xlabel: str, ylabel: str) -> tuple[Plot, list[Axes]]:
    figure = Plot(figsize=(9, 5.6), layout="constrained")
    panels = list(figure.subplots(2, 3, sharex=True, sharey=True).flat)
    for (name, span, method), curve in curves.items():
        if name in SHOWN:
            style, label = ("-", f"{method}, smoothed") if span else ("--", f"{method}, span 0")
            panels[SHOWN.index(name)].plot(*curve, style, color=colour(METHODS.index(method)), label=label)
    for k, (axes, name) in enumerate(zip(panels, SHOWN, strict=True)):
        tidy(axes).set(xlabel=xlabel * (k > 2), ylabel=ylabel * (k % 3 == 0))
        axes.set_title(name, size=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure, panels


def _save(figure: Plot, path: Path) -> None:
    figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(path, optimize=True)
