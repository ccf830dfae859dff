"""CuPy's CUDA source, built by g++ and run on the host."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import re
import subprocess
from pathlib import Path

from gpudss.backend.jit.native import cache_folder

_HERE = Path(__file__).parent
_CUPY = Path(importlib.util.find_spec("cupy").origin).parent / "_core" / "include"
_GXX = ["g++", "-std=c++17", "-O1", "-w", "-fpermissive", "-fPIC"]
_COVERED_BY_DEVICE_H = re.compile(r'#include [<"]cupy/(complex.cuh|carray.cuh|atomics.cuh|math_constants.h)[>"]')


def _built(name, source, *options):
    """The file that g++ makes of `source`. It is kept, and processes can share the folder."""
    if not (path := _FOLDER / name).exists():
        _FOLDER.mkdir(parents=True, exist_ok=True)
        stage = path.with_suffix(f".{os.getpid()}")
        command = [*_GXX, *(f"-I{folder}" for folder in (_FOLDER, _HERE / "include", _CUPY)), *options, "-o", stage]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"g++ cannot build {name}:\n{done.stderr[:3000]}")
        stage.replace(path)
    return path


def _digest(*parts):
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


_HEADER, _THREADS = (_HERE / "include" / "device.h").read_text(), (_HERE / "threads.cpp").read_text()
_FOLDER = cache_folder() / "mock" / _digest(_HEADER, _THREADS, (_CUPY / "cupy" / "carray.cuh").read_text())


@functools.cache
def _threads():
    _built("device.h.gch", "", "-x", "c++-header", _HERE / "include" / "device.h")
    return ctypes.CDLL(_built("threads.so", _THREADS, "-shared", "-x", "c++", "-"), ctypes.RTLD_GLOBAL)


class Kernel:
    def __init__(self, name, source):
        self.name, self._run_grid = name, _threads().run_grid
        self._together = bool(re.search("__sync|__shfl", source))
        source = re.sub(r"extern __shared__ (.*?)\[\];", r"static \1[4096];", _COVERED_BY_DEVICE_H.sub("", source))
        source += f'\nextern "C" int entry_point(void** at, long long* sizes) {{ return enter({name}, at, sizes); }}'
        options = "-shared", "-nostdlib", "-Wl,-Bsymbolic", "-include", "device.h", "-x", "c++", "-", "-lgcc"
        self._entry = ctypes.CDLL(_built(f"{name[:40]}_{_digest(source)}.so", source, *options)).entry_point

    def sizes(self, parameters):
        """The bytes of the parameters themselves, and those of each array among them."""
        sizes = (ctypes.c_longlong * 1024)()
        count = self._entry(ctypes.c_void_p(parameters), sizes)
        return sizes[0], [size for size in sizes[1 : count + 1] if size]

    def run(self, parameters, blocks, threads):
        self._run_grid(self._entry, ctypes.c_void_p(parameters), blocks, threads, self._together)
