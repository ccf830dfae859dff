"""The command against R's DSS on real data. The data may not be redistributed, so it lives beside the checkout."""

import csv
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
LISTING = SHARED / "reference" / "CASES.tsv"
CASES = list(csv.DictReader(LISTING.read_text().splitlines(), delimiter="\t")) if LISTING.exists() else []
OPTIONS = {
    "formula": "--design",
    "p": "--p-threshold",
    **{key: f"--{key}" for key in ("span", "delta", "coef", "term")},
}

pytestmark = pytest.mark.skipif(not CASES, reason="the real data and R's results for it are not beside the checkout")


def sheet_of_groups(sheet, groups, folder):
    """A copy of the sheet in which `side` is 1 or 2 for the two groups' samples."""
    paths = {row["sample"]: row["path"] for row in csv.DictReader(sheet.read_text().splitlines(), delimiter="\t")}
    rows = [f"{name}\t{sheet.parent / paths[name]}\t{side}" for side in (1, 2) for name in groups[side - 1].split(",")]
    (folder / "samples.tsv").write_text("\n".join(["sample\tpath\tside", *rows]) + "\n")
    return folder / "samples.tsv"


@pytest.mark.parametrize("case", CASES, ids=[case["case"] for case in CASES])
def test_the_command_agrees_with_r(case, tmp_path):
    settings = dict(word.split("=", 1) for word in case["run_dss_arguments"].split())
    sheet, options = SHARED / "data" / case["data"] / "samples.tsv", ["--method", "dss", "--out", tmp_path / "out"]
    if "group1" in settings:
        sheet = sheet_of_groups(sheet, [settings.pop("group1"), settings.pop("group2")], tmp_path)
        options += ["--compare", "side", "1", "2"]
    if settings.pop("equal", None) == "TRUE":
        options.append("--equal-disp")
    options += [word for key, value in settings.items() for word in (OPTIONS[key], value)]
    for command in (
        [Path(sysconfig.get_path("scripts"), "gpudss"), "run", sheet, *options],
        [sys.executable, SHARED / "tools" / "compare_with_dss.py", tmp_path / "out", LISTING.parent / case["case"]],
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
