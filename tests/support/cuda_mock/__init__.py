"""The real CuPy with no GPU, on x86-64 Linux with g++. docs/dev/gpu.md says what it can and cannot show.

Call `driver.install` before anything imports CuPy, or run `pytest -p tests.support.cuda_mock.plugin`.
"""

import importlib.util
import platform
import shutil


def problem():
    """Why the mock cannot run here, or None."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not shutil.which("g++"):
        return "The mock card needs x86-64 Linux and g++."
    return None if importlib.util.find_spec("cupy") else "The mock card needs the dependency group cuda-check."
