"""The regions command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpudss.cli.console import summarise
from gpudss.cli.options import command
from gpudss.options.execution import Execution, Resources
from gpudss.options.thresholds import Thresholds


@command()
def regions(
    source: Annotated[Path, Argument(metavar="DIR", help="A run's folder, or a site table that R's DSS wrote.")],
    out: Annotated[Path | None, Option(metavar="DIR", show_default="in place", help="Another folder.")] = None,
    *,
    thresholds: Thresholds,
    resources: Resources,
) -> None:
    """Call loci and regions again with other thresholds, without refitting."""
    from gpudss.io.run.loading import call_again

    summarise(out or source, call_again(source, out, thresholds, Execution.of(resources)))
