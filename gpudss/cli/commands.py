"""The verbs of the gpudss command."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import typer

import gpudss
from gpudss.cli import demo, doctor, reading, regions, report, run, sheet, simulate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS: list[Callable[..., None]] = [
    run.run, demo.demo, regions.regions, report.report, report.plot, report.annotate, report.tracks,
    sheet.sheet, reading.import_counts, reading.convert, simulate.simulate, doctor.doctor,
]  # fmt: skip
for _command in _COMMANDS:
    app.command(_command.__name__.removesuffix("_counts"), short_help=_command.__doc__)(_command)

# Options that take several words, with the most that each takes. The parser wants the option before each word.
_SEVERAL = {"--group1": sys.maxsize, "--group2": sys.maxsize, "--compare": 3}


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gpudss {gpudss.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find differentially methylated loci and regions in bisulfite and nanopore counts."""


def _spread(arguments: Sequence[str]) -> Iterator[str]:
    """A `--compare` of under three words is filled up with empty ones, so that the next one starts afresh."""
    words = list(arguments)[::-1]
    while words:
        option, equals, first = (word := words.pop()).partition("=")
        if option not in _SEVERAL:
            yield word
            continue
        values = [first] if equals else []
        while words and len(values) < _SEVERAL[option] and not words[-1].startswith("--"):
            values.append(words.pop())
        values += [""] * (3 - len(values) if option == "--compare" else 0)
        yield from (f"{option}={value}" for value in values)


def dispatch(arguments: Sequence[str]) -> None:
    """Carry out a command line. It ends by raising SystemExit."""
    app(list(_spread(arguments)), prog_name="gpudss")
