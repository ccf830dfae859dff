"""Checking an installation: every stage on every usable device, against plain NumPy."""

import contextlib
import importlib.metadata
import math
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import gpudss
from gpudss.api import call_dmr, dml_fit, dml_test
from gpudss.backend import cards, devices
from gpudss.backend.arrays import Array, to_host
from gpudss.backend.devices import ORACLE, CudaDevice, Device
from gpudss.backend.jit import native
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.runtime.agreement import CLOSED_FORM, SEARCHED, largest_difference
from gpudss.runtime.resources import describe_bytes, usable_cores, usable_memory
from gpudss.simulation.experiment import simulate
from gpudss.stats import primitives

_LIBRARIES = "numpy", "scipy", "llvmlite", "array-api-compat", "pandas", "polars"

Answer = dict[str, NDArray[Any]]


class Primitive(NamedTuple):
    name: str
    tolerance: float
    function: Callable[..., Any]
    inputs: Sequence[Array]

    def compute(self, device: Device) -> Any:
        """The results, left on the device."""
        with device.active():
            return self.function(*map(device.put, self.inputs))

    def answer(self, device: Device) -> Answer:
        """From host arrays to host results."""
        found = self.compute(device)
        return {str(k): to_host(array) for k, array in enumerate(found if isinstance(found, tuple) else (found,))}


class Analysis(NamedTuple):
    """A test and its regions. The methods are those of `Primitive`."""

    name: str
    tolerance: float
    function: Callable[..., Result]
    counts: Counts

    def compute(self, device: Device) -> Any:
        result = self.function(self.counts, device=device)
        return result, call_dmr(result)

    def answer(self, device: Device) -> Answer:
        result, regions = self.compute(device)
        frames = {"": result.to_frame(), "region ": regions.sort_values(["chr", "start"])}
        return {
            kind + name: (column.cat.codes if name == "chr" else column).to_numpy()
            for kind, frame in frames.items()
            for name, column in frame.items()
        }


Stage = Primitive | Analysis


def primitive_stages(counts: Counts) -> Iterator[Primitive]:
    """Each public primitive, on inputs made from counts of two equal groups."""
    x, n, sites = counts.methylated, counts.total, counts.sites
    level = (x.sum(axis=1) + 0.5) / (n.sum(axis=1) + 1.0)
    own, second = (x + 0.5) / (n + 1.0), np.arange(n.shape[1]) >= n.shape[1] // 2

    def average(values: Array, pos: Array, chromosome: Array) -> Array:
        return primitives.moving_average(values, pos, chromosome=chromosome)

    yield Primitive("moving average", CLOSED_FORM, average, (n, sites.pos, sites.chromosome_numbers(0, len(sites))))
    yield Primitive("dispersion", SEARCHED, primitives.eb_dispersion, (x, n, level))
    yield Primitive("Wald test", CLOSED_FORM, primitives.wald_test, (own[:, 0], own[:, -1], 0.1 * level))
    least_squares = partial(primitives.weighted_least_squares, design=np.column_stack([np.ones(len(second)), second]))
    yield Primitive("least squares", CLOSED_FORM, least_squares, (own, n))
    yield Primitive("FDR", CLOSED_FORM, primitives.benjamini_hochberg, (np.random.default_rng(0).random(len(n)) ** 2,))


def analysis_stages(counts: Counts) -> Iterator[Analysis]:
    """Both methods with both kinds of design, for counts with groups A and B and an age."""
    for method, tolerance in (("dss", CLOSED_FORM), ("calibrated", SEARCHED)):
        two_groups = partial(dml_test, compare=("group", "A", "B"), method=method)
        yield Analysis(f"{method}, two groups", SEARCHED, two_groups, counts)
        yield Analysis(f"{method}, general design", tolerance, partial(_general, method=method), counts)


def _general(counts: Counts, **options: Any) -> Result:
    return dml_fit(counts, "~ group + age", **options).test(coef="groupB")


class Finding(NamedTuple):
    stage: str
    device: str
    difference: float
    tolerance: float
    seconds: float  # of a second run, from host arrays to host results
    error: str = ""

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance


def examine(chosen: Sequence[Device], sites: int) -> Iterator[Finding]:
    """Each stage's largest difference from the oracle on each device, on simulated counts."""
    counts = simulate(sites=sites, age=True).counts
    stages: list[Stage] = [*primitive_stages(counts), *analysis_stages(counts)]
    for stage in stages:
        expected = stage.answer(ORACLE)
        for device in chosen:
            try:
                difference = largest_difference(stage.answer(device), expected)
                began = time.perf_counter()
                stage.answer(device)
                yield Finding(stage.name, device.name, difference, stage.tolerance, time.perf_counter() - began)
            except Exception as error:  # whatever a broken driver or compiler raises is a finding
                problem = f"{type(error).__name__}: {error}"
                yield Finding(stage.name, device.name, math.inf, stage.tolerance, math.nan, problem)


def versions() -> dict[str, str]:
    found = {"gpudss": gpudss.__version__, "Python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found | cards.versions()


def survey_devices() -> tuple[list[Device], list[str]]:
    """The usable devices, and a line about each device, usable or not."""
    usable, memory = [Device()], describe_bytes(usable_memory())
    lines = [f"cpu: {usable_cores()} cores, {memory} of usable memory; compiled loops in {native.cache_folder()}"]
    for number in range(max(cards.count(), 1)):
        if problem := devices.cuda_problem(number):
            lines.append(f"cuda:{number}: not usable: {problem}. {devices.INSTALL_ADVICE}")
        else:
            usable.append(gpu := CudaDevice(number=number))
            lines.append(f"{gpu.name}: {describe_bytes(gpu.free_bytes())} free")
    return usable, lines
