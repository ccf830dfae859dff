"""The regions command."""

from typing import Annotated

from gpudss.cli.console import summarise
from gpudss.cli.limits import limit_libraries
from gpudss.cli.options import Argument, Option, command
from gpudss.options.execution import Execution, Resources
from gpudss.options.thresholds import Thresholds


@command()
def regions(
    source: Annotated[str, Argument(metavar="DIR", help="A run's folder, or a site table that R's DSS wrote.")],
    out: Annotated[str | None, Option(metavar="DIR", show_default="in place", help="Another folder or URL.")] = None,
    *,
    thresholds: Thresholds,
    resources: Resources,
) -> None:
    """Call loci and regions again with other thresholds, without refitting. Those left out keep the run's values."""
    limit_libraries(resources.threads)

    from gpudss.cli.recall import call_again

    summarise(*call_again(source, out, thresholds, Execution.of(resources)))
