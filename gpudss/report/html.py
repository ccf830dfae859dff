"""report.html: one page that needs no network."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from gpudss.data.result import Result
from gpudss.errors import InputError
from gpudss.io.genes import Genes, read_genes
from gpudss.io.names import short_names
from gpudss.io.run.additions import adding
from gpudss.io.run.folder import SavedRun
from gpudss.io.staging import staged_file
from gpudss.options import takes_options
from gpudss.options.thresholds import Thresholds
from gpudss.report import palette, sample_summary
from gpudss.report.annotation import PROMOTER, annotate, are_blocks
from gpudss.report.enrichment import enrichment
from gpudss.report.groups import run_groups
from gpudss.report.packing import library_file, listed, pack
from gpudss.report.page_genome import genome_data
from gpudss.report.page_regions import region_data, sides, with_direction
from gpudss.report.page_samples import sample_data
from gpudss.report.reported import Reported
from gpudss.stats.pooled import fraction

if TYPE_CHECKING:
    import pandas as pd

REPORT = "report.html"
_Place = str | PathLike[str]


@takes_options
def write_report(
    folder: Result | _Place, out: _Place | None = None, *, genes: Genes | _Place | None = None,
    features: _Place | Sequence[_Place] = (), thresholds: Thresholds,
) -> Path | str:  # fmt: skip
    """Write the report of a run's folder, or of a result under `call_dmr`'s thresholds, and return its path.

    Args:
        folder: A run's folder, or a `Result` in its place.
        out: The page's file. By default report.html in the run's folder or, for a result, in the working folder.
        genes: A GTF, GFF3 or BED file, or what `read_genes` made of one. Genes are listed, drawn and searched for.
        features: BED files, such as CpG islands or chromatin states, whose enrichment is shown.
    """
    files = [features] if isinstance(features, str | PathLike) else list(features)
    genes = None if genes is None else read_genes(genes)
    if isinstance(folder, Result):
        path, reported = _free_path(out), Reported.of_result(folder, thresholds)
    elif thresholds.given():
        raise InputError("A folder's regions are already called. Change them with `gpudss regions`, or pass a result.")
    elif out is not None:
        path, reported = _free_path(out), Reported.of_run(SavedRun(folder))
    else:
        run = SavedRun(folder)
        with adding(run, "report", [REPORT], genes=None if genes is None else genes.path, features=files) as stage:
            (stage / REPORT).write_text(_page(Reported.of_run(run), genes, files), encoding="utf-8")
        return run.location(REPORT)
    with staged_file(path) as staged:
        staged.write_text(_page(reported, genes, files), encoding="utf-8")
    return path


def _free_path(out: _Place | None) -> Path:
    """A file is replaced only where it was asked for by name."""
    path = Path(out or "")
    if path.is_dir() and (path := path / REPORT).exists():
        raise InputError.at(path, None, "exists. Name that file as `out` to replace it, or name another.")
    return path


def _page(reported: Reported, genes: Genes | None, files: list[_Place]) -> str:
    counts, record, test = reported.counts, reported.record, reported.record["test"]
    groups, summary = run_groups(counts, record), sample_summary.summarise_samples(counts)
    regions = with_direction(reported.regions, test)
    if genes is not None:
        regions = annotate(regions, genes, chromosomes=counts.sites.chromosomes)
    page = {"units": record["settings"]["units"], "sides": sides(regions, test)}
    page["colours"] = {"ink": palette.INK, "muted": palette.MUTED, "faint": palette.FAINT, "shade": palette.SHADE}
    page |= sample_data(reported, groups, summary) | genome_data(reported, regions)
    page["regions"], arrays = region_data(reported, regions, groups, genes)
    page["enrichment"] = _enrichment(reported, regions, page["sides"], genes, files)
    libraries = {
        "charts": library_file("plotly", "package_data/plotly.min.js"),
        "tables": library_file("itables", "html/dt_bundle.js"),
    }
    templates = Environment(
        loader=PackageLoader("gpudss.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "share": _share}
    return templates.get_template(REPORT).render(
        record={"notes": [], "left_out": {}, "inputs": [], "reading": [], "options": {}, "command": None}
        | dict(record),
        page=page,
        packed={name: pack(contents) for name, contents in (libraries | arrays | {"page": page}).items()},
        table_style=library_file("itables", "html/dt_bundle.css").decode(),
        script=lambda name: templates.loader.get_source(templates, f"scripts/{name}.js")[0],  # type: ignore[union-attr]
        counts=counts,
        members=[np.array(counts.samples)[np.equal(page["samples"]["group"], k)] for k in range(len(page["groups"]))],
        columns=list(regions),
        blocks=int((regions["kind"] == "block").sum()) if "kind" in regions else 0,
        genes=genes,
        promoter=PROMOTER,
        summary=summary,
        limits=sample_summary,
        sample_table=reported.result.sample_table,
        **_notes(reported, page["samples"]),
    )


def _notes(reported: Reported, samples: dict[str, Any]) -> dict[str, Any]:
    """The suspect samples with the notes that name them, and the other notes."""
    suspects = {name: why for name, why in zip(samples["name"], samples["suspect"], strict=True) if why}
    notes = list(dict.fromkeys([*reported.result.notes, *reported.record.get("notes", ())]))
    named = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, suspects))})(?!\w)")
    about = [note for note in reported.result.notes if suspects and named.search(note)]
    told = set(named.findall(" ".join(about)))
    rest = [f"{name}: {why}." for name, why in suspects.items() if name not in told]
    return {"suspects": suspects, "suspect_notes": about + rest, "notes": [note for note in notes if note not in about]}


def _enrichment(
    reported: Reported, regions: "pd.DataFrame", directions: list[dict[str, Any]], genes: Genes | None,
    files: list[_Place],
) -> dict[str, Any] | None:  # fmt: skip
    """The enrichment of each direction's focal regions, and of its blocks."""
    if regions.empty or (genes is None and not files):
        return None
    blocks, sets, members = are_blocks(regions), [], []
    for side in directions:
        own = (regions["direction"] == side["label"]).to_numpy() if side["label"] else np.ones(len(regions), bool)
        whole = side | {"label": side["label"] or "regions"}
        wide = {name: f"blocks {side[name]}" if side["label"] else "blocks" for name in ("label", "short")}
        for look, rows in ((whole, own & ~blocks), (side | wide | {"symbol": f"{side['symbol']}-open"}, own & blocks)):
            if rows.any():
                sets.append(look | {"count": int(rows.sum())})
                members.append(rows)
    found = enrichment(reported, members, genes, files)
    for k, each in enumerate(sets):
        folds = {"fold": found.share[k], "low": found.low[k], "high": found.high[k]}
        each |= {name: listed(fraction(shares, found.background)) for name, shares in folds.items()}
        each["share"] = listed(found.share[k])
    names = {"features": found.features, "short": short_names(found.features)}
    return names | {"background": listed(found.background), "sets": sets}


def _number(value: Any, digits: int = 3) -> str:
    """A number for reading: whole ones in full, others to `digits` significant digits."""
    if value is None or not np.isfinite(value):
        return "–"  # noqa: RUF001
    text = f"{value:,.0f}" if value == round(value) or abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else text


def _share(value: float | None) -> str:
    return _number(None) if value is None else f"{value:.1%}"
