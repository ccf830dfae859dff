"""Machine code for the CPU: compiled by LLVM, kept in a cache, and called through ctypes without Python's lock."""

import contextlib
import ctypes
import functools
import hashlib
import logging
import os
import struct
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.jit import llvm
from gpudss.backend.jit.tracing import Program
from gpudss.backend.operands import SITE, Call

log = logging.getLogger(__name__)

# Under this many cells, plain NumPy finishes before a first compilation would.
COMPILE_FROM_CELLS = 500_000
MOST_LANES = 32
COMPACT = {np.dtype(letter) for letter in "?bBhHiIlLqQfd"}  # the types that compiled code reads as they are

Function: TypeAlias = Callable[[bytes], None]  # of its arguments, packed as 8-byte words
_WORD_AT = ctypes.c_ssize_t.from_address
_LOCK = threading.RLock()
_choice: ContextVar[bool | None] = ContextVar("compiled", default=None)


@contextlib.contextmanager
def compiling(compiled: bool) -> Iterator[None]:
    """Within this block, NumPy arrays of any size go through compiled loops, or none does."""
    token = _choice.set(compiled)
    try:
        yield
    finally:
        _choice.reset(token)


def should_compile(cells: int) -> bool:
    choice = _choice.get()
    return cells >= COMPILE_FROM_CELLS if choice is None else choice


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (never raises)
    return Path(os.environ.get("GPUDSS_CACHE_DIR") or base / "gpudss")


def address(array: NDArray[Any]) -> int:
    """As NumPy's C interface reads it, from the first field of the object. `array.ctypes` is ten times slower."""
    return _WORD_AT(id(array) + object.__basicsize__).value


class Loop:
    """A kernel's machine code."""

    def __init__(self, program: Program, function: Function) -> None:
        self.program, self._function, self._scratch = program, function, llvm.Scratch(program)
        words = "".join("d" if argument.role == "number" else "4q" for argument in program.arguments)
        self._pack = struct.Struct(f"{3 + len(program.outputs)}q{words}").pack

    def __call__(self, call: Call) -> list[Any]:
        sites = max(call.sites, MOST_LANES) if call.sites else 0  # too few are made up with copies of the last
        outputs = [np.empty((call.rows, sites)[not out.by_row :], out.dtype) for out in self.program.outputs]
        if not sites:
            return outputs
        scratch = np.empty(self._scratch.floats(call.rows) + 8)
        words: list[Any] = [call.rows, sites, (address(scratch) + 63) & -64, *map(address, outputs)]
        for k, (value, argument) in enumerate(zip(call.values, self.program.arguments, strict=True)):
            if argument.role == "number":
                words.append(value)
                continue
            if argument.varies & SITE and sites > call.sites:
                value = call.values[k] = value.take(np.arange(sites), axis=-1, mode="clip")
            if (argument.varies & SITE or argument.role == "table") and value.strides[-1] != value.itemsize:
                value = call.values[k] = np.ascontiguousarray(value)  # the call keeps the copy alive
            shape, strides = (1, 1, *value.shape), value.strides
            between_rows = strides[-2] if shape[-2] > 1 else 0
            words += address(value), strides[0] if argument.members else 0, between_rows, shape[-1]
        self._function(self._pack(*words))
        return outputs if sites == call.sites else [output[..., : call.sites].copy() for output in outputs]


def loop(program: Program) -> Loop | None:
    function = load(repr(program), lambda host: llvm.source(program, _lanes(program, host), host.version))
    return function and Loop(program, function)


def _lanes(program: Program, host: "Host") -> int:
    """With more than a vector, waits overlap: those of a search for memory, or of long arithmetic for its own steps."""
    operations, size = {step.operation for step in program.steps.values()}, len(program.steps)
    if "count_below" in operations and size < 12:
        return MOST_LANES
    doubled = host.lanes == 8 and 60 < size < 1_500 and operations.isdisjoint({"entry", "difference"})
    return host.lanes * (1 + doubled)


class Host(NamedTuple):
    machine: Any
    engine: Any
    lanes: int
    version: int
    build: str  # all that machine code depends on, beside its own source


_loaded: dict[str, Function | None] = {}


def load(key: str, source: Callable[[Host], str]) -> Function | None:
    """The function `loop` of the LLVM source that `key` stands for, or None if this machine cannot compile it."""
    with _LOCK:
        if key not in _loaded:
            try:
                _loaded[key] = _load(key, source)
            except (ImportError, OSError, RuntimeError) as error:
                if None not in _loaded.values():
                    log.warning("Using plain NumPy, which is slower: compiling failed (%s).", str(error).strip()[:300])
                _loaded[key] = None
        return _loaded[key]


def _load(key: str, source: Callable[[Host], str]) -> Function:
    import llvmlite.binding as binding

    host = _host()
    digest = hashlib.sha256(f"{host.build}\n{key}".encode()).hexdigest()[:32]
    symbol, path = f"gpudss_{digest}", cache_folder() / f"{digest}.bin"
    code = _cached(path)
    if code is None:
        module = binding.parse_assembly(source(host))
        module.triple, module.get_function("loop").name = host.machine.triple, symbol
        module.verify()
        code = host.machine.emit_object(module)
        _keep(path, code)
    host.engine.add_object_file(binding.ObjectFileRef.from_data(code))
    if not (start := host.engine.get_function_address(symbol)):
        raise RuntimeError(f"{path} does not hold its function")
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(start)


def prepare() -> None:
    """Load the compiler ahead of its first use, while other threads have work that needs no lock."""
    with _LOCK, contextlib.suppress(ImportError, OSError, RuntimeError):
        _host()


@functools.cache
def _host() -> Host:
    import llvmlite
    import llvmlite.binding as binding

    binding.check_jit_execution()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features()
    # Where tables outgrow the cache, separate loads take half the time of x86's gather instruction.
    tuned = features.flatten() + ",+prefer-no-gather" * bool(features.get("avx2"))
    machine, owned = (
        target.create_target_machine(cpu, tuned, opt=2, codemodel="small", reloc="pic", jit=True) for _ in range(2)
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), owned)
    writers = [
        Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("tracing", "elementary", "llvm", "native")
    ]
    about = llvmlite.__version__, binding.llvm_version_info, target.triple, cpu, features.flatten()
    build = hashlib.sha256(b"".join([repr(about).encode(), *writers])).hexdigest()
    return Host(machine, engine, 8 if features.get("avx512dq") else 4, binding.llvm_version_info[0], build)


def _cached(path: Path) -> bytes | None:
    """The code in a cache file, if it is there and whole."""
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if data[:32] == _seal(path, data[32:]):
            return data[32:]
    return None


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _keep(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # with no writable cache, each process compiles for itself
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as stage:
            (Path(stage) / path.name).write_bytes(_seal(path, code) + code)
            (Path(stage) / path.name).replace(path)
