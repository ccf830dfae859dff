"""From files to run folders. Everything that can be checked is checked before any count is read."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpudss.analysis.calling import checked_rules
from gpudss.analysis.fits import check_size, checked_relabelling
from gpudss.analysis.pooling import as_intervals
from gpudss.analysis.study import checked_span
from gpudss.api import check_two_groups, dml_fit, dml_test
from gpudss.backend.devices import choose_device
from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.result import Result
from gpudss.design.comparison import Comparison
from gpudss.design.formula import build_design
from gpudss.design.hypotheses import hypothesis
from gpudss.errors import InputError
from gpudss.io.read import Source, describe_source, read_counts
from gpudss.io.run.folder import check_folder
from gpudss.io.run.saving import table_name, write_run
from gpudss.runtime.engine import ExecutionOptions

# The samples to read, a name for each test, and the tests' results from the counts.
_Plan = tuple[Sequence[str], list[str], Callable[[Counts], Iterator[Result]]]


@dataclass(frozen=True)
class Job:
    """What `gpudss run` was asked. Each of `tests` holds one keyword of `Fit.test`."""

    source: Source
    out: Path
    tests: Sequence[Mapping[str, Any]]
    method: str
    design: str | None = None
    reference: Mapping[str, str] = field(default_factory=dict)
    factors: Sequence[str] = ()
    span: int | None = None
    equal_disp: bool = False
    permutations: int | None = None
    seed: int | None = None
    regions: Any = None
    tiles: int | None = None
    sites_format: str = "tsv"
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    samples: Sequence[str] | None = None
    covariates: Any = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    execution: ExecutionOptions = field(default_factory=ExecutionOptions)


def run_job(job: Job) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each test's folder and run.json, as it is written."""
    given = job.regions is not None or job.tiles is not None
    job = replace(job, span=checked_span(job.method, job.span, job.regions, job.tiles))
    checked_relabelling(job.method, job.permutations, job.seed, given)
    rules = checked_rules(job.method, job.method != "dss" or job.design is None, given, **job.thresholds)
    table = table_name("regions" if given else "sites", job.sites_format)
    if job.execution.get("scheduler") is None:
        choose_device(job.execution.get("device", "auto"), 0)
    if job.regions is not None:
        job = replace(job, regions=as_intervals(job.regions))
    described = describe_source(job.source, samples=job.samples, covariates=job.covariates)
    samples, names, results = (_two_groups if job.design is None else _general)(job, *described)
    folders = [job.out] if len(names) == 1 else [job.out / name for name in _folder_names(names)]
    for folder in folders:
        check_folder(folder, table)

    began, limits = time.perf_counter(), {name: job.execution.get(name) for name in ("threads", "memory", "progress")}
    counts = read_counts(job.source, samples=samples, covariates=job.covariates, **job.reading, **limits)  # type: ignore[arg-type]
    seconds, store = time.perf_counter() - began, None
    if counts.cells.portable:  # a store, read as it is
        store = str(job.source) if "://" in str(job.source) else str(Path(str(job.source)).resolve())
    for number, result in enumerate(results(counts)):
        result.engine.seconds["read"] = seconds
        record = write_run(result, rules, folders[number], table, store=store, sibling=folders[0] if number else None)
        if number + 1 == len(folders):
            result.engine.close()
        del result
        yield folders[number], record


def _shared(job: Job) -> dict[str, Any]:
    return {"method": job.method, "span": job.span, "regions": job.regions, "tiles": job.tiles, **job.execution}


def _two_groups(job: Job, samples: Sequence[str], covariates: Mapping[str, Covariate]) -> _Plan:
    if job.reference or job.factors or len(job.tests) > 1 or any("compare" not in test for test in job.tests):
        raise InputError(
            "--coef, --term, --contrast, --reference, --factor and several tests need a --design, such as '~ group'."
        )
    if not job.tests:
        raise InputError(
            f"Say what to test: --compare COLUMN A B, or a --design. The columns are: {', '.join(covariates)}."
        )
    comparison = Comparison.of(samples, covariates, None, None, compare := job.tests[0]["compare"])
    check_two_groups(comparison, job.method, job.span or 0, job.equal_disp)

    def results(counts: Counts) -> Iterator[Result]:
        relabelling: dict[str, Any] = {"permutations": job.permutations, "seed": job.seed}
        yield dml_test(counts, compare=compare, equal_disp=job.equal_disp, **relabelling, **_shared(job))

    return comparison.samples, [""], results


def _general(job: Job, samples: Sequence[str], covariates: Mapping[str, Covariate]) -> _Plan:
    if job.equal_disp:
        raise InputError("--equal-disp applies to DSS's two-group test, not to a --design. Leave it out.")
    design = build_design(job.design, samples, covariates, reference=job.reference, factors=job.factors)
    check_size(job.method, design)
    hypotheses = [hypothesis(design, **test) for test in job.tests or [{}]]

    def results(counts: Counts) -> Iterator[Result]:
        fit = dml_fit(counts, design, **_shared(job))
        for question in hypotheses:
            yield fit.ask(question, job.permutations, job.seed)

    return samples, [question.name for question in hypotheses], results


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
