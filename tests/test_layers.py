"""The package's shape: its layers, as docs/dev/architecture.md draws them, and its public names."""

import ast
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest

import gpudss
from gpudss import methods

ROOT = Path(__file__).parents[1]
SOURCES = {path: path.relative_to(ROOT / "gpudss").with_suffix("").parts for path in (ROOT / "gpudss").rglob("*.py")}
SOURCES |= {path: ("kernels", path.stem) for path in (ROOT / "kernels").glob("*.py")}


def layers():
    """Each part's row in the architecture page's table, counted from the top."""
    page = (ROOT / "docs" / "dev" / "architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
    cells = [line.split("|")[1] for line in page.splitlines() if line.startswith("| `")]
    return {
        Path(name).with_suffix("").parts: row for row, cell in enumerate(cells) for name in re.findall(r"`(.+?)`", cell)
    }


LAYERS = layers()


def part_of(names):
    """The innermost part that holds a module."""
    return next((names[:size] for size in (2, 1) if names[:size] in LAYERS), None)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_page_names_every_part_and_no_other():
    assert {part_of(names) for names in SOURCES.values() if names[0] not in ("__init__", "__main__")} == set(LAYERS)


def test_a_part_imports_only_from_rows_below_its_own():
    upward = [
        (path.name, name)
        for path, names in SOURCES.items()
        for name in imports(path)
        if (part := part_of(names)) and name.startswith("gpudss.")
        if (other := part_of(tuple(name.split(".")[1:]))) not in (part, None) and LAYERS[other] <= LAYERS[part]
    ]
    assert not upward


@pytest.mark.parametrize(
    ("library", "parts"),
    [
        ("llvmlite", {"backend"}),
        ("cupy", {"backend"}),
        ("click", {"cli"}),
        ("distributed", {"runtime"}),
        ("polars", {"io", "simulation"}),
    ],
)
def test_a_library_stays_in_its_part(library, parts):
    assert {
        names[0] for path, names in SOURCES.items() for name in imports(path) if name.split(".")[0] == library
    } == parts


def test_no_code_outside_a_method_tests_for_its_name():
    names = {module.name for module in pkgutil.iter_modules(methods.__path__)}
    tests = [
        (path.name, node.lineno)
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare) and "method" in ast.unparse(node)
        if any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
    assert not tests


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(["gpudss", *names[:-1]]) for names in SOURCES.values()}


def test_tests_import_no_other_test_and_no_benchmark():
    names = {name for path in (ROOT / "tests").rglob("*.py") for name in imports(path)}
    assert not [name for name in names if re.match(r"benchmarks\b|tests\.(?!support\b)", name)]


def test_the_public_names_resolve_and_are_declared_and_documented():
    declared = {name.rpartition(".")[2]: name for name in imports(ROOT / "gpudss" / "__init__.pyi")}
    assert sorted(declared) == gpudss.__all__
    page = (ROOT / "docs" / "api.md").read_text()
    for name, home in declared.items():
        assert f"{getattr(gpudss, name).__module__}.{name}" == home
        assert getattr(gpudss, name).__doc__ and re.search(rf"`{name}\b", page), name
