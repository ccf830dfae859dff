"""The simulate command."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import click

import gpudss
from gpudss.cli.console import progress_bars
from gpudss.cli.options import Option
from gpudss.errors import InputError

_Number = TypeVar("_Number", int, float)


def simulate(
    out: Annotated[Path, Option(help="Folder for samples.tsv, the count files and truth.tsv.", metavar="DIR")],
    sites: Annotated[int, Option(help="Number of sites.")] = 100_000,
    depth: Annotated[float, Option(help="Mean reads at a site, in each sample.")] = 20,
    missing: Annotated[float, Option(help="Share of sites that a sample lacks.")] = 0.05,
    mode: Annotated[str, Option(help="wgbs, rrbs (sparse clusters) or chh (dense, barely methylated).")] = "wgbs",
    chromosomes: Annotated[int | None, Option(help="Number of chromosomes.", show_default="2 or more")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same files.")] = 0,
    threads: Annotated[int | None, Option(help="Threads to use.", show_default="every usable core")] = None,
    groups: Annotated[str, Option(help="Sizes of groups A, B, C...")] = "3,3",
    paired: Annotated[bool, Option(help="Pair the groups' samples.")] = False,
    batches: Annotated[int, Option(help="Number of batches.")] = 1,
    age: Annotated[bool, Option(help="Add a continuous covariate, age.")] = False,
    follow: Annotated[str, Option(help="What true regions follow: group or age.")] = "group",
    region_share: Annotated[float, Option(help="Share of sites in true regions; 0 for none.")] = 0.05,
    effect: Annotated[tuple[float, float], Option(help="Range of the regions' shifts.", metavar="LEAST MOST")] = (
        0.15,
        0.5,
    ),
    dispersion: Annotated[tuple[float, float], Option(help="Distribution of log dispersion.", metavar="MEAN SD")] = (
        -2.5,
        1.0,
    ),
    shared: Annotated[float, Option(help="Share of biological variance common to sites within about 400 bp.")] = 0.5,
    group_variance: Annotated[str | None, Option(help="A factor on each group's dispersion, such as 1,4.")] = None,
    pair_effect: Annotated[float, Option(help="Probit SD of a pair's effect.")] = 0.3,
    batch_effect: Annotated[float, Option(help="Probit SD of a batch's effect.")] = 0.3,
    age_effect: Annotated[float, Option(help="Probit SD of age's effect at every site, oldest minus youngest.")] = 0.0,
) -> None:
    """Write realistic count files with known regions, for any design."""
    settings = {name: value for name, value in locals().items() if name not in ("out", "threads")}
    settings["groups"] = _numbers("--groups", groups, int)
    if group_variance is not None:
        settings["group_variance"] = _numbers("--group-variance", group_variance, float)

    experiment = gpudss.simulate(**settings)
    with progress_bars() as progress:
        sheet = experiment.write(out, threads=threads, progress=progress)
    click.echo(f"Simulated {sites:,} sites in {len(experiment.scenario.samples)} samples: {sheet}")
    click.echo(f"True regions ({len(experiment.regions):,}): {sheet.with_name('truth.tsv')}")


def _numbers(option: str, text: str, kind: Callable[[str], _Number]) -> list[_Number]:
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} is {text!r}. Give one number for each group, with commas: 3,3.") from None
