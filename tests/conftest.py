import logging
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from gpudss.backend.devices import ArrayApiDevice, CudaDevice, Device, cuda_problem

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="Fail, rather than skip, the tests that need a GPU.")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs on every core, unless -n is given. Benchmarks, chosen files and the GPU tests do not."""
    whole = config.args_source is config.ArgsSource.TESTPATHS and config.option.markexpr != "gpu"
    if whole and not hasattr(config, "workerinput") and getattr(config.option, "numprocesses", 0) is None:
        config.option.numprocesses, config.option.dist = "auto", "loadgroup"
    return (yield)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # workers and commands inherit one compile cache, which is not the user's
        cache = os.environ["GPUDSS_CACHE_DIR"] = tempfile.mkdtemp(prefix="gpudss-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    config.addinivalue_line("markers", "gpu: needs CuPy and a GPU; skipped without them, unless --require-gpu is given")
    config.addinivalue_line("markers", "slow: left out unless -m asks for it; .ci/run does")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := cuda_problem()):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(f"Needs a GPU: {problem}")


@pytest.fixture
def strict():
    """array-api-strict's non-default device, which refuses hidden moves to the host and out-of-range indices."""
    import array_api_strict as xp

    return ArrayApiDevice(sample=xp.asarray([0], device=xp.Device("device1")))


@pytest.fixture(params=["numpy", "compiled", "strict", pytest.param("cupy", marks=pytest.mark.gpu)])
def backend(request):
    """Each kind of device, active. Give it as `device=`, or move arrays there with `backend.put`."""
    others = {"numpy": Device(compiled=False), "compiled": Device(), "cupy": CudaDevice()}
    device = others.get(request.param) or request.getfixturevalue("strict")
    with device.active():
        yield device


@pytest.fixture(autouse=True)
def _logging_restored():
    """The command sets the library's logger up for itself, which must not reach the next test."""
    logger = logging.getLogger("gpudss")
    yield
    logger.handlers = []
    logger.setLevel(logging.NOTSET)
