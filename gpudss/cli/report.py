"""The commands that read a finished run: report, plot, annotate and tracks."""

from pathlib import Path
from typing import Annotated

import click

from gpudss.cli.options import Argument, Option
from gpudss.errors import InputError

_GENES = "Genes as GTF, GFF3 or BED, plain or gzipped."
_Folder = Annotated[str, Argument(metavar="DIR", help="A folder written by gpudss run.")]
_Genes = Annotated[Path | None, Option(metavar="FILE", help=_GENES)]


def report(
    folder: _Folder,
    genes: _Genes = None,
    features: Annotated[
        list[Path] | None,
        Option(metavar="BED", help="Features, such as CpG islands, whose enrichment is shown. Can be repeated."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write the page.", show_default="report.html in DIR")
    ] = None,
) -> None:
    """Write report.html: one offline page in which to explore the regions and the samples."""
    from gpudss.report.html import write_report

    click.echo(write_report(folder, out, genes=genes, features=features or ()))


def plot(
    folder: _Folder,
    region: Annotated[str, Argument(metavar="REGION", help="1-based and inclusive, such as chr1:1,000-2,000.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .png, .pdf or .svg file.", show_default="a PNG in DIR/plots")
    ] = None,
    genes: _Genes = None,
    flank: Annotated[
        int | None, Option(metavar="BP", help="Bases shown on each side.", show_default="half the region, or 500")
    ] = None,
    span: Annotated[
        int | None, Option(metavar="BP", help="The lines' window.", show_default="suited to the region")
    ] = None,
) -> None:
    """Plot each sample's methylation in and around a region."""
    if out is not None and out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out is {out}. Give a file name that ends in .png, .pdf or .svg.")

    from gpudss.io.names import file_name
    from gpudss.io.run.additions import adding
    from gpudss.io.run.folder import SavedRun
    from gpudss.io.staging import staged_file
    from gpudss.report.region_plot import plot_region

    run = SavedRun(folder)
    figure = plot_region(run.result(partial=True), region, genes=genes, flank=flank, span=span)
    if out is not None:
        with staged_file(out) as path:
            figure.savefig(path, format=out.suffix[1:].lower(), dpi=200)
        click.echo(out)
        return
    with adding(run, "plot", [name := f"plots/{file_name(region.replace(',', ''))}.png"]) as stage:
        figure.savefig(stage / name, dpi=200)
    click.echo(run.location(name))


def annotate(folder: _Folder, genes: Annotated[Path, Argument(metavar="GENES", help=_GENES)]) -> None:
    """Write each region's nearest gene and feature, and the tested background."""
    from gpudss.report.annotation import write_annotation

    for path in write_annotation(folder, genes):
        click.echo(path)


def tracks(folder: _Folder) -> None:
    """Write the groups' levels and their difference as bigWig."""
    from gpudss.io.tracks import write_tracks

    for path in write_tracks(folder):
        click.echo(path)
