"""The regions command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpudss.cli import thresholds as calls
from gpudss.cli.reading import MemoryOption, ThreadsOption


def regions(
    source: Annotated[Path, Argument(metavar="DIR", help="A run's folder, or a site table that R's DSS wrote.")],
    out: Annotated[Path | None, Option(metavar="DIR", show_default="in place", help="Another folder.")] = None,
    fdr: calls.FdrOption = None,
    p_threshold: calls.PThresholdOption = None,
    delta: calls.DeltaOption = None,
    min_len: calls.MinLenOption = None,
    min_cg: calls.MinCgOption = None,
    dis_merge: calls.DisMergeOption = None,
    pct_sig: calls.PctSigOption = None,
    threads: ThreadsOption = None,
    memory: MemoryOption = None,
) -> None:
    """Call loci and regions again with other thresholds, without refitting."""
    thresholds = {name: value for name, value in locals().items() if name in calls.THRESHOLDS}

    from gpudss.io.run.loading import call_again
    from gpudss.runtime.engine import Execution

    calls.summarise(out or source, call_again(source, out, Execution("cpu", threads, memory), **thresholds))
