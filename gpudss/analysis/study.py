"""What every test shares: its counts, its engine, and the record that goes with its result."""

import logging
from collections.abc import Mapping
from typing import Any

from gpudss import defaults
from gpudss.analysis.adjustment import false_discovery_rates
from gpudss.analysis.pooling import pool_regions, unit_sites
from gpudss.backend.arrays import Array
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.data.table import SiteTable, Units
from gpudss.design.model import Design, Hypothesis
from gpudss.errors import InputError
from gpudss.runtime.engine import Engine, Execution

log = logging.getLogger(__name__)

METHODS = "calibrated", "dss"
MAX_SPAN = 100_000


class Study:
    """Counts on their device. With `regions` or `tiles`, each region's pooled reads take the place of sites."""

    def __init__(
        self,
        counts: Counts,
        method: str,
        span: int,
        execution: Execution,
        regions: Any = None,
        tiles: int | None = None,
    ) -> None:
        self.counts, self.method, self.span = counts, method, span
        self.engine = self.site_engine = Engine(counts.sites, counts.cells, len(counts.samples), execution)
        self.units: Units | None = None
        self.two_groups = False
        self._dropped: dict[str, int] = {}
        if regions is not None or tiles is not None:
            cells, self.units, empty = pool_regions(self.engine, regions, tiles)
            self.site_engine.close()
            self.engine = Engine(unit_sites(len(self.units.start)), cells, len(counts.samples), execution)
            self.engine.seconds = self.site_engine.seconds
            self._dropped = {"no site in the region": empty}
        log.info("Running on %s.", self.engine.device_name)

    def result(
        self,
        columns: Mapping[str, Array],
        design: Design,
        hypothesis: Hypothesis,
        dropped: Mapping[str, int],
        *,
        priors: Mapping[str, Any],
        settings: Mapping[str, Any],
        untested_rows: bool = True,
    ) -> Result:
        """A result from a test's columns. Its FDR goes after the p-values, and is named as they are."""
        pval, name = ("pval", "fdr") if "pval" in columns else ("pvals", "fdrs")
        fdr, significant = false_discovery_rates(self.engine, columns[pval])
        ordered = list(columns.items())
        ordered.insert(list(columns).index(pval) + 1, (name, fdr))
        tested, units = len(self.engine.sites) - sum(dropped.values()), "sites" if self.units is None else "regions"
        reasons = {reason: int(count) for reason, count in (self._dropped | dict(dropped)).items() if count}
        if not tested:
            why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items()) or "there are none"
            log.warning("No %s passed, so nothing was tested (%s).", units[:-1], why)
        sites = {"read": tested + sum(reasons.values()), "tested": tested, "significant": significant}
        info = {
            "settings": {"method": self.method, "span": self.span, "units": units, **settings},
            "device": self.engine.device_name,
            "design": None if self.two_groups else _describe_design(design),
            "test": _describe_test(design, hypothesis),
            "priors": dict(priors),
            "sites": sites | {"dropped": reasons},
        }
        table = SiteTable(self.engine.sites, dict(ordered), untested_rows, self.units)
        return Result(table, info, self.engine, self.counts, self.site_engine)


def checked_span(method: str, span: int | None, regions: Any, tiles: int | None) -> int:
    """The span to use, once the options that every test takes are checked."""
    if method not in METHODS:
        raise InputError(f"The method is {method!r}. Choose {' or '.join(METHODS)}.")
    if regions is not None and tiles is not None:
        raise InputError("Both regions and tiles were given. Choose one.")
    if tiles is not None and tiles < 1:
        raise InputError(f"tiles is {tiles}. Give their length in bp, such as 1000.")
    if regions is not None or tiles is not None:
        if span:
            raise InputError("span does not apply to given regions or tiles, which are tested whole. Leave it out.")
        return 0
    if span is not None and not (0 <= span <= MAX_SPAN and span == int(span)):
        raise InputError(f"span is {span}. Give a whole number of bp from 0 (no smoothing) to {MAX_SPAN:,}.")
    return defaults.SPAN if span is None else int(span)


def refuse_options(method: str, **options: Any) -> None:
    """Raise if any of these options, which `method` does not have, was given."""
    for name, value in options.items():
        if value is not None and value is not False:
            other = METHODS[1 - METHODS.index(method)]
            raise InputError(
                f"--{name.replace('_', '-')} ({name}) does not apply to the {method} method. "
                f"Leave it out, or choose --method {other}."
            )


def _describe_design(design: Design) -> dict[str, Any]:
    factors = {name: list(levels) for name, levels in design.factors.items()}
    return {"formula": design.formula, "columns": list(design.columns), "factors": factors,
            "continuous": list(design.continuous)}  # fmt: skip


def _describe_test(design: Design, hypothesis: Hypothesis) -> dict[str, Any]:
    signed, labels = hypothesis.contrast.shape[1] == 1, hypothesis.labels
    groups = {
        label: [design.samples[row] for row in rows] for label, rows in zip(labels, hypothesis.groups, strict=False)
    }
    description = f"{labels[0]} minus {labels[1]}" if signed else f"any difference among {', '.join(labels)}"
    return {
        "name": hypothesis.name,
        "description": description,
        "labels": list(labels),
        "groups": groups,
        "signed": signed,
    }
