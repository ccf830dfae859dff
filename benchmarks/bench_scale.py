"""Whole genomes and cohorts, from files to regions. The capped runs die if they ask for over 4 GB."""

import sys

import pytest

import gpudss
from gpudss.runtime.resources import usable_cores

AB = "--compare", "group", "A", "B"
GENOME = {"sites": 28_000_000, "chromosomes": 24, "seed": 12}
CAPPED = {
    "2M sites, 200 samples, 6 columns": (
        {"sites": 2_000_000, "groups": (100, 100), "batches": 4, "age": True, "depth": 15, "seed": 13},
        ["--design", "~group+batch+age", "--coef", "groupB"],
    ),
    "100M CHH sites, 4 samples": (
        {"sites": 100_000_000, "groups": (2, 2), "mode": "chh", "depth": 4, "missing": 0.4, "seed": 14},
        [*AB, "--sites-format", "parquet"],
    ),
}
ONCE = {"rounds": 1, "warm": False}
pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def genome(simulated):
    return gpudss.read_counts(simulated(**GENOME))


def test_floor(timer, simulated, out):
    out.mkdir()
    words = sys.executable, "-m", "benchmarks.floor", simulated(**GENOME), GENOME["sites"], out / "sites.tsv"
    timer.process("whole genome", words, baseline=True, **ONCE)


@pytest.mark.parametrize(
    ("sites", "method"), [(2_800_000, "calibrated"), (28_000_000, "calibrated"), (28_000_000, "dss")]
)
def test_genome(timer, simulated, out, sites, method):
    words = "run", simulated(**GENOME | {"sites": sites}), *AB, "--method", method, "--device", "cpu", "--out", out
    timer.command("whole genome", *words, cells=6 * sites, **(ONCE if sites == GENOME["sites"] else {}))


@pytest.mark.parametrize("method", ["calibrated", "dss"])
@pytest.mark.parametrize("threads", sorted({1, usable_cores()}))
def test_statistics(timer, genome, threads, method):
    def run():
        return gpudss.dml_test(genome, compare=AB[1:], method=method, threads=threads, device="cpu")

    timer.call(f"whole genome in memory, {method}", run, cells=6 * len(genome), baseline=threads == 1, **ONCE)


@pytest.mark.parametrize("method", ["calibrated", "dss"])
@pytest.mark.parametrize("case", CAPPED)
def test_capped(timer, simulated, out, case, method):
    data, test = CAPPED[case]
    words = "run", simulated(**data), *test, "--method", method, "--memory", "4GB", "--device", "cpu", "--out", out
    timer.command("within 4 GB", *words, cells=data["sites"] * sum(data["groups"]), cap=4 * 10**9, **ONCE)
