"""The conda recipe and the container file follow pyproject.toml."""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

import gpudss

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CONDA_NAMES = {"isal": "python-isal", "matplotlib": "matplotlib-base"}


def test_the_recipe_has_the_version_command_and_dependencies_of_the_package():
    recipe = (ROOT / "packaging" / "recipe.yaml").read_text()
    listed = re.findall(r"- (\S+) (\S+)", recipe.partition("  run:\n")[2].partition("\n\n")[0])
    lines = [f"python{PROJECT['requires-python']}", *(line for line in PROJECT["dependencies"] if ";" not in line)]
    wanted = [re.fullmatch(r"([\w-]+)(.*)", line).groups() for line in lines]
    assert set(listed) == {(CONDA_NAMES.get(name, name), limits) for name, limits in wanted}
    assert f'version: "{gpudss.__version__}"' in recipe and f"gpudss = {PROJECT['scripts']['gpudss']}" in recipe


def test_an_intel_mac_gets_a_compiler_that_has_wheels_for_it():
    mac = {"sys_platform": "darwin", "platform_machine": "x86_64"}
    needed = [
        each for each in map(Requirement, PROJECT["dependencies"]) if not each.marker or each.marker.evaluate(mac)
    ]
    limits = [each.specifier for each in needed if each.name in ("llvmlite", "numba")]
    assert [all(version in limit for limit in limits) for version in ("0.45.1", "0.46.0")] == [True, False]


def test_the_image_takes_files_and_extras_that_exist():
    image = (ROOT / "packaging" / "Containerfile").read_text()
    copied = [name for line in re.findall(r"^COPY (.*) ", image, re.MULTILINE) for name in line.split()]
    assert {"gpudss", "kernels"} <= set(copied) and all((ROOT / name).exists() for name in copied)
    assert set(re.search(r"ARG EXTRAS=(.*)", image)[1].split(",")) <= set(PROJECT["optional-dependencies"])
