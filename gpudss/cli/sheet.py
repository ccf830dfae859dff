"""The sheet command."""

import csv
import os
import re
from pathlib import Path
from typing import Annotated

import click

from gpudss.cli.options import Argument, Option
from gpudss.errors import InputError

_NOT_TEXT = re.compile(r"[=+@#~\s-]+")  # at a cell's start, these make a formula, a comment or a home folder


def sheet(
    folder: Annotated[Path, Argument(help="A folder of count files, or a pipeline's results.", metavar="FOLDER")],
    out: Annotated[Path, Option(help="The sheet to write.", metavar="TSV")] = Path("samples.tsv"),
    context: Annotated[
        str, Option(metavar="CG,CHG,CHH", help="The contexts to list, where each has a file of its own.")
    ] = "CG",
    mod: Annotated[
        str, Option(metavar="5mC,5hmC", help="The modifications to list, where each has a file of its own.")
    ] = "5mC",
) -> None:
    """Write a sample sheet of a folder's count files, ready for you to add the groups."""
    from gpudss.io.discover import find_samples
    from gpudss.io.formats.labels import CONTEXTS, context_name, modification
    from gpudss.io.staging import staged_file

    if out.is_dir() or (out.is_file() and out.stat().st_size):
        raise InputError(f"{out} exists already. Remove it, or name another file with --out.")
    contexts = CONTEXTS if context.lower() == "all" else map(context_name, context.split(","))
    found = find_samples(folder, [*contexts, *map(modification, re.split("[,+]", mod))])
    extras = [name for name in ("lane", "column") if any(getattr(file, name) for file in found)]
    rows = [["sample", "path", *extras, "group"]]
    for file in found:
        sample = f"sample{file.sample}" if _NOT_TEXT.match(file.sample) else file.sample
        rows.append([sample, _from_sheet(file.path, out), *(getattr(file, name) for name in extras), ""])
    with staged_file(out) as path, path.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text, delimiter="," if out.suffix == ".csv" else "\t", lineterminator="\n").writerows(rows)
    samples, files = len({file.sample for file in found}), len({file.path for file in found})
    click.echo(f"Listed {samples:,} samples in {files:,} files: {out}", err=True)
    click.echo("Check the names and fill in the group column. Any further column is a covariate.", err=True)


def _from_sheet(path: Path, sheet: Path) -> str:
    """The path as the sheet gives it: relative, unless the sheet goes to a stream or the two share only the root."""
    file, home = path.parent.resolve() / path.name, sheet.parent.resolve()
    if file.parts[:2] != home.parts[:2] or (sheet.exists() and not sheet.is_file()):
        return str(file)
    relative = Path(os.path.relpath(file, home)).as_posix()
    return f"./{relative}" if _NOT_TEXT.match(relative) else relative
