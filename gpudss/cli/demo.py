"""The demo command."""

from pathlib import Path
from typing import Annotated

import click

import gpudss
from gpudss.cli.options import Option
from gpudss.cli.run import run


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for data and results.")] = Path("gpudss-demo"),
) -> None:
    """Simulate an experiment, analyse it, and say what was found."""
    from gpudss.io.run.folder import SavedRun
    from gpudss.simulation.truth import region_recovery

    experiment, results = gpudss.simulate(sites=60_000), out / "results"
    sheet = experiment.write(out / "data")
    click.echo(f"Simulated 3 against 3 samples with {len(experiment.regions):,} true regions: {sheet}")
    run(str(results), str(sheet), compare=["group", "A", "B"], report=True)
    found, false = region_recovery(experiment.regions, SavedRun(results).regions())
    click.echo(f"That finds {found:.0%} of the true regions, and {false:.0%} of the regions called are false.")
