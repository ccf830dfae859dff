"""Every kernel that an analysis uses, through the real cupy.fuse, and every call to CuPy, with no GPU."""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import gpudss.kernels
from gpudss.backend import fusion
from gpudss.checks.doctor import ORACLE, largest_difference, primitive_stages
from gpudss.kernels import two_group
from tests.support import jobs

pytest.importorskip("cupy", reason="Needs CuPy and NVRTC, but no GPU: install the dependency group cuda-check.")
from tests.support import cuda_source

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="Needs g++ to run CUDA source on the host.")


@pytest.fixture(scope="module")
def calls():
    """The largest call of each kernel, for each combination of numbers, rows and matrices that it is given."""
    found, run = {}, fusion._run_arrays

    def record(kernel, values, like, shape, summed):
        key = kernel, tuple(np.ndim(value) for value in values)
        if np.prod(shape) > found.get(key, (0,))[0]:
            found[key] = np.prod(shape), [np.copy(value) if np.ndim(value) else value for value in values]
        return run(kernel, values, like, shape, summed)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fusion, "_run_arrays", record)
        for _, job in jobs.JOBS.values():
            job(jobs.counts(), device=ORACLE)
        for stage in primitive_stages(jobs.counts()):
            stage.compute(ORACLE)
    return [(kernel, operands) for (kernel, _), (_, operands) in found.items()]


@pytest.fixture(scope="module")
def traced(calls):
    return [cuda_source.trace(*call) for call in calls]


@pytest.fixture(scope="module")
def sources(traced):
    return [cuda_source.source(kernel, number) for number, kernel in enumerate(traced)]


def public_functions():
    for found in pkgutil.iter_modules(gpudss.kernels.__path__):
        module = importlib.import_module(f"gpudss.kernels.{found.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                yield function


def never_traced(calls):
    entered = set()
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code))
    try:
        for call in calls:
            cuda_source.trace(*call)
    finally:
        sys.setprofile(None)
    return {function.__name__ for function in public_functions() if function.__code__ not in entered}


def wrong_on_host(calls, traced, sources, folder):
    library, wrong = cuda_source.HostLibrary(sources, folder), {}
    for number, (kernel, operands) in enumerate(calls):
        with ORACLE.active():
            expected = np.array(fusion.fused(kernel)(*operands))
        found = library.run(traced[number], number, operands).reshape(expected.shape)
        if (difference := largest_difference({"": found}, {"": expected})) > 1e-9:
            wrong[kernel.__name__] = difference
    return wrong


def test_every_function_in_kernels_is_traced(calls):
    assert not never_traced(calls), "Add an analysis that uses these to tests/jobs.py."


def test_the_kernels_of_ordinary_designs_are_one_launch_in_double_precision(calls, traced):
    for (kernel, operands), cuda in zip(calls, traced, strict=True):
        assert fusion.fits_one_launch(kernel, len(operands)), cuda.name
        assert {parameter.ctype for parameter in cuda.params if parameter.name != "_ind"} == {"double"}, cuda.name
        assert all(parameter.is_const for parameter in cuda.in_params), f"{cuda.name} writes to an operand"
        assert not {"float", "float16"} & set(cuda.operation.split()), cuda.name


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_the_source_compiles(traced, sources, architecture):
    code = cuda_source.machine_code(sources, architecture)
    assert all(f"{kernel.name}{number}".encode() in code for number, kernel in enumerate(traced))


@needs_compiler
def test_the_source_gives_numpys_values_on_the_host(calls, traced, sources, tmp_path):
    assert not wrong_on_host(calls, traced, sources, tmp_path)


def test_outputs_count_towards_the_parameters_of_a_launch():
    assert fusion.fits_one_launch(lambda xp, x: (x + 1.0,) * 80, 1)
    assert not fusion.fits_one_launch(lambda xp, x: (x + 1.0,) * 90, 1)


def test_a_kernel_that_no_analysis_uses_is_caught(calls):
    assert never_traced([call for call in calls if call[0] is not two_group.level]) == {"level"}


@needs_compiler
def test_a_wrong_operation_is_caught(calls, monkeypatch, tmp_path):
    monkeypatch.setattr(fusion.cupy_operations(), "round", fusion.cupy_operations().floor)
    chosen = [call for call in calls if call[0].__name__ in ("window_average", "ratio")]
    traced = [cuda_source.trace(*call) for call in chosen]
    sources = [cuda_source.source(kernel, number) for number, kernel in enumerate(traced)]
    assert set(wrong_on_host(chosen, traced, sources, tmp_path)) == {"window_average"}


def test_source_that_does_not_compile_is_caught(sources):
    with pytest.raises(AssertionError, match="planted"):
        cuda_source.machine_code([sources[0].replace("static_cast", "planted")], "sm_90")


def misused(code):
    """Names that the installed CuPy lacks, and calls that do not fit a signature that it declares."""
    roots = {"cupy": importlib.import_module("cupy"), "xp": importlib.import_module("array_api_compat.cupy")}
    for node in ast.walk(ast.parse(code)):
        called = isinstance(node, ast.Call)
        if not isinstance(target := node.func if called else node, ast.Attribute):
            continue
        if not (match := re.fullmatch(r"(cupy|xp|namespace\([\w.]+\))\.([\w.]+)", ast.unparse(target))):
            continue
        try:
            found = functools.reduce(getattr, match[2].split("."), roots.get(match[1], roots["xp"]))
            if called and inspect.isfunction(found) and "*" not in "".join(ast.unparse(a)[0] for a in node.args):
                inspect.signature(found).bind(*node.args, **{word.arg: None for word in node.keywords if word.arg})
        except (AttributeError, TypeError):
            yield match[0]


def test_every_call_to_cupy_or_a_namespace_fits_the_installed_cupy():
    paths = [path for path in Path(gpudss.__file__).parent.rglob("*.py") if path.parent.name != "kernels"]
    assert not {(path.name, name) for path in paths for name in misused(path.read_text())}


def test_a_call_that_cupy_lacks_is_caught():
    planted = "xp.nanquantile(a, 0.5), namespace(a).take(a, i, mode='clip'), cupy.cuda.runtime.freeBytes(), xp.sum(a)"
    assert set(misused(planted)) == {"xp.nanquantile", "namespace(a).take", "cupy.cuda.runtime.freeBytes"}
