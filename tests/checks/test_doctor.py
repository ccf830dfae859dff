"""The doctor passes a healthy machine, and catches planted faults."""

import math

import numpy as np
import pytest

from gpudss.backend import devices
from gpudss.backend.jit import native
from gpudss.checks import doctor
from gpudss.cli.main import main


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
        if loop.program.name == "bounded_wald":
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
