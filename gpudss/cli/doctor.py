"""The doctor command."""

import logging
from typing import Annotated

import click

from gpudss.cli.options import Option
from gpudss.errors import DeviceError


def doctor(
    sites: Annotated[
        int, Option(type=click.IntRange(1_000), metavar="N", help="Simulated sites for each stage.")
    ] = 50_000,
) -> None:
    """Show versions and devices, and check each device's results against plain NumPy."""
    from gpudss.checks.doctor import examine, survey_devices, versions

    usable, lines = survey_devices()
    click.echo(", ".join(f"{name} {version}" for name, version in versions().items()))
    click.echo("\n".join(lines))
    click.echo(f"\nChecking {sites:,} sites, 3 against 3. A first run compiles, which can take a minute or two.")
    logging.getLogger("gpudss").setLevel(logging.WARNING)  # each analysis would say where it runs
    width, failed = max(len(device.name) for device in usable) + 5, 0
    click.echo(f"{'stage':28}{'device':{width}}{'difference':>10}{'allowed':>9}{'sites/s':>13}")
    for found in examine(usable, sites):
        failed += not found.passed
        verdict = "ok" if found.passed else f"FAILED {found.error}"
        numbers = f"{found.difference:10.1e}{found.tolerance:9.0e}{sites / found.seconds:13,.0f}"
        click.echo(f"{found.stage:28}{found.device:{width}}{numbers}  {verdict}")
    if failed:
        raise DeviceError(f"Checks that failed: {failed}. Do not use a device that failed, and report this output.")
    click.echo("Every check passed.")
