"""From files to run folders. Everything that can be checked is checked before any count is read."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from gpudss.backend.devices import choose_device
from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.result import Result
from gpudss.design.comparison import Comparison
from gpudss.design.formula import build_design
from gpudss.design.hypotheses import hypothesis
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError
from gpudss.io.read import Source, describe_source, read_counts
from gpudss.io.run.folder import check_folder
from gpudss.io.run.saving import table_name, write_run
from gpudss.methods import method_named
from gpudss.options.execution import Execution, Resources
from gpudss.options.reading import Reading
from gpudss.options.testing import Fitting, Relabelling
from gpudss.options.thresholds import Thresholds
from gpudss.regions.given import as_intervals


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


def run_job(job: Job) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each test's folder and run.json, as it is written."""
    method, fitting = method_named(job.fitting.method), job.fitting
    table = table_name("regions" if fitting.pooled else "sites", job.sites_format)
    if job.execution.scheduler is None:
        choose_device(job.execution.device, 0)
    if fitting.regions is not None:
        job = replace(job, fitting=replace(fitting, regions=as_intervals(fitting.regions)))
    plans = _plans(job, *describe_source(job.source, samples=job.reading.samples, covariates=job.reading.covariates))
    kinds = [method.check(plan.design, fitting, job.relabelling, two_groups=job.design is None) for plan in plans]
    method.caller.of(job.thresholds, fitting.method, has_difference=kinds[0].has_difference, pooled=fitting.pooled)
    names = [question.name for plan in plans for question in plan.hypotheses]
    folders = [Path(job.out)] if len(names) == 1 else [Path(job.out, name) for name in _folder_names(names)]
    for folder in folders:
        check_folder(folder, table)

    samples = tuple(dict.fromkeys(sample for plan in plans for sample in plan.design.samples))
    began, reading = time.perf_counter(), replace(job.reading, samples=samples)
    counts = read_counts(job.source, **reading.given(), **Resources.of(job.execution).given())
    seconds, store = time.perf_counter() - began, None
    if counts.cells.portable:  # a store, read as it is
        store = str(job.source) if "://" in str(job.source) else str(Path(str(job.source)).resolve())
    results = _results(job, plans, counts)
    for folder in folders:
        result = next(results)
        result.seconds["read"] = seconds
        record = write_run(result, job.thresholds, folder, table, store=store)
        del result
        yield folder, record


def _results(job: Job, plans: Sequence[_Plan], counts: Counts) -> Iterator[Result]:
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


def _folder_names(names: Sequence[str]) -> list[str]:
    """Names that are distinct and safe on any file system."""
    taken: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"[^\w.+-]+", "_", name.replace(" - ", "_vs_")).strip("_.-")[:80] or "test"
        free = next(
            f"{plain}{end}"
            for end in ("", *(f"_{k + 2}" for k in range(len(names))))
            if f"{plain}{end}".lower() not in taken
        )
        taken[free.lower()] = free
    return list(taken.values())
