"""The run command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from gpudss.cli.console import progress_bars, summarise
from gpudss.cli.extras import Extras
from gpudss.cli.limits import limit_libraries
from gpudss.cli.options import Argument, Option, command
from gpudss.errors import InputError
from gpudss.options.execution import Execution
from gpudss.options.reading import Reading
from gpudss.options.testing import Fitting, Relabelling
from gpudss.options.thresholds import Thresholds


def _several(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


# fmt: off
@command()
def run(
    out: Annotated[str, Option(metavar="DIR", help="The folder for the results, or a URL such as s3://bucket/results.")],
    source: Annotated[str | None, Argument(
        metavar="[SHEET]",
        help="A sample sheet with columns sample, path and any covariates; a store from gpudss import; or a BSseq "
        "object that R saved (.rds, .rda).")] = None,
    compare: Annotated[list[str] | None, _several(
        "COLUMN [A B]", "Test level A minus level B of a column, or every pair of its levels.")] = None,
    group1: Annotated[list[Path] | None, _several("FILE...", "With no sheet: group 1's count files.")] = None,
    group2: Annotated[list[Path] | None, _several("FILE...", "With no sheet: group 2's count files.")] = None,
    design: Annotated[str | None, Option(
        metavar="FORMULA", help="A design such as '~ group + batch'. Several tests share its fit.")] = None,
    coef: Annotated[list[str] | None, _several("NAME", "Test a coefficient of the design.")] = None,
    term: Annotated[list[str] | None, _several("NAME", "Test all the columns of a term at once.")] = None,
    contrast: Annotated[list[str] | None, _several("TEXT", "Test a contrast such as 'groupB - groupC'.")] = None,
    reference: Annotated[list[str] | None, _several("COLUMN=LEVEL", "A factor's reference level.")] = None,
    factor: Annotated[list[str] | None, _several("COLUMN", "A column whose numbers are labels.")] = None,
    sites_format: Annotated[str, Option(metavar="tsv|tsv.gz|parquet|none", help="The site table's format.")] = "tsv",
    report: Annotated[bool, Option(help="Also write report.html.")] = False,
    annotate: Annotated[Path | None, Option(
        metavar="GENES", help="Also write each region's nearest gene, from GTF, GFF3 or BED.")] = None,
    tracks: Annotated[bool, Option(help="Also write levels and differences as bigWig.")] = False,
    *, fitting: Fitting, relabelling: Relabelling, thresholds: Thresholds, reading: Reading, execution: Execution,
) -> None:
    """Test every site, call loci and regions, and write them to a folder."""
    tests, counts = _tests(compare or [], coef or [], term or [], contrast or []), _source(source, group1, group2)
    if source is None and design is None and not tests:
        tests = [{"compare": ("group", "group1", "group2")}]

    limit_libraries(execution.threads)

    from gpudss.cli.job import Job, run_job

    with progress_bars() as progress:
        job = Job(
            counts, out, tests, design, dict(map(_reference, reference or [])), factor or (), sites_format, reading,
            fitting, relabelling, thresholds, replace(execution, progress=progress), Extras(annotate, tracks, report),
            {"group1": group1 or (), "group2": group2 or ()},
        )
        written = run_job(job)
    for place, record in zip(written.places, written.records, strict=True):
        summarise(place, record)
# fmt: on


def _source(sheet: str | None, group1: Sequence[Path] | None, group2: Sequence[Path] | None) -> Any:
    if sheet and not group1 and not group2:
        return sheet
    if sheet or not group1 or not group2:
        raise InputError("Give either a sample sheet, or count files after both --group1 and --group2.")
    from gpudss.io.sheet import Sheet

    return Sheet.of_files([*group1, *group2], ["group1"] * len(group1) + ["group2"] * len(group2))


def _tests(
    compare: Sequence[str], coef: Sequence[str], term: Sequence[str], contrast: Sequence[str]
) -> list[dict[str, Any]]:
    triples = [tuple(filter(None, compare[k : k + 3])) for k in range(0, len(compare), 3)]
    if any(len(words) not in (1, 3) for words in triples):
        raise InputError(
            "--compare takes a column and two of its levels, as in: --compare group treated control. "
            "The column alone tests every pair of its levels."
        )
    kinds: dict[str, Sequence[Any]] = {"compare": triples, "coef": coef, "term": term, "contrast": contrast}
    return [{kind: value} for kind, values in kinds.items() for value in values]


def _reference(text: str) -> tuple[str, str]:
    column, equals, level = text.partition("=")
    if not equals:
        raise InputError(f"--reference is {text!r}. Give a column and its level, as in group=control.")
    return column.strip(), level.strip()
