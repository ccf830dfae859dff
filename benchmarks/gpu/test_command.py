"""The command for a real card, checked without one."""

import re
import time
import zipfile

import array_api_strict as xp
import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import bandwidth, offline, timings
from gpudss.backend.arrays import is_device_array
from gpudss.backend.devices import ORACLE, ArrayApiDevice
from gpudss.kernels import gls
from tests.support import cuda_mock


def test_the_timings_compare_a_device_with_the_cpu_and_catch_a_planted_fault(monkeypatch):
    strict = ArrayApiDevice(sample=xp.asarray([0], device=xp.Device("device1")))
    test = gls.dss_test

    def faulty(*operands):
        stat, pval = test(*operands)
        return stat * (1 + 1e-6 * is_device_array(stat)), pval

    monkeypatch.setattr(gls, "dss_test", faulty)
    monkeypatch.setattr(bandwidth, "_RUNS", 1)
    rows = list(timings.rows([ORACLE, strict], 1e-6))
    compared = [row for row in rows if "difference" in row]
    assert len(compared) == 10
    assert all(row["seconds_resident"] > 0 and row["floor"] > row["floor_resident"] > 0 for row in compared)
    assert [line[:27].strip() for line in map(timings.describe, rows) if "FAILED" in line] == ["dss, general design"]


def test_the_offline_layout_imports_the_wheels_and_its_own_copy_of_the_package(tmp_path):
    with zipfile.ZipFile(tmp_path / "carried-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("carried.py", "")
    offline.install(tmp_path, home := tmp_path / "home")
    code = "import carried, gpudss.kernels.gls as kernel; print(kernel.__file__)"
    found = command.Steps(home, tmp_path, {}).run("import", "log", ["-S", "-c", code], time.monotonic() + 600)
    assert found.strip() == str(home.resolve() / "gpudss" / "kernels" / "gls.py")
    assert {"tests/backend/test_devices.py", "tests/stats/test_primitives.py"} <= set(command.gpu_test_files(home))
    names = {line.partition(">")[0] for line in offline.requirements()}
    assert {"array-api-compat", "hypothesis"} <= names and "numpy" not in names


def test_require_gpu_turns_a_skip_into_a_failure(tmp_path):
    steps = command.Steps(offline.CHECKOUT, tmp_path, {"CUDA_VISIBLE_DEVICES": ""})
    words = [
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "--require-gpu",
        "tests/checks/test_doctor.py::test_a_gpu_passes",
    ]
    assert "Failed: Needs a GPU" in steps.run("tests", "log", words, time.monotonic() + 600)
    assert steps.verdicts == {"tests": "FAILED"}


def test_a_step_that_fails_or_runs_out_of_time_is_reported(tmp_path):
    steps = command.Steps(tmp_path, tmp_path, {})
    steps.run("fails", "log", ["-c", "raise SystemExit('planted')"], time.monotonic() + 600)
    steps.run("hangs", "log", ["-c", "import time; time.sleep(600)"], time.monotonic())
    assert steps.verdicts == {"fails": "FAILED", "hangs": "OUT OF TIME"}
    assert "planted" in (tmp_path / "log").read_text()


@pytest.mark.skipif(bool(cuda_mock.problem()), reason=cuda_mock.problem() or "")
@pytest.mark.parametrize(
    ("options", "most_bytes", "most_modules"),
    [("", 8_000, 50), ("--method dss", 14_000, 80), ("--samples 200 --sites 20000", 220_000, 80)],
    ids=["default", "dss", "200 samples"],
)
def test_traffic_and_modules_on_the_mock_stay_within_their_limits(tmp_path, options, most_bytes, most_modules):
    words = ["-m", "benchmarks.gpu", "count", *options.split()]
    output = command.Steps(offline.CHECKOUT, tmp_path, {}).run("count", "log", words, time.monotonic() + 1800)
    _, modules, _, traffic = re.search(r"^all .*", output, re.MULTILINE)[0].replace(",", "").split()
    assert 0 < int(traffic) <= most_bytes and int(modules) <= most_modules
