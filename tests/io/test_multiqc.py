"""The summary that MultiQC picks up."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from gpudss.io.multiqc import MULTIQC_FILE, multiqc_summary

RECORD = json.loads((Path(__file__).parents[1] / "fixtures" / "run_v1" / "run.json").read_text())


def test_a_test_is_one_row_and_its_words_stay_text():
    record = RECORD | {"test": {"name": "A-B", "description": "<b>A</b> minus B"}, "warnings": ["A2 is swapped."]}
    assert json.loads(multiqc_summary(record, "v1.txt/<i>"))["data"] == {
        "v1_txt__i_ A-B": {
            "test": "&lt;b&gt;A&lt;/b&gt; minus B",
            "method": "calibrated",
            "samples": 6,
            "tested": 400,
            "loci": 141,
            "regions": 6,
            "threshold": "FDR 0.05",
            "warnings": 1,
        }
    }


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("multiqc"), reason="MultiQC is not installed")
def test_multiqc_puts_runs_in_one_table(tmp_path):
    for name in ("liver", "lung"):
        (tmp_path / name).mkdir()
        (tmp_path / name / MULTIQC_FILE).write_text(multiqc_summary(RECORD, name))
    subprocess.run(["multiqc", "--strict", "--no-version-check", "."], cwd=tmp_path, check=True, capture_output=True)
    rows = (tmp_path / "multiqc_data" / "multiqc_gpudss_tests.txt").read_text().splitlines()[1:]
    assert [(row.split()[0], row.split("\t")[-2]) for row in rows] == [("liver", "6"), ("lung", "6")]
