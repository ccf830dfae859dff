"""The doctor command."""

import logging
from typing import Annotated

import typer
from typer import Option

from gpudss.errors import DeviceError


def doctor(
    sites: Annotated[int, Option(min=1_000, metavar="N", help="The simulated sites that each stage runs on.")] = 50_000,
) -> None:
    """Show versions and devices, and check each device's results against plain NumPy."""
    from gpudss.checks.doctor import examine, survey_devices, versions

    usable, lines = survey_devices()
    typer.echo(", ".join(f"{name} {version}" for name, version in versions().items()))
    typer.echo("\n".join(lines))
    typer.echo(f"\nChecking {sites:,} sites, 3 against 3. A first run compiles, which can take a minute or two.")
    logging.getLogger("gpudss").setLevel(logging.WARNING)  # each analysis would say where it runs
    width, failed = max(len(device.name) for device in usable) + 5, 0
    typer.echo(f"{'stage':28}{'device':{width}}{'difference':>10}{'allowed':>9}{'sites/s':>13}")
    for found in examine(usable, sites):
        failed += not found.passed
        verdict = "ok" if found.passed else f"FAILED {found.error}"
        numbers = f"{found.difference:10.1e}{found.tolerance:9.0e}{sites / found.seconds:13,.0f}"
        typer.echo(f"{found.stage:28}{found.device:{width}}{numbers}  {verdict}")
    if failed:
        raise DeviceError(f"Checks that failed: {failed}. Do not use a device that failed, and report this output.")
    typer.echo("Every check passed.")
