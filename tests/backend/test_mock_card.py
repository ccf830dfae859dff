"""What only the mock can show: which cards start, planted faults, and the counts of traffic and modules."""

import contextlib
import itertools
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpudss
from gpudss.backend import cards, devices
from gpudss.backend.arrays import is_cupy, to_host
from gpudss.backend.devices import ORACLE, CudaDevice
from gpudss.backend.jit import cuda
from gpudss.cli.main import main
from tests.support import cuda_mock, jobs

ROOT = Path(__file__).parents[2]
EACH_METHOD = pytest.mark.parametrize("method", ["dss", "calibrated"])
needs_the_mock = pytest.mark.skipif(bool(cuda_mock.problem()), reason=cuda_mock.problem() or "")


def python(*words):
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.slow
@needs_the_mock
def test_every_test_for_a_gpu_passes_on_the_mock():
    assert " passed" in python(
        "-m", "pytest", "-q", "-p", "tests.support.cuda_mock.plugin", "-m", "gpu", "--require-gpu"
    )


@pytest.fixture
def machine(monkeypatch, tmp_path):
    driver = sys.modules.get("tests.support.cuda_mock.driver")
    if driver is None or driver.machine is None:
        pytest.skip("Needs the mock card.")
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    driver.machine.reset()
    return driver.machine


@pytest.fixture
def eager(monkeypatch):
    """`auto` takes the GPU at any size."""
    monkeypatch.setattr(devices, "gpu_is_quicker", lambda *_: True)


def tables(counts, method, **execution):
    return jobs.two_groups(method=method)(counts, **execution)


_ON_THE_SECOND_CARD = """
import sys
from tests.support.cuda_mock import driver
machine = driver.install(cards=2)
from gpudss.cli.main import main
try:
    main(sys.argv[1:])
finally:
    print("started", machine.started)
"""


@pytest.mark.gpu
def test_a_run_on_the_second_card_never_starts_the_first(machine, tmp_path):
    with contextlib.suppress(SystemExit):
        main(["simulate", "--out", str(tmp_path / "s"), "--sites", "10000"])
    run = (
        "run",
        tmp_path / "s" / "samples.tsv",
        "--compare",
        "group",
        "A",
        "B",
        "--out",
        tmp_path / "r",
        "--threads",
        "2",
    )
    assert "started {1}" in python("-c", _ON_THE_SECOND_CARD, *run, "--device", "cuda:1")


@pytest.mark.gpu
def test_a_card_that_the_caller_uses_is_current_again_afterwards(machine):
    import cupy

    with cupy.cuda.Device(0):
        own = cupy.ones(3)
        jobs.check("dss coefficient", device="cuda:1")
        assert (own + 1).device.id == cupy.cuda.runtime.getDevice() == 0


@pytest.mark.gpu
@EACH_METHOD
def test_all_cards_share_the_work_and_give_the_cpus_tables(machine, method):
    counts = jobs.counts(60_000)
    found = tables(counts, method, device="cuda:all")
    assert min(machine.launches_on[0], machine.launches_on[1]) > machine.launches_on.total() / 10
    jobs.assert_same(found, tables(counts, method, device="cpu"), 1e-5)


@contextlib.contextmanager
def pool_limit(size):
    """As CUPY_GPU_MEMORY_LIMIT sets it."""
    import cupy

    pool = cupy.get_default_memory_pool()
    with cards.using(0):
        pool.free_all_blocks()
        pool.set_limit(size=pool.used_bytes() + size)
        try:
            yield
        finally:
            pool.set_limit(size=0)


@pytest.mark.gpu
@EACH_METHOD
def test_a_limit_on_cupys_pool_is_kept_through_the_fdr(method):
    counts = gpudss.simulate(sites=150_000).counts
    with pool_limit(6 << 20):
        assert CudaDevice().free_bytes() <= 6 << 20
        found = tables(counts, method, device="cuda")
    jobs.assert_same(found, tables(counts, method, device="cpu"), 1e-5)


@pytest.mark.gpu
@pytest.mark.usefixtures("eager")
def test_a_card_with_no_room_gets_its_own_advice_or_is_left(caplog):
    with pool_limit(1024):
        with pytest.raises(gpudss.DeviceError, match=r"GPU 0 ran out of memory.*CUPY_GPU_MEMORY_LIMIT"):
            tables(jobs.counts(), "dss", device="cuda")
        jobs.check("dss two groups")
    assert "ran out of memory. The test was done again on the CPU" in caplog.text


def wrong_numbers(outputs):
    return [output * 1.001 if output.dtype.kind == "f" else output for output in outputs]


def illegal_address(outputs):
    import cupy

    raise cupy.cuda.runtime.CUDARuntimeError(700)


