"""The CPU's machine code: its elementary functions, what it links to, and its cache."""

import logging
import math
import os
import re
import subprocess
import sys

import llvmlite.binding as binding
import numpy as np
import pytest

from gpudss.backend import scans
from gpudss.backend.fusion import fused
from gpudss.backend.jit import llvm, native, sequential, tracing
from gpudss.backend.operands import Call, Table

RNG = np.random.default_rng(0)
REFERENCES = {"log": np.log, "log1p": np.log1p, "exp": np.exp, "asin": np.arcsin, "erfc": np.vectorize(math.erfc)}
REFERENCES |= {"round": np.rint, "floor": np.floor}


def compiled(name, values):
    with native.compiling(True):
        return fused(lambda xp, x: getattr(xp, name)(x))(np.tile(values, 4))[: len(values)]


@pytest.mark.parametrize(
    ("name", "ulp", "values"),
    [
        ("log", 4, np.append(np.exp(RNG.uniform(-708, 709, 50_000)), 1 + RNG.normal(0, 1e-6, 10_000))),
        ("log", 4, RNG.uniform(0.25, 4, 50_000)),
        ("log1p", 4, np.append(np.exp(RNG.uniform(-60, 60, 50_000)), -RNG.random(10_000))),
        ("exp", 4, RNG.uniform(-40, 40, 50_000)),
        ("exp", 4, RNG.uniform(-708, 709, 50_000)),
        ("asin", 4, np.append(RNG.uniform(-1, 1, 50_000), [-1, -0.5, 0, 1e-100, 0.5, 1 - 1e-16, 1])),
        ("erfc", 16, np.append(RNG.uniform(-6, 6, 50_000), RNG.uniform(6, 28, 50_000))),
        ("round", 0, np.append(np.arange(-40, 40) / 4, 2.0 ** np.arange(50, 56) + 1.5)),
        ("floor", 0, np.append(np.arange(-40, 40) / 4, -(2.0 ** np.arange(50, 56)) - 1.5)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_elementary_functions_are_good_to_a_few_ulp(name, ulp, values):
    np.testing.assert_array_max_ulp(compiled(name, values), REFERENCES[name](values), ulp)


@pytest.mark.parametrize("name", REFERENCES)
def test_elementary_functions_at_the_ends_of_their_domains(name):
    values = np.array([0.0, -1.0, -2.0, 800.0, -800.0, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(name, values), REFERENCES[name](values), rtol=1e-15)


def test_a_statistic_of_zero_has_a_p_value_of_exactly_one():
    assert (compiled("erfc", np.zeros(8)) == 1.0).all()


def everything(xp, x, table):
    value = sum(getattr(xp, name)(x) for name in [*REFERENCES, "sqrt", "abs"]) + table.count_below(x)
    return xp.total(table.difference(x, value)), xp.astype(value, "uint32"), xp.greatest(x) > 0.0


@pytest.mark.parametrize(
    ("triple", "cpu", "lanes"),
    [
        ("x86_64-linux-gnu", "x86-64", 4),
        ("x86_64-linux-gnu", "haswell", 4),
        ("x86_64-linux-gnu", "skylake-avx512", 8),
        ("arm64-apple-darwin", "apple-m1", 4),
    ],
)
def test_the_code_calls_nothing_outside_itself_on_any_processor(triple, cpu, lanes):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple(triple).create_target_machine(cpu)
    except RuntimeError:
        pytest.skip("This build of LLVM cannot write for that processor.")
    call = Call([np.ones((2, 9), np.uint64), Table(np.ones(3))])
    program = tracing.trace(everything, "everything", call.form, call.arguments())
    kernel = llvm.source(program, lanes, binding.llvm_version_info[0])
    for source in (kernel, sequential.totals_source("uint8", True), sequential.RANKS_SOURCE):
        assert not re.findall(r"\t(?:callq?|bl|blr)\t.*", machine.emit_assembly(binding.parse_assembly(source)))


def test_where_compiling_fails_numpy_takes_over_with_one_warning(monkeypatch, caplog):
    def refuse():
        raise OSError("cannot allocate executable memory")

    monkeypatch.setattr(native, "_host", refuse)
    monkeypatch.setattr(native, "_loaded", {})
    with native.compiling(True), caplog.at_level(logging.WARNING):
        assert fused(lambda xp, x: x * 1234.5)(np.ones(40)).tolist() == [1234.5] * 40
        assert scans.prefix_sums(np.ones(40)).tolist() == list(range(41))
        assert scans.ranks(np.arange(40), [1]).tolist() == [list(range(1, 41))]
    assert caplog.text.count("Using plain NumPy") == 1 and "executable memory" in caplog.text


_USE_A_LOOP = """
import numpy as np
from gpudss.backend.fusion import fused
from gpudss.backend.jit import llvm
write = llvm.source
llvm.source = lambda *arguments: print("compiled") or write(*arguments)
assert fused(lambda xp, x: x * {factor})(np.ones(10**6)).sum() == {factor} * 10**6
"""


def compiles(cache, factor=3, **environment):
    """Whether a new process that uses one loop has to compile it."""
    command, environment["GPUDSS_CACHE_DIR"] = [sys.executable, "-c", _USE_A_LOOP.format(factor=factor)], str(cache)
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    assert not done.stderr
    return bool(done.stdout)


@pytest.mark.slow
def test_cached_code_is_used_unless_it_is_damaged_or_another_kernels(tmp_path):
    assert compiles(tmp_path, NUMBA_OPT="0", NUMBA_DISABLE_JIT="1")  # another compiler's settings change nothing
    assert not compiles(tmp_path)
    (file,) = tmp_path.iterdir()
    assert compiles(tmp_path, factor=4)
    (other,) = set(tmp_path.iterdir()) - {file}
    for wrong in (file.read_bytes()[:-9], other.read_bytes()):
        file.write_bytes(wrong)
        assert compiles(tmp_path)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert compiles(tmp_path / "file" / "cache")


def test_an_address_is_the_one_that_numpy_gives():
    whole = np.arange(24.0).reshape(4, 6)
    for array in whole, whole[1:, 2:], whole.T[::-1], np.broadcast_to(whole[2], (3, 6)), np.frombuffer(b"12345678"):
        assert native.address(array) == array.ctypes.data
