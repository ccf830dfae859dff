"""Running this checkout on a machine with no network. Only the standard library is used."""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
# What the machine must have already, beside CuPy and pytest. These are large, or belong with its CUDA.
PRESENT = {"numpy", "scipy", "llvmlite", "pandas", "pyarrow", "rich", "matplotlib"}
_UNUSED = {"plotly", "itables", "rdata"}  # only the report and some readers need them
_FOR_TESTS = {"array-api-strict", "hypothesis"}
_GLIBC = 28, 27, 24, 17, 12, 5  # pip takes each platform tag literally


def _name(requirement_or_file: str) -> str:
    return re.split(r"-\d|[^\w.-]", requirement_or_file)[0].replace("_", "-").lower()


def requirements() -> list[str]:
    """What gpudss and its GPU tests need beyond what is PRESENT."""
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    needed = [line for line in settings["project"]["dependencies"] if _name(line) not in PRESENT | _UNUSED]
    return needed + [line for line in settings["dependency-groups"]["test"] if _name(line) in _FOR_TESTS]


def gather(folder: Path, python: str, machine: str) -> list[Path]:
    """Download the wheels for a Linux machine into a folder that has none."""
    if any(folder.glob("*.whl")):
        sys.exit(f"error: {folder} already holds wheels. Delete them, or choose another folder.")
    platforms = [f"manylinux_2_{minor}" for minor in _GLIBC] + ["manylinux2014", "manylinux2010", "manylinux1"]
    with tempfile.TemporaryDirectory() as everything:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", everything]
        command += ["--python-version", python, *(f"--platform={name}_{machine}" for name in platforms)]
        if subprocess.run([*command, *requirements()]).returncode:
            sys.exit(
                "error: pip could not download the wheels. Use a Python that has pip, on a machine with a network."
            )
        folder.mkdir(parents=True, exist_ok=True)
        wanted = [wheel for wheel in Path(everything).iterdir() if _name(wheel.name) not in PRESENT]
        return [Path(shutil.copy(wheel, folder)) for wheel in wanted]


def install(wheels: Path, target: Path) -> None:
    """Lay out the wheels, the package, its tests and the benchmarks in `target`, which is then all of Python's path."""
    if not (found := list(wheels.glob("*.whl"))):
        sys.exit(f"error: {wheels} holds no wheels. Make them with: python -m benchmarks.gpu gather --wheels {wheels}")
    for wheel in found:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(target)
    places = {"gpudss": "gpudss", "kernels": "gpudss/kernels", "tests": "tests", "benchmarks": "benchmarks"}
    for source, place in places.items():
        shutil.copytree(
            CHECKOUT / source, target / place, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
        )
    shutil.copy(CHECKOUT / "pyproject.toml", target)
