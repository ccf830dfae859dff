"""The convert and import commands."""

from pathlib import Path
from typing import Annotated

import click

from gpudss.cli.options import Argument, Option, command
from gpudss.errors import InputError, listed
from gpudss.options.execution import Resources
from gpudss.options.reading import Reading


@command("covariates", "min_samples")
def convert(
    file: Annotated[
        Path, Argument(help="A count file in any format that gpudss reads, or an R object.", metavar="FILE")
    ],
    out: Annotated[Path, Option(help="The table to write; gzipped if its name ends in .gz.", metavar="TSV")],
    *,
    reading: Reading,
    resources: Resources,
) -> None:
    """Write the chr pos N X table that gpudss reads from a count file."""
    if out.is_dir() or (out.exists() and file.exists() and out.samefile(file)):
        raise InputError(f"--out {out} is {'a folder' if out.is_dir() else 'the file to read'}. Name a new file.")

    from gpudss.cli.console import progress_bars
    from gpudss.io.bsseq import is_r_object
    from gpudss.io.count_table import write_count_table
    from gpudss.io.read import describe_source, preload, read_counts

    source = preload(file, reading, resources) if is_r_object(file) else [file]
    if len(samples := describe_source(source, samples=reading.samples)[0]) > 1:
        raise InputError(f"{file} holds the samples {listed(list(samples))}. Choose one with --samples.")
    with progress_bars() as progress:
        counts = read_counts(source, **reading.given(), **resources.given(), progress=progress)
    write_count_table(counts, out)
    click.echo(f"Wrote {len(counts):,} sites: {out}", err=True)  # the table itself may be going to standard output


@command()
def import_counts(
    source: Annotated[str, Argument(help="A sample sheet, or a store to take a part of.", metavar="SHEET")],
    out: Annotated[str, Option(help="The store to write: a path or an fsspec URL.", metavar="STORE.zarr")],
    *,
    reading: Reading,
    resources: Resources,
) -> None:
    """Parse a sheet's count files once into a Zarr store, which later runs take in place of the sheet."""
    from gpudss.cli.console import progress_bars
    from gpudss.io.read import read_counts
    from gpudss.io.store import check_target, write_store

    check_target(out)
    with progress_bars() as progress:
        counts = read_counts(source, **reading.given(), **resources.given(), progress=progress)
        if not len(counts):
            raise InputError("No site passed, so no store was written. Loosen the selection.")
        write_store(counts, out, threads=resources.threads, progress=progress)
    click.echo(f"Imported {len(counts):,} sites in {len(counts.samples)} samples: {out}")
