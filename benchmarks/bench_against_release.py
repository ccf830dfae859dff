"""This checkout beside another installation, such as the last release, run in turn on the same files.

GPUDSS_BASELINE names the other `gpudss` command.
"""

import os

import pytest

import gpudss

AB = "--compare", "group", "A", "B"
MILLION = {"sites": 1_000_000, "batches": 2, "age": True, "seed": 11}
GENOME = {"sites": 28_000_000, "chromosomes": 24, "seed": 12}
COHORT = {"sites": 2_000_000, "groups": (100, 100), "batches": 4, "age": True, "depth": 15, "seed": 13}
PAIRS = {"sites": 200_000, "groups": (100, 100), "paired": True, "seed": 15}
WORK = {
    "1M sites": (MILLION, AB),
    "1M sites, dss": (MILLION, (*AB, "--method", "dss")),
    "100 pairs": (PAIRS, ("--design", "~pair+group", *AB)),
    "genome": (GENOME, AB),
    "genome from a store": (GENOME, (*AB, "--sites-format", "parquet")),
    "200 samples": (COHORT, ("--design", "~group+batch+age", "--coef", "groupB")),
}


@pytest.mark.parametrize("version", ["baseline", "checkout"])
@pytest.mark.parametrize(
    "work", [pytest.param(work, marks=[] if WORK[work][0] is MILLION else [pytest.mark.large]) for work in WORK]
)
def test_run(timer, simulated, out, work, version):
    if not (baseline := os.environ.get("GPUDSS_BASELINE")):
        pytest.skip("needs GPUDSS_BASELINE")
    data, options = WORK[work]
    source = simulated(**data)
    if "store" in work:
        if not (store := source.with_name("counts.zarr")).exists():
            gpudss.write_store(gpudss.read_counts(source), store)
        source = store
    words, small = ("run", source, *options, "--device", "cpu", "--out", out), data is MILLION
    rounds = {"rounds": 7 if small else 1, "warm": small or data is PAIRS}
    if version == "baseline":
        timer.process(work, [baseline, *words], baseline=True, **rounds)
    else:
        timer.command(work, *words, **rounds)
