"""A mock of CUDA's runtime and driver, and of the library calls that gpudss reaches. It counts what it is asked to do.

CuPy's private names are used here and nowhere else.
"""

import collections
import contextlib
import ctypes
import importlib
import os
import re
import sys
import threading
import time
import traceback

import numpy as np

from tests.support.cuda_mock.compiler import Kernel

_MOST_PARAMETER_BYTES = 4096  # before CUDA 12.1
_ATTRIBUTES = {1: 1024, 10: 32, 16: 132, 75: 9, 76: 0}  # an H100's block size, warp size, processors and version
_C_TYPES = {"PyObject *": ctypes.py_object, "intptr_t": ctypes.c_ssize_t, "size_t": ctypes.c_size_t}


class Machine:
    """The cards. `counts` and `by_kernel` hold what they have done since `reset`."""

    def __init__(self, cards, memory):
        self.cards, self.memory, self.sources, self.started = cards, memory, {}, set()
        self._blocks, self._modules, self._kernels = {}, [None], [None]  # a handle is a place in a list, and never 0
        self.options = {}  # for each source, what CuPy would tell its compiler
        self._thread, self._lock = threading.local(), threading.RLock()
        self.reset()

    def reset(self):
        self.counts, self.by_kernel = collections.Counter(), collections.defaultdict(collections.Counter)
        self.launches_on = collections.Counter()
        self.seconds = collections.Counter()  # of each thread's processor time, spent on the cards' work

    @contextlib.contextmanager
    def working(self):
        began = time.thread_time()
        with self._lock:
            yield
            self.seconds[threading.get_ident()] += time.thread_time() - began

    def card(self):
        return getattr(self._thread, "card", 0)

    def choose(self, card):
        self._thread.card = card
        self.started.add(card)  # as cudaSetDevice does from CUDA 12

    def allocate(self, size, card=None):
        with self.working():
            block = np.empty(size + 512, np.uint8)
            block[: 1 << 22] = 0xFF  # as floats, NaN: reading what was never written shows
            address = (block.ctypes.data + 511) & -512
            self._blocks[address] = block, card
        return address

    def allocate_on_card(self, size):
        self.started.add(self.card())
        return self.allocate(size, self.card())

    def allocate_pinned(self, size, flags):
        self.counts["pinned allocations"] += 1
        return self.allocate(size)

    def free(self, address):
        self._blocks.pop(address)

    def free_and_total(self):
        self.started.add(self.card())
        held = sum(block.size for block, card in list(self._blocks.values()) if card == self.card())
        return self.memory - held, self.memory

    def copy(self, target, source, size, kind, *_):
        with self.working():
            ctypes.memmove(target, source, size)
            if (way := {1: "up", 2: "down"}.get(kind)) is None:
                return self.launched("copy", 2 * size)
            host = source if way == "up" else target
            blocks = list(self._blocks.items())
            pinned = any(card is None and 0 <= host - start < block.size for start, (block, card) in blocks)
            self.counts.update({f"copies {way}": 1, f"bytes {way}": size, "pageable bytes": size * (not pinned)})

    def fill(self, target, value, size, *_):
        with self.working():
            ctypes.memset(target, value, size)
            self.launched("fill", size)

    def wait(self, *_):
        self.counts["waits"] += 1

    def launched(self, name, size):
        self.launches_on[self.card()] += 1
        for tally in (self.counts, self.by_kernel[name]):
            tally.update(launches=1, traffic=size)

    def load_module(self, source):
        with self._lock:
            self._modules.append(source.decode())
            return len(self._modules) - 1

    def find_kernel(self, module, name):
        with self.working():
            self._kernels.append(Kernel(name, self._modules[module]))
            self.sources[self._modules[module]] = name
            return len(self._kernels) - 1

    def launch(self, handle, blocks, grid_y, grid_z, threads, block_y, block_z, shared, stream, parameters, extra):
        with self.working():
            kernel = self._kernels[handle]
            own, arrays = kernel.sizes(parameters)
            assert blocks and 0 < threads <= 1024 and grid_y * grid_z * block_y * block_z == 1, kernel.name
            assert own <= _MOST_PARAMETER_BYTES, f"{kernel.name} has {own} bytes of parameters"
            if kernel.name == "cupy_take":  # it reads no more than it writes
                arrays[0] = min(arrays[0], arrays[-1])
            self.launched(kernel.name, sum(arrays))
            kernel.run(parameters, blocks, threads)

    def sort(self, dtype, address, keys, shape, *_):
        with self.working():
            values = _view(address, dtype, shape[0])
            values.sort()
            self.launched("thrust.sort", 16 * values.nbytes)  # eight passes of a radix sort

    def scan(self, array, operation):
        with self.working():
            values = _view(array.data.ptr, array.dtype, array.size)
            np.cumsum(values, out=values)
            self.launched("cub.scan", 2 * values.nbytes)
        return array

    def multiply(self, handle, flip_a, flip_b, m, n, k, one, a, _a, lead_a, b, _b, lead_b, zero, c, _c, lead_c, *_):
        with self.working():
            _matrix(c, m, n, lead_c)[...] = _matrix(a, m, k, lead_a, flip_a) @ _matrix(b, k, n, lead_b, flip_b)
            self.launched("cublas.gemm", 8 * (m * k + k * n + m * n))


