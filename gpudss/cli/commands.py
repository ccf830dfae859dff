"""The verbs of the gpudss command."""

import sys
from collections.abc import Callable, Iterator, Sequence

import click

import gpudss
from gpudss.cli import demo, doctor, reading, regions, report, run, sheet, simulate
from gpudss.cli.options import for_click

_COMMANDS: list[Callable[..., None]] = [
    run.run, demo.demo, regions.regions, report.report, report.plot, report.annotate, report.tracks,
    sheet.sheet, reading.import_counts, reading.convert, simulate.simulate, doctor.doctor,
]  # fmt: skip
# Options that take several words, with the most that each takes. The parser wants the option before each word.
_SEVERAL = {"--group1": sys.maxsize, "--group2": sys.maxsize, "--compare": 3}


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, commands=list(map(for_click, _COMMANDS)))
@click.version_option(gpudss.__version__, message="gpudss %(version)s")
def app() -> None:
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
