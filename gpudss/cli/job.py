"""From files to run folders. Everything that can be checked is checked before any count is read."""

import logging
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from gpudss.backend.devices import choose_device
from gpudss.cli.extras import Extras
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.design.plans import Plan, make_plans
from gpudss.io.bed import read_bed
from gpudss.io.read import Source, describe_source, preload, read_selections, selections
from gpudss.io.run.destination import Destination, publishing
from gpudss.io.run.saving import stage_run, table_name
from gpudss.methods import method_named
from gpudss.options.execution import Execution, Resources
from gpudss.options.reading import Reading
from gpudss.options.testing import Fitting, Relabelling
from gpudss.options.thresholds import Thresholds
from gpudss.runtime.budget import Budget

log = logging.getLogger(__name__)
_FILES = {"BED", "SHEET", "FASTA"}  # what the help calls the value of an option that names a file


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
        job = replace(job, fitting=replace(fitting, regions=read_bed(fitting.regions, budget=Budget(job.execution))))
    resources = Resources.of(job.execution)
    source = preload(job.source, job.reading, resources)
    plans = make_plans(
        *describe_source(source, samples=job.reading.samples, covariates=job.reading.covariates), job.tests,
        design=job.design, reference=job.reference, factors=job.factors, cells=fitting.cells, purity=fitting.purity,
    )  # fmt: skip
    kinds = [method.check(plan.design, fitting, job.relabelling, two_groups=job.design is None) for plan in plans]
    in_memory = not isinstance(source, str) or Path(source).is_file()  # as a store's counts are not
    for kind, plan in zip(kinds, plans, strict=True) if job.execution.scheduler is None else ():
        least, what = kind.least_floats(plan.design, fitting), f"These {len(plan.design.samples):,} samples need"
        Budget(job.execution).require_chunk(least, what, counts_in_memory=in_memory)
    method.caller.of(job.thresholds, fitting.method, has_difference=kinds[0].has_difference, pooled=fitting.pooled)
    questions, chosen = [question.name for plan in plans for question in plan.hypotheses], selections(job.reading)
    tests = questions if len(questions) > 1 or fitting.cells else [""]
    names = [f"{name} {test}".strip() for name in chosen for test in tests]
    inputs = [job.extras.genes, *options.values()]
    with publishing(job.out, tests=names, files=[table], additions=job.extras.kinds, inputs=inputs) as destination:
        samples = tuple(dict.fromkeys(sample for plan in plans for sample in plan.design.samples))
        began, reading = time.perf_counter(), replace(job.reading, samples=samples)
        every = read_selections(source, **reading.given(), **resources.given())
        seconds, entries = time.perf_counter() - began, {"options": options, **destination.entries}
        for name in every:
            job.extras.check_against(genes, every[name])
        job = replace(job, execution=replace(job.execution, scratch=destination.scratch))
        targets = zip(destination.stages, destination.places, strict=True)
        for name in chosen:
            store, like = str(job.source) if every[name].cells.portable else None, None
            with closing(_results(job, plans, every.pop(name))) as results:
                for stage, place in islice(targets, len(tests)):
                    if len(names) > 1:
                        log.info("Testing for %s:", place)
                    result = next(results)
                    result.seconds["read"] = seconds
                    stage_run(result, job.thresholds, stage, place, table, entries=entries, store=store, like=like)
                    like = stage
                    del result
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
            is_path = _FILES & set(str(declared[name]["metavar"]).split("|")) and isinstance(value, str)
            options[name] = _absolute(value) if is_path else value
    return options


def _absolute(path: str | PathLike[str]) -> str:
    return str(path) if "://" in str(path) else str(Path(path).expanduser().absolute())


def _results(job: Job, plans: Sequence[Plan], counts: Counts) -> Generator[Result, None, None]:
    execution, method = job.execution, method_named(job.fitting.method)
    later = replace(execution, device="auto", scheduler=None if execution.scheduler == "local" else execution.scheduler)
    for plan in plans:
        fit = method.fit(counts, plan.design, job.fitting, execution, two_groups=job.design is None)
        try:
            for question in plan.hypotheses:
                yield replace(fit.ask(question, job.relabelling), execution=later)
        finally:
            fit.engine.close()