def _view(address, dtype, length):
    return np.frombuffer((ctypes.c_char * (length * np.dtype(dtype).itemsize)).from_address(address), dtype)


def _matrix(address, rows, columns, leading, flipped=False):
    if flipped:
        return _matrix(address, columns, rows, leading).T
    assert leading >= max(rows, 1), "cuBLAS would refuse this leading dimension"
    return np.lib.stride_tricks.as_strided(_view(address, "d", 1), (rows, columns), (8, 8 * leading))


machine = None
_ERRORS = os.dup(2)  # out of the reach of pytest's capture


def _replace(module, **functions):
    """For Python's callers and for CuPy's compiled ones, which take their pointers from capsules on import."""
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    for name, function in functions.items():
        setattr(module, name, function)
        if name not in module.__pyx_capi__:
            continue
        capsule = ctypes.py_object(module.__pyx_capi__[name])
        result, parameters = re.match(r"(.*?) ?\((.*)\)", api.PyCapsule_GetName(capsule).decode()).groups()
        kinds = [result, *parameters.split(", ")] if parameters != "void" else [result]
        callback = ctypes.PYFUNCTYPE(*(_C_TYPES.get(kind, ctypes.c_int) for kind in kinds))(_called(function))
        api.Py_IncRef(ctypes.py_object(callback))  # CuPy still calls it while Python shuts down
        api.PyCapsule_SetPointer(capsule, callback)


def _called(function):
    def callback(*arguments):
        try:
            return function(*arguments[:-1])  # the last is Cython's own
        except Exception:  # it cannot pass through C, and going on would give wrong numbers
            os.write(_ERRORS, traceback.format_exc().encode())
            os._exit(70)

    return callback


def _nothing(*_):
    return None


def install(cards=1, memory=80 * 10**9):
    global machine
    assert "cupy" not in sys.modules, "Install the mock before CuPy is imported."
    machine = Machine(cards, memory)
    os.environ["CUPY_ACCELERATORS"] = ""
    from cupy_backends.cuda import libs
    from cupy_backends.cuda.api import driver, runtime

    _replace(
        runtime, getDevice=machine.card, setDevice=machine.choose, getDeviceCount=lambda: machine.cards,
        malloc=machine.allocate_on_card, free=machine.free, hostAlloc=machine.allocate_pinned, freeHost=machine.free,
        memGetInfo=machine.free_and_total, memcpy=machine.copy, memcpyAsync=machine.copy, memset=machine.fill,
        memsetAsync=machine.fill, streamSynchronize=machine.wait, deviceSynchronize=machine.wait,
        memcpyPeer=lambda target, _, source, __, size: machine.copy(target, source, size, 3),
        eventCreate=lambda: 1, eventCreateWithFlags=lambda _: 1, eventQuery=lambda _: 0, eventRecord=_nothing,
        eventDestroy=_nothing, eventSynchronize=_nothing, _ensure_context=_nothing, streamIsCapturing=lambda _: 0,
        deviceGetAttribute=lambda name, _: _ATTRIBUTES.get(name, 0), deviceCanAccessPeer=lambda *_: 0,
        getDeviceProperties=lambda _: {"name": b"mock", "warpSize": 32}, pointerGetMemoryType=lambda _: 0,
        runtimeGetVersion=lambda: 13000, driverGetVersion=lambda: 13000,
    )  # fmt: skip
    _replace(
        driver, moduleLoadData=machine.load_module, moduleGetFunction=machine.find_kernel, moduleUnload=_nothing,
        launchKernel=machine.launch, ctxGetCurrent=lambda: int(machine.card() in machine.started),
    )  # fmt: skip
    import cupy
    from cupy.cuda import compiler, cub, function, thrust

    def unbuilt(source, options=(), *_, **__):
        machine.options[source] = (*cupy._core.core.add_cupy_include_dirs(options), "-ftz=true")
        module = function.Module()
        module.load(source.encode())
        return module

    compiler._compile_module_with_cache = unbuilt
    thrust.sort, cub.cub_scan, cub.cub_reduction = machine.sort, machine.scan, lambda *_, **__: None
    cupy._core._accelerator.set_routine_accelerators(["cub"])
    cublas = libs.cublas = importlib.import_module("cupy_backends.cuda.libs.cublas")
    cublas.gemmEx, cublas.create, cublas.destroy, cublas.setStream = machine.multiply, lambda: 1, _nothing, _nothing
    return machine
