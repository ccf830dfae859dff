"""report.html: one page that needs no network."""

from base64 import b64encode
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style

from gpudss.checks import samples as sample_checks
from gpudss.data.counts import Counts
from gpudss.io.genes import Genes, read_genes
from gpudss.io.run.folder import SavedRun
from gpudss.io.staging import staged_file
from gpudss.report.annotation import annotate
from gpudss.report.genome_plots import draw_genome, draw_pvalues
from gpudss.report.groups import Groups, group_numbers, run_groups
from gpudss.report.region_plot import draw_region, line_span
from gpudss.report.sample_plots import draw_likeness, draw_reads
from gpudss.report.style import PAGE_WIDTH, Plot, colour

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 2000
MAX_PLOTS = 8
MAX_MARKS = 50_000  # regions drawn along the genome
_DPI = 160
_BESIDE_PLACE = ("name", "gene", "distance", "feature")
_UNLISTED = ("chr", "start", "end", "gene_id", "gene_strand", "feature_gene")


def write_report(folder: str | PathLike[str], *, genes: Genes | str | PathLike[str] | None = None) -> Path:
    """Write report.html into a run's folder and return its path. `genes` are named in the table and drawn in plots."""
    run = SavedRun(folder)
    pages = Environment(
        loader=PackageLoader("gpudss.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": _number, "share": _share, "image": _image, "colour": colour}
    with style.context("default"):  # the page does not follow a matplotlibrc
        page = pages.get_template("report.html").render(_contents(run, None if genes is None else read_genes(genes)))
    with staged_file(report := run.folder / "report.html") as path:
        path.write_text(page, encoding="utf-8")
    return report


def _contents(run: SavedRun, genes: Genes | None) -> dict[str, Any]:
    counts, record, regions, overview = run.counts, run.record, run.regions(), run.overview()
    groups, checks = run_groups(counts, record), sample_checks.check_samples(counts)
    units = record["settings"]["units"]
    listed = regions.head(MAX_ROWS)
    if genes is not None:
        listed = annotate(listed, genes, chromosomes=counts.sites.chromosomes)
    places = list(zip(listed["chr"].astype(str), listed["start"].tolist(), listed["end"].tolist(), strict=True))
    columns = [name for name in listed if name not in _UNLISTED and listed[name].notna().any()]
    columns.sort(key=lambda name: name not in _BESIDE_PLACE)
    step = max(-(-len(regions) // MAX_MARKS), 1)
    figures = {"reads": draw_reads(checks, groups)}
    if len(counts.samples) > 2:
        figures["likeness"] = draw_likeness(checks, counts.samples, groups)
    if len(overview):
        figures["pvalues"] = draw_pvalues(overview, units)
        figures["genome"] = draw_genome(overview, regions[::step], counts.sites, record)
    span, samples = line_span(record), _samples(counts, groups)
    labels = tuple(sample["label"] for sample in samples)
    return {
        "record": {"notes": [], "left_out": {}} | record,  # counts made in Python have neither
        "units": units,
        "counts": counts,
        "groups": groups,
        "checks": checks,
        "limits": sample_checks,
        "samples": samples,
        "covariates": {name: column.values for name, column in counts.covariates.items() if column.values != labels},
        "figures": figures,
        "overview_size": len(overview),
        "overview_is_sampled": bool((overview["weight"] > 1).any()),
        "region_count": len(regions),
        "region_step": step,
        "rising": int((regions["areaStat"] > 0).sum()),
        "columns": {name: listed[name].dtype.kind in "iuf" for name in columns},
        "regions": _regions(listed[columns], places, counts.sites.numbers),
        "span": span,
        "plots": [
            draw_region(counts, place, groups, genes=genes, span=span, width=PAGE_WIDTH, title=False)
            for place in places[:MAX_PLOTS]
        ],
    }


def _samples(counts: Counts, groups: Groups) -> list[dict[str, Any]]:
    numbers, labels = group_numbers(groups, len(counts.samples)), [*groups, ""]
    return [
        {"name": name, "group": int(numbers[j]), "label": labels[numbers[j]]} for j, name in enumerate(counts.samples)
    ]


def _regions(
    table: "pd.DataFrame", places: list[tuple[str, int, int]], numbers: dict[str, int]
) -> list[dict[str, Any]]:
    """Each region's place as text, its place in genome order, and its values, with None for a missing one."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [
        {"place": f"{name}:{start:,}-{end:,}", "order": (numbers[name] << 32) + start, "row": row}
        for (name, start, end), row in zip(places, rows, strict=True)
    ]


def _number(value: Any, digits: int = 3) -> str:
    """A number for reading: whole ones in full, others to `digits` significant digits."""
    if value is None or not np.isfinite(value):
        return "–"  # noqa: RUF001
    text = f"{value:,.0f}" if value == round(value) or abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else text


def _share(value: float) -> str:
    return f"{value:.1%}" if np.isfinite(value) else _number(None)


def _image(figure: Plot) -> str:
    return f"data:image/png;base64,{b64encode(figure.png(_DPI)).decode()}"