def plant(monkeypatch, fault, when=lambda: True):
    launch = cuda.Launcher.__call__
    monkeypatch.setattr(cuda.Launcher, "__call__", lambda *call: fault(launch(*call)) if when() else launch(*call))


@pytest.mark.gpu
@pytest.mark.usefixtures("eager")
@EACH_METHOD
@pytest.mark.parametrize("late", [False, True], ids=["in the fit", "in the test"])
@pytest.mark.parametrize(("fault", "words"), [(wrong_numbers, "other results"), (illegal_address, "IllegalAddress")])
def test_after_a_fault_auto_finishes_on_the_cpu_and_cuda_stops(monkeypatch, caplog, method, late, fault, words):
    def tested(device):
        broken[:] = [] if late else [True]
        fit = gpudss.dml_fit(jobs.counts(), "~ group + age", method=method, device=device)
        broken.append(True)
        return fit.test(coef="groupB")

    plant(monkeypatch, fault, (broken := []).__len__)
    with pytest.raises(gpudss.DeviceError, match=f"GPU 0 .*{words}.*Choose the device cpu"):
        tested("cuda")
    with caplog.at_level(logging.WARNING):
        result = tested("auto")
    assert result.info["device"] == "cpu"
    assert words in caplog.text and words in result.notes[0]
    jobs.assert_same(jobs.tables(result), jobs.tables(tested(ORACLE)), 0.0)


@pytest.mark.gpu
@pytest.mark.usefixtures("eager")
def test_a_wrong_sort_is_caught(monkeypatch):
    from cupy.cuda import thrust

    monkeypatch.setattr(thrust, "sort", lambda *_: None)
    monkeypatch.setattr(cards, "problem", cards.problem.__wrapped__)
    jobs.check("dss coefficient")


@pytest.mark.gpu
def test_each_of_several_cards_is_checked(machine, monkeypatch):
    plant(monkeypatch, wrong_numbers, lambda: machine.card() == 1)
    with pytest.raises(gpudss.DeviceError, match="GPU 1 gave other results"):
        tables(jobs.counts(60_000), "dss", device="cuda:all")


@pytest.mark.gpu
@pytest.mark.usefixtures("eager")
def test_auto_leaves_no_result_on_the_card_and_remembers_that_the_kernels_are_cached(machine):
    assert not cards.kernels_cached()
    result = gpudss.dml_test(jobs.counts(), compare=jobs.AB)
    assert result.info["device"].startswith("cuda:0") and cards.kernels_cached()
    assert not any(map(is_cupy, result.table.columns.values()))
    jobs.assert_same(jobs.tables(result), jobs.expected("calibrated two groups"), 1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("order", "CF")
def test_large_copies_go_through_a_reused_pinned_buffer(machine, order):
    host, out = np.arange(3_000_000, dtype=np.uint32).reshape(3, -1, order=order), np.zeros((3, 999_999))
    np.testing.assert_array_equal(to_host(CudaDevice().put(host)[:, 1:], out), host[:, 1:])
    np.testing.assert_array_equal(to_host(CudaDevice().put(host[:, ::2])), host[:, ::2], strict=True)
    assert machine.counts["pageable bytes"] == 0 and machine.counts["pinned allocations"] <= 1


@pytest.mark.gpu
@EACH_METHOD
def test_launches_and_waits_grow_with_chunks_not_sites_or_chromosomes(machine, method):
    def events(counts, **execution):
        machine.reset()
        tables(counts, method, device="cuda", **execution)
        return sum(machine.counts[name] for name in ("launches", "waits", "copies up", "copies down"))

    small = events(jobs.counts(12_000))
    # Stragglers in a search can add a few steps, but nothing is near to being in proportion.
    assert events(jobs.counts(60_000)) < 1.3 * small
    assert events(jobs.counts(12_000, chromosomes=100)) < 1.3 * small
    assert events(jobs.counts(12_000), chunk_sites=3_000) < 4.4 * small


@pytest.mark.gpu
def test_nvidias_compiler_accepts_a_form_of_each_kernel_that_has_run(machine):
    from cupy.cuda import compiler

    for name in ("dss two groups", "calibrated term"):
        jobs.check(name, device="cuda")
    own = {name: source for source, name in machine.sources.items() if name.startswith("gpudss_")}
    assert len(own) > 20
    for source, architecture in zip(own.values(), itertools.cycle(["75", "90"])):
        assert compiler.compile_using_nvrtc(source, machine.options[source], architecture)[0]
    with pytest.raises(compiler.CompileException, match="planted"):
        compiler.compile_using_nvrtc(source.replace("const double", "const planted"), machine.options[source], "90")
