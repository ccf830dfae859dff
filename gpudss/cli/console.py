"""What the command shows while it works. Users' text is never read as markup."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from gpudss.options.thresholds import FDR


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
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bars:

        def progress(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield progress


def summarise(folder: Path, record: Mapping[str, Any]) -> None:
    sites, regions, settings = record["sites"], record["regions"], record["settings"]
    units, rules = settings["units"], regions["settings"]
    if "p_threshold" in rules:
        level = f"at p < {rules['p_threshold']:g}"
    else:
        level = f"at q <= {rules['fdr']:g}" if record.get("relabellings", {"count": 1})["count"] else "with no q-value"
    typer.echo(f"Tested {record['test']['description']}, by the {settings['method']} method.")
    typer.echo(f"  {sites['tested']:,} of {sites['read']:,} {units} tested")
    for reason, count in sites["dropped"].items():
        typer.echo(f"    {count:,} left out: {reason}")
    if units == "sites":
        typer.echo(f"  {sites['significant']:,} sites at FDR {FDR:g}")
    typer.echo(f"  {regions['count']:,} regions {level}: {folder / 'dmrs.tsv'}")
