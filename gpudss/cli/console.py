"""What the command shows while it works. Users' text is never read as markup."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from gpudss.runtime.stopping import tidying

if TYPE_CHECKING:
    from gpudss.io.place import Place


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time: progress bars replace it to keep lines above themselves.
        print(prefix + record.getMessage(), file=sys.stderr)


def show_notes() -> None:
    """Print what the library logs."""
    logger = logging.getLogger("gpudss")
    logger.handlers = [_Notes()]
    logger.setLevel(logging.INFO)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None] | None]:
    """A `progress(stage, done, total)` callback that draws a bar for each stage, or None when not on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    tasks: dict[str, Any] = {}
    bars = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    with tidying(bars.stop):  # it hides the cursor
        bars.start()

        def progress(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield progress


def summarise(folder: "Place", record: Mapping[str, Any]) -> None:
    """Say what a run found, at its own thresholds, and where its files are."""
    sites, regions, settings = record["sites"], record["regions"], record["settings"]
    units, rules = settings["units"], regions["settings"]
    level = f"at p < {rules['p_threshold']:g}" if "p_threshold" in rules else f"at FDR {rules['fdr']:g}"
    click.echo(f"Tested {record['test']['description']}, by the {settings['method']} method.")
    click.echo(f"  {sites['tested']:,} of {sites['read']:,} {units} tested")
    for reason, count in sites["dropped"].items():
        click.echo(f"    {count:,} left out: {reason}")
    if units == "sites":
        click.echo(f"  {_differing(regions['loci'], 'site', rules['loci_delta'])} {level}: {folder / 'dmls.tsv'}")
    click.echo(f"  {_differing(regions['count'], 'region', rules['delta'])} {level}: {folder / 'dmrs.tsv'}")
    if regions["count"] and len(regions["directions"]) == 2:
        (up, above), (down, below) = regions["directions"].items()
        click.echo(f"    Methylation is {up} in {above:,} of them, and {down} in {below:,}.")
    for name in record.get("additions", ()):
        click.echo(f"  {folder / name}")


def _differing(count: int, noun: str, least: float) -> str:
    words = f"1 {noun} differs" if count == 1 else f"{count:,} {noun}s differ"
    return f"{words} by {100 * least:g} percentage points or more," if least else words
