"""Each whole analysis and each primitive, on the CPU's cores and on the first GPU, with the targets first.

python -m benchmarks.gpu.timings OUT.jsonl SCALE
"""

import itertools
import json
import logging
import sys
import traceback
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpudss
from benchmarks.gpu import bandwidth
from gpudss.backend.devices import Device
from gpudss.checks import doctor
from gpudss.checks.doctor import Analysis, Answer, Primitive, Stage
from gpudss.data.counts import Counts
from gpudss.data.storage import ArrayStorage
from gpudss.runtime.resources import usable_cores
from gpudss.runtime.threads import threaded_map

GENOME_SITES, COHORT_SITES, PRIMITIVE_SITES = 28_000_000, 5_000_000, 5_000_000
GENOME_SECONDS, COHORT_SPEEDUP = 0.5, 20.0  # the targets, on an H100
_COPY_BYTES = 1 << 30
_NUMBERS = "seconds", "floor", "seconds_resident", "floor_resident"


class Case(NamedTuple):
    stage: Stage
    counts: Counts
    most_seconds: float | None = None
    least_speedup: float | None = None


def cases(scale: float) -> Iterator[Case]:
    def simulated(sites: int, **settings: Any) -> Counts:
        return gpudss.simulate(sites=max(round(scale * sites), 2_000), age=True, **settings).counts

    genome = simulated(GENOME_SITES, chromosomes=24)
    stages = list(doctor.analysis_stages(genome))
    yield from (Case(stage, genome, most_seconds=GENOME_SECONDS) for stage in stages if "two groups" in stage.name)
    cohort = simulated(COHORT_SITES, groups=(50, 50), chromosomes=24)
    test = partial(gpudss.dml_test, compare=("group", "A", "B"), permutations=100)
    yield Case(Analysis("100 relabellings", doctor.SEARCHED, test, cohort), cohort, least_speedup=COHORT_SPEEDUP)
    del cohort
    counts = simulated(PRIMITIVE_SITES, chromosomes=min(max(round(500 * scale), 2), 500))
    for primitive in doctor.primitive_stages(counts):
        yield Case(primitive, counts)
    yield from (Case(stage, genome) for stage in stages if "two groups" not in stage.name)


def _on_all_cores(stage: Primitive, counts: Counts, device: Device) -> Primitive:
    """A primitive uses one thread, so each core takes some chromosomes. The FDR's one sort cannot be split."""

    def function(*inputs: Any) -> tuple[Any, ...]:
        def part(ends: tuple[int, int]) -> Answer:
            return stage._replace(inputs=[array[slice(*ends)] for array in inputs]).answer(device)

        parts = list(threaded_map(part, itertools.pairwise(counts.sites.offsets), usable_cores()))
        return tuple(np.concatenate([found[name] for found in parts]) for name in parts[0])

    return stage if stage.function is gpudss.benjamini_hochberg else stage._replace(function=function)


def _resident(stage: Stage, device: Device) -> Stage:
    """The stage with its inputs on the device already."""
    if isinstance(stage, Primitive):
        return stage._replace(inputs=[device.put(array) for array in stage.inputs])
    host = stage.counts
    cells = ArrayStorage(*map(device.put, host.cells.read(0, len(host))))
    return stage._replace(counts=Counts.of(host.sites, cells, host.samples, host.covariates))


def _input_bytes(stage: Stage) -> int:
    if isinstance(stage, Primitive):
        return sum(array.nbytes for array in stage.inputs)
    return stage.counts.cells.resident_bytes + stage.counts.sites.pos.nbytes


def measure(case: Case, device: Device, speeds: bandwidth.Bandwidth) -> tuple[dict[str, Any], Answer]:
    """One row of results, and the stage's answer. The first run compiles, and is not timed."""
    stage = case.stage
    if device.is_host and isinstance(stage, Primitive):
        stage = _on_all_cores(stage, case.counts, device)
    answer = stage.answer(device)
    row: dict[str, Any] = {"seconds": bandwidth.best_seconds(device, partial(stage.answer, device))}
    row["floor"], floor = speeds.floors(_input_bytes(stage), sum(column.nbytes for column in answer.values()))
    if not device.is_host:
        resident = _resident(stage, device)
        row["seconds_resident"] = bandwidth.best_seconds(device, partial(resident.compute, device))
        row["floor_resident"] = floor
        if isinstance(stage, Analysis):
            row["passes"] = stage.compute(device)[0].seconds
    return row, answer


def rows(devices: Sequence[Device], scale: float) -> Iterator[dict[str, Any]]:
    """Results as they come. The first device is the CPU, which the others are compared with."""
    speeds = [bandwidth.measure(device, max(round(min(scale, 1) * _COPY_BYTES), 1 << 20)) for device in devices]
    for device, speed in zip(devices, speeds, strict=True):
        rates = {name: rate for name, rate in speed._asdict().items() if np.isfinite(rate)}
        yield {"stage": "copy", "device": device.name, "bytes_a_second": rates, "passed": True}
    for case in cases(scale):
        about = {"stage": case.stage.name, "sites": len(case.counts), "samples": len(case.counts.samples)}
        cpu_seconds, expected = 0.0, None
        for device, speed in zip(devices, speeds, strict=True):
            try:
                row, answer = measure(case, device, speed)
            except Exception:  # the other stages are still worth their time
                yield about | {"device": device.name, "passed": False, "error": traceback.format_exc()}
                continue
            row["passed"] = True
            if device.is_host:
                cpu_seconds, expected = row["seconds"], answer
            elif expected is not None:
                row["speedup"] = cpu_seconds / row["seconds"]
                row["difference"] = doctor.largest_difference(answer, expected)
                row["passed"] = row["difference"] <= case.stage.tolerance
                row |= _target(case, row) if scale == 1 else {}
            del answer
            yield about | {"device": device.name} | row


def _target(case: Case, row: dict[str, Any]) -> dict[str, Any]:
    if case.most_seconds:
        return {"target": f"under {case.most_seconds:g} s", "met": row["seconds"] < case.most_seconds}
    if case.least_speedup:
        return {"target": f"{case.least_speedup:g} times the CPU", "met": row["speedup"] >= case.least_speedup}
    return {}


def describe(row: dict[str, Any]) -> str:
    start = f"{row['stage']:27}{row['device'].split()[0][:8]:8}"
    if "bytes_a_second" in row:
        return start + ", ".join(f"{name} {rate / 1e9:.1f} GB/s" for name, rate in row["bytes_a_second"].items())
    parts = [f"{start}{row['sites']:11,} x {row['samples']:<3}"]
    parts += [f"{row[name]:9.4f}" for name in _NUMBERS if name in row]
    parts += [f" {row['speedup']:.1f} times the CPU; differs by {row['difference']:.1e}"] if "speedup" in row else []
    parts += [f" target {row['target']}: {'met' if row['met'] else 'MISSED'}"] if "target" in row else []
    return " ".join(parts + ([] if row["passed"] else ["FAILED", row.get("error", "")]))


def main(out: Path, scale: float) -> int:
    logging.getLogger("gpudss").setLevel(logging.WARNING)
    usable, lines = doctor.survey_devices()
    print(*lines, f"{'seconds':>62}{'floor':>10}{'resident':>10}{'floor':>10}", sep="\n")
    failed = False
    with out.open("w") as file:
        for row in rows(usable[:2], scale):
            print(describe(row), flush=True)
            print(json.dumps(row), file=file, flush=True)
            failed |= not row["passed"]
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2])))
