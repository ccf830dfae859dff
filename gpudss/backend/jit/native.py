"""Machine code for the CPU: compiled once by Numba, then loaded from a cache without it.

Importing and starting Numba takes longer than testing a million sites. So a loop is compiled as a C function over
raw pointers, its object code is kept, and later runs load that with llvmlite alone. ctypes calls it without the GIL.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

# Under this many cells, plain NumPy finishes before a first compilation would.
COMPILE_FROM_CELLS = 500_000

# A signature has a letter for each argument: i int64, f float64, I pointer to int64, F pointer to float64.
_C_TYPES: dict[str, Any] = {"i": ctypes.c_int64, "f": ctypes.c_double, "I": ctypes.c_void_p, "F": ctypes.c_void_p}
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


def load(source: str, signature: str) -> Callable[..., None]:
    """The function `loop` that `source` defines, as machine code."""
    with _LOCK:
        return _load(source, signature)


@functools.cache
def _load(source: str, signature: str) -> Callable[..., None]:
    import llvmlite.binding as llvm

    machine, engine, build = _host()
    digest = hashlib.sha256(f"{build}\n{signature}\n{source}".encode()).hexdigest()[:32]
    symbol, path = f"gpudss_{digest}", cache_folder() / f"{digest}.bin"
    code = _cached(path)
    if code is None:
        from gpudss.backend.jit.compiler import compile_to_llvm

        code = machine.emit_object(compile_to_llvm(source, signature, symbol))
        _keep(path, code)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *(_C_TYPES[letter] for letter in signature))
    return prototype(engine.get_function_address(symbol))


@functools.cache
def _host() -> tuple[Any, Any, str]:
    """LLVM's description of this CPU, the engine that holds loaded code, and all that cached code depends on."""
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    machine, owned = (target.create_target_machine(cpu, features, opt=3, jit=True) for _ in range(2))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), owned)
    compiler = Path(__file__).with_name("compiler.py").read_text(encoding="utf-8")
    return machine, engine, f"{llvmlite.__version__} {target.triple} {cpu} {features} {compiler}"


def _cached(path: Path) -> bytes | None:
    """The code in a cache file, if it is there and whole."""
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if data[:32] == hashlib.sha256(data[32:]).digest():
            return data[32:]
    return None


def _keep(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # with no writable cache, each process compiles for itself
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as stage:
            (Path(stage) / path.name).write_bytes(hashlib.sha256(code).digest() + code)
            (Path(stage) / path.name).replace(path)
