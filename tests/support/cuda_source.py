"""The CUDA source that `cupy.fuse` makes of a kernel, compiled with no GPU and run on the host.

CuPy's private names are used here and nowhere else.
"""

import contextlib
import ctypes
import subprocess
from pathlib import Path

import cupy
import numpy as np
from cupy_backends.cuda.libs import nvrtc

from gpudss.backend import fusion

_INCLUDE = Path(cupy.__file__).parent / "_core" / "include"
_HOST = """
#include <algorithm>
#include <cstring>
#include <math.h>
using std::max; using std::min;
#define __device__ inline
#define __global__
inline float __int_as_float(unsigned bits) { float value; std::memcpy(&value, &bits, 4); return value; }
inline double __longlong_as_double(long long bits) { double value; std::memcpy(&value, &bits, 8); return value; }
#include <cupy/math_constants.h>
"""
_HEADERS = "".join(f"#include <{name}>\n" for name in cupy._core.core._cupy_header_list)
# The size that `fusion` allows for each parameter of a launch.
_SIZES = """
static_assert(sizeof(CArray<double, 2, false, false>) <= 48 && sizeof(CIndexer<2, false>) <= 96, "parameters grew");
"""


def trace(kernel, operands):
    """The ElementwiseKernel that CuPy would launch for operands like these."""
    nowhere = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(8, 0, None, device_id=0), 0)
    # Arrays with no elements: where there is a GPU, the call below launches nothing.
    like = [value if isinstance(value, float) else cupy.ndarray((0,) * value.ndim, "d", nowhere) for value in operands]
    function = fusion.cuda_kernel.__wrapped__(kernel)
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):  # raised after tracing, for want of a driver
        function(*like)
    assert function.new_fusion is None, f"{kernel.__name__} is not one elementwise kernel to CuPy"
    ((traced, _),) = function._memo.values()
    return traced


def source(traced, number):
    """A loop around CuPy's code, over (operands, cells) and (outputs, cells) arrays."""
    loads = "".join(f"const double {p.name} = from[{k} * cells + i];" for k, p in enumerate(traced.in_params))
    outputs = "".join(f"double &{p.name} = to[{k} * cells + i];" for k, p in enumerate(traced.out_params))
    return f"""namespace scope{number} {{
{traced.preamble}
extern "C" __global__ void {traced.name}{number}(const double *from, double *to, long long cells) {{
for (long long i = 0; i < cells; i++) {{ {loads} {outputs}
{traced.operation}
}} }} }}
"""


def machine_code(sources, architecture):
    """A cubin from NVRTC, with CuPy's own headers and options."""
    program = nvrtc.createProgram(_HEADERS + _SIZES + "".join(sources), "kernels.cu", [], [])
    folders = [_INCLUDE, *(_INCLUDE / "cupy" / "_cccl" / name for name in ("cub", "thrust", "libcudacxx"))]
    try:
        options = [f"-arch={architecture}", "-ftz=true", "--std=c++17", "--device-as-default-execution-space", "-w"]
        nvrtc.compileProgram(program, [*options, *(f"-I{folder}" for folder in folders)])
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


class HostLibrary:
    """The same sources, as C++."""

    def __init__(self, sources, folder):
        (folder / "kernels.cpp").write_text(_HOST + "".join(sources))
        command = ["g++", "-w", "-shared", "-fPIC", f"-I{_INCLUDE}", "kernels.cpp", "-o", "kernels.so"]
        subprocess.run(command, cwd=folder, check=True)
        self._library = ctypes.CDLL(str(folder / "kernels.so"))

    def run(self, traced, number, operands):
        cells = np.array(np.broadcast_arrays(*operands), order="C")
        found = np.empty((traced.nout, *cells.shape[1:]))
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (cells, found))
        self._library[f"{traced.name}{number}"](*pointers, ctypes.c_longlong(cells[0].size))
        return found
