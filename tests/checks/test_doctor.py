"""The doctor and the GPU benchmark pass a healthy machine, and catch planted faults."""

import math
import time
import zipfile

import numpy as np
import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import bandwidth, offline, timings
from gpudss.backend import devices
from gpudss.backend.arrays import is_device_array
from gpudss.backend.jit import native
from gpudss.checks import doctor
from gpudss.cli.main import main
from gpudss.kernels import gls


def run_doctor(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["doctor", "--sites", "2000"])
    lines = capsys.readouterr().out.splitlines()
    return ended.value.code, lines, {line[:28].strip() for line in lines if "FAILED" in line}


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(devices, "cuda_problem", lambda number: "CuPy is not installed")


@pytest.mark.usefixtures("no_gpu")
def test_a_healthy_cpu_passes_and_is_told_what_a_gpu_needs(capsys):
    status, lines, failed = run_doctor(capsys)
    assert (status, failed) == (0, set())
    assert f"numpy {np.__version__}" in lines[0] and "usable memory" in lines[1] and "pip install" in lines[2]
    assert sum(line.endswith(" ok") for line in lines) == 9


@pytest.mark.gpu
def test_a_gpu_passes(capsys):
    status, lines, _ = run_doctor(capsys)
    assert status == 0
    assert sum("cuda:0" in line and line.endswith(" ok") for line in lines) == 9


@pytest.mark.usefixtures("no_gpu")
def test_a_slightly_wrong_kernel_and_one_that_raises_fail_their_stages(capsys, monkeypatch):
    run = native.Loop.__call__

    def faulty(loop, call):
        if loop.program.name == "smoothed_variance":
            raise RuntimeError("planted")
        outputs = run(loop, call)
        return [output * (1 + 1e-8) for output in outputs] if loop.program.name == "dss_test" else outputs

    monkeypatch.setattr(native.Loop, "__call__", faulty)
    status, lines, failed = run_doctor(capsys)
    assert failed == {"dss, two groups", "dss, general design"}
    assert "Checks that failed: 2" in status
    assert any("RuntimeError: planted" in line for line in lines)


@pytest.mark.parametrize(
    ("found", "expected", "difference"),
    [
        ([0.25, np.nan, np.inf], [0.5, np.nan, np.inf], 0.25),
        ([101.0], [100.0], 0.01),
        ([np.nan], [1.0], math.inf),
        ([1.0], [np.nan], math.inf),
        ([1.0], [1.0, 1.0], math.inf),
        ([10**12], [10**12 + 1], math.inf),
    ],
)
def test_the_measure_of_difference(found, expected, difference):
    assert doctor.largest_difference({"a": np.array(found)}, {"a": np.array(expected)}) == difference


def test_the_timings_compare_a_device_with_the_cpu_and_catch_a_planted_fault(strict, monkeypatch):
    test = gls.dss_test

    def faulty(*operands):
        stat, pval = test(*operands)
        return stat * (1 + 1e-6 * is_device_array(stat)), pval

    monkeypatch.setattr(gls, "dss_test", faulty)
    monkeypatch.setattr(bandwidth, "_RUNS", 1)
    rows = list(timings.rows([doctor.ORACLE, strict], 1e-6))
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
    words = ["-m", "pytest", "-p", "no:cacheprovider", "--require-gpu", f"{__file__}::test_a_gpu_passes"]
    assert "Failed: Needs a GPU" in steps.run("tests", "log", words, time.monotonic() + 600)
    assert steps.verdicts == {"tests": "FAILED"}


def test_a_step_that_fails_or_runs_out_of_time_is_reported(tmp_path):
    steps = command.Steps(tmp_path, tmp_path, {})
    steps.run("fails", "log", ["-c", "raise SystemExit('planted')"], time.monotonic() + 600)
    steps.run("hangs", "log", ["-c", "import time; time.sleep(600)"], time.monotonic())
    assert steps.verdicts == {"fails": "FAILED", "hangs": "OUT OF TIME"}
    assert "planted" in (tmp_path / "log").read_text()
