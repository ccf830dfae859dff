"""The test of a format 1 run, made again from its record and its counts.

The record is only parsed, by the same code as a user's options. Nothing in it is evaluated.
"""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.design.comparison import Comparison
from gpudss.design.formula import build_design
from gpudss.design.hypotheses import hypothesis
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError
from gpudss.methods import method_named
from gpudss.options.execution import Execution
from gpudss.options.testing import Fitting, Relabelling

log = logging.getLogger(__name__)
_REMEDY = "Test again in Python. If the folder has its site table, gpudss.load(folder).counts has the counts."


def retest(record: Mapping[str, Any], counts: Counts, execution: Execution) -> Result:
    settings, test, two_groups = record["settings"], record["test"], record["design"] is None
    if settings["units"] != "sites":
        raise InputError("This run of format 1 has no table of its tiles or given regions. Run the test again.")
    if two_groups:
        first, second = (tuple(test["groups"][label]) for label in test["labels"])
        design, question = Comparison(first, second, tuple(test["labels"])).design()
    else:
        design = _design(record["design"], counts)
        question = _question(design, test)
    log.warning("This run has format 1, so its counts are tested again. The regions may differ from its earlier ones.")
    fitting = Fitting(**{name: settings[name] for name in ("method", "span", "equal_disp") if name in settings})
    relabelling = Relabelling(**{name: settings[name] for name in ("permutations", "seed") if name in settings})
    fit = method_named(fitting.method).fit(counts, design, fitting, execution, two_groups=two_groups)
    return fit.ask(question, relabelling)


def _design(described: Mapping[str, Any], counts: Counts) -> Design:
    if described["formula"] is None:
        raise InputError(f"This run was given a design matrix, which format 1 did not keep. {_REMEDY}")
    reference = {name: levels[0] for name, levels in described["factors"].items()}
    design = build_design(described["formula"], counts.samples, counts.covariates, reference=reference)
    if list(design.columns) != described["columns"]:
        raise InputError(f"This run's design, {described['formula']!r}, no longer gives the same columns. {_REMEDY}")
    return design


def _question(design: Design, test: Mapping[str, Any]) -> Hypothesis:
    """The record does not say how the question was asked, so each way is tried against its name and groups."""
    for asked in _readings(design, test["name"], test["labels"]):
        with contextlib.suppress(InputError):
            found = hypothesis(design, **asked)
            groups = {label: [design.samples[j] for j in rows] for label, rows in zip(found.labels, found.groups)}  # noqa: B905
            if found.name == test["name"] and ("compare" not in asked or groups == test["groups"]):
                return found
    raise InputError(f"This run's test, {test['name']!r}, cannot be made again from its record. {_REMEDY}")


def _readings(design: Design, name: str, labels: list[str]) -> Iterator[dict[str, Any]]:
    yield from ({"compare": (factor, *labels)} for factor in design.factors)
    yield from ({"coef": name}, {"term": name}, {"contrast": name}, {"contrast": name.split("; ")})
