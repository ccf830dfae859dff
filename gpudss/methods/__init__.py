"""The methods. Each is one module or folder here, named as users name it, whose `METHOD` describes it."""

import importlib
import pkgutil
from dataclasses import dataclass

from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.data.sites import PooledRegions
from gpudss.design.model import Design
from gpudss.errors import InputError
from gpudss.methods._fit import Findings, Fit
from gpudss.options import spelled
from gpudss.options.execution import Execution
from gpudss.options.testing import Fitting, Relabelling
from gpudss.options.thresholds import LocusThresholds
from gpudss.regions.caller import Caller

__all__ = ["Findings", "Fit", "Method", "caller_for", "method_named"]

_EVERY_METHOD_TAKES = "method", "span", "regions", "tiles", "control"


@dataclass(frozen=True)
class Method:
    general: type[Fit]  # for any design
    two_groups: type[Fit]  # for two groups with no design
    caller: type[Caller]
    options: tuple[str, ...]  # those of `Fitting` and `Relabelling` that it takes, beside the ones that all take

    def check(self, design: Design, fitting: Fitting, relabelling: Relabelling, *, two_groups: bool) -> type[Fit]:
        """The kind of fit for a design, once all is checked that can be without the counts."""
        self.check_options(fitting, relabelling)
        kind = self.two_groups if two_groups else self.general
        kind.check(design, fitting)
        return kind

    def check_options(self, fitting: Fitting, relabelling: Relabelling) -> None:
        for name in fitting.given() | relabelling.given():
            if name not in self.options + _EVERY_METHOD_TAKES:
                raise InputError(
                    f"{spelled(name)} does not apply to the {fitting.method} method. Leave it out, or choose another."
                )
        if fitting.pooled and relabelling.given():
            raise InputError("Given regions and tiles need no relabellings. Leave out --permutations and --seed.")

    def fit(self, counts: Counts, design: Design, fitting: Fitting, execution: Execution, *, two_groups: bool) -> Fit:
        kind = self.check(design, fitting, Relabelling(), two_groups=two_groups)
        return kind(self, counts.select(design.samples), design, fitting, execution, two_groups=two_groups)


def method_named(name: str) -> Method:
    known = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    if name not in known:
        raise InputError(f"The method is {name!r}. Choose {' or '.join(known)}.")
    method: Method = importlib.import_module(f"{__name__}.{name}").METHOD
    return method


def caller_for(result: Result, thresholds: LocusThresholds) -> Caller:
    """The region caller of a result's method, under some thresholds."""
    has_difference, pooled = "diff" in result, isinstance(result.table.sites, PooledRegions)
    return method_named(result.method).caller.of(
        thresholds, result.method, has_difference=has_difference, pooled=pooled
    )
