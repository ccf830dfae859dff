"""gpudss beside R's DSS, on the same files and cores: 1 million sites, 3 v 3. R's two runs take about five minutes."""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import gpudss
from gpudss.runtime.resources import usable_cores

DATA = {"sites": 1_000_000, "batches": 2, "age": True, "seed": 11}
DESIGN = "~group+batch+age"
TESTS = {
    "two groups": (["group1=A1,A2,A3", "group2=B1,B2,B3", "span=500"], ["--compare", "group", "A", "B"]),
    "general design": (
        [f"formula={DESIGN}", "coef=groupB", "span=0"],
        ["--design", DESIGN, "--coef", "groupB", "--span", 0],
    ),
}
each_test = pytest.mark.parametrize("test", TESTS)
each_method = pytest.mark.parametrize("method", ["dss", "calibrated"])


@each_test
def test_r(timer, simulated, out, test):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", "library(DSS)"], capture_output=True).returncode:
        pytest.skip("needs R's DSS: apt-get install r-bioc-dss r-cran-data.table")
    script = Path(__file__).with_name("run_dss.R")
    words = ["Rscript", script, simulated(**DATA), out, *TESTS[test][0], f"cores={usable_cores()}"]
    timer.process(f"{test}, files to regions", words, rounds=1, warm=False, baseline=True)
    seconds = pd.read_csv(out / "seconds.tsv", sep="\t", index_col="stage")["seconds"]
    timer.note(f"{test}, in memory", "R's test alone", seconds["test"])


@each_method
@each_test
def test_command(timer, simulated, out, test, method):
    words = "run", simulated(**DATA), *TESTS[test][1], "--method", method, "--device", "cpu", "--out", out
    timer.command(f"{test}, files to regions", *words, rounds=5)


@each_method
@each_test
def test_library(timer, simulated, test, method):
    counts = gpudss.read_counts(simulated(**DATA))

    def run():
        if test == "two groups":
            return gpudss.dml_test(counts, compare=("group", "A", "B"), method=method, device="cpu")
        return gpudss.dml_fit(counts, DESIGN, span=0, method=method, device="cpu").test(coef="groupB")

    timer.call(f"{test}, in memory", run, rounds=7)
