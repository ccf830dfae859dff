"""From files to run folders. Everything that can be checked is checked before any count is read."""

import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gpudss.backend.devices import choose_device
from gpudss.cli.extras import Extras
from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.result import Result
from gpudss.design.comparison import Comparison
from gpudss.design.formula import build_design
from gpudss.design.hypotheses import hypothesis
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError
from gpudss.io.read import Source, describe_source, read_counts
from gpudss.io.run.destination import Destination, publishing
from gpudss.io.run.saving import stage_run, table_name
from gpudss.methods import method_named
from gpudss.options.execution import Execution, Resources
from gpudss.options.reading import Reading
from gpudss.options.testing import Fitting, Relabelling
from gpudss.options.thresholds import Thresholds
from gpudss.regions.given import as_intervals

_FILES = "BED", "SHEET", "FILE", "VCF", "FASTA"  # what the help calls the value of an option that names a file


class _Plan(NamedTuple):
    """One fit, and the questions to ask of it."""

    design: Design
    hypotheses: Sequence[Hypothesis]


@dataclass(frozen=True)
class Job:
    """What `gpudss run` was asked. Each of `tests` holds one keyword of `Fit.test`."""

    source: Source
    out: str
    tests: Sequence[Mapping[str, Any]]
    design: str | None
    reference: Mapping[str, str]
    factors: Sequence[str]
    sites_format: str
    reading: Reading
    fitting: Fitting
    relabelling: Relabelling
    thresholds: Thresholds
    execution: Execution
    extras: Extras
    group_files: Mapping[str, Sequence[Path]]  # what `source` was made from, where there is no sheet


def run_job(job: Job) -> Destination:
    """Write and publish every test's run."""
    method, fitting, options = method_named(job.fitting.method), job.fitting, _options(job)
    table = table_name("regions" if fitting.pooled else "sites", job.sites_format)
    if job.execution.scheduler is None:
        choose_device(job.execution.device, 0)
    genes = job.extras.check()
    if fitting.regions is not None:
        job = replace(job, fitting=replace(fitting, regions=as_intervals(fitting.regions)))
    plans = _plans(job, *describe_source(job.source, samples=job.reading.samples, covariates=job.reading.covariates))
    kinds = [method.check(plan.design, fitting, job.relabelling, two_groups=job.design is None) for plan in plans]
    method.caller.of(job.thresholds, fitting.method, has_difference=kinds[0].has_difference, pooled=fitting.pooled)
    names = [question.name for plan in plans for question in plan.hypotheses]
    inputs = [job.extras.genes, *options.values()]
    with publishing(job.out, tests=names, files=[table], additions=job.extras.kinds, inputs=inputs) as destination:
        samples = tuple(dict.fromkeys(sample for plan in plans for sample in plan.design.samples))
        began, reading = time.perf_counter(), replace(job.reading, samples=samples)
        counts = read_counts(job.source, **reading.given(), **Resources.of(job.execution).given())
        seconds, store = time.perf_counter() - began, str(job.source) if counts.cells.portable else None
        job.extras.check_against(genes, counts)
        with closing(_results(job, plans, counts)) as results:
            for number, (stage, place) in enumerate(zip(destination.stages, destination.places, strict=True)):
                result, like = next(results), destination.stages[number - 1] if number else None
                result.seconds["read"] = seconds
                entries = {"options": options, **destination.entries}
                stage_run(result, job.thresholds, stage, place, table, entries=entries, store=store, like=like)
                del result
        del counts
        for stage in destination.stages:
            job.extras.write(stage, genes)
    return destination


def _options(job: Job) -> dict[str, Any]:
    """All that shapes the results, but for the thresholds, as the command takes it. A list is given item by item."""
    options: dict[str, Any] = {"source": _absolute(job.source)} if isinstance(job.source, str) else {}
    options |= {group: list(map(_absolute, paths)) for group, paths in job.group_files.items() if paths}
    for kind, value in (pair for test in job.tests for pair in test.items()):
        options.setdefault(kind, []).append(list(value) if isinstance(value, tuple) else value)
    reference = [f"{column}={level}" for column, level in job.reference.items()]
    asked = {"design": job.design, "reference": reference, "factor": list(job.factors)}
    options |= {name: value for name, value in asked.items() if value} | {"sites_format": job.sites_format}
    for group in (job.reading, job.fitting, job.relabelling):
        declared = {each.name: each.metadata for each in fields(group)}
        for name, value in group.given().items():
            if isinstance(value, tuple | list):
                value = list(value) if declared[name].get("repeats") else ",".join(map(str, value))
            is_path = declared[name]["metavar"] in _FILES and isinstance(value, str)
            options[name] = _absolute(value) if is_path else value
    return options


def _absolute(path: str | PathLike[str]) -> str:
    return str(path) if "://" in str(path) else str(Path(path).expanduser().absolute())


def _results(job: Job, plans: Sequence[_Plan], counts: Counts) -> Generator[Result, None, None]:
    execution, method = job.execution, method_named(job.fitting.method)
    later = replace(execution, device="auto", scheduler=None if execution.scheduler == "local" else execution.scheduler)
    for plan in plans:
        fit = method.fit(counts, plan.design, job.fitting, execution, two_groups=job.design is None)
        try:
            for question in plan.hypotheses:
                yield replace(fit.ask(question, job.relabelling), execution=later)
        finally:
            fit.engine.close()


def _plans(job: Job, samples: Sequence[str], covariates: Mapping[str, Covariate]) -> list[_Plan]:
    if job.design is not None:
        design = build_design(job.design, samples, covariates, reference=job.reference, factors=job.factors)
        return [_Plan(design, [hypothesis(design, **test) for test in job.tests or [{}]])]
    if job.reference or job.factors or any("compare" not in test for test in job.tests):
        raise InputError("--coef, --term, --contrast, --reference and --factor need a --design, such as '~ group'.")
    if not job.tests:
        raise InputError(
            f"Say what to test: --compare COLUMN A B, or a --design. The columns are: {', '.join(covariates)}."
        )
    designs = (Comparison.of(samples, covariates, None, None, test["compare"]).design() for test in job.tests)
    return [_Plan(design, [question]) for design, question in designs]
