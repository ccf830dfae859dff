"""A traced kernel as one CUDA kernel. Each thread takes a site, and loops over its rows."""

import collections
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpudss.backend.jit.tracing import TRUTHS, Program, Stage
from gpudss.backend.operands import ROW, Call

# A launch's parameters must fit in 4 KB, and CuPy passes an array of three axes in 64 bytes.
MOST_PARAMETERS = 4096 // 64 - 2

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "and": "&&", "or": "||"}
_SIGNS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_CODE = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    **{name: f"{name}((double){{0}})" for name in ("sqrt", "log", "log1p", "exp", "asin", "erfc", "floor")},
    "abs": "fabs((double){0})", "round": "rint((double){0})", "neg": "-{0}", "not": "!{0}", "where": "{0} ? {1} : {2}",
    "site": "i", "row": "row",
}  # fmt: skip
_BLOCK = 128  # threads; few enough that each may have every register
_TYPES = {"float64": "double", "float32": "float", "bool": "bool"}
_TYPES |= {
    f"{unsigned}int{bits}": f"{'unsigned' if unsigned else 'signed'} {name}"
    for unsigned in ("", "u")
    for bits, name in {8: "char", 16: "short", 32: "int", 64: "long long"}.items()
}
_KERNEL = """
extern "C" __global__ void {name}({parameters}) {{
const ptrdiff_t i = (ptrdiff_t)blockIdx.x * blockDim.x + threadIdx.x;
if (i >= sites) return;
{body}
}}"""
_PREAMBLE = """
#include <cupy/carray.cuh>
template <class A, class... I> __device__ auto& at(A& a, I... index) {
  const ptrdiff_t place[] = {(ptrdiff_t)index...};
  return a[place];
}
template <class A, class... I> __device__ auto entry(A& a, double place, I... row) {
  const double last = a.shape()[sizeof...(row)] - 1;
  return last < 0 ? 0 : at(a, row..., place > 0 ? (place < last ? place : last) : 0);
}
template <class T> __device__ double less(T a, T b) { return (double)a - (double)b; }
__device__ double less(long long a, long long b) { return (long long)((unsigned long long)a - (unsigned long long)b); }
template <class A> __device__ double count_below(A& a, double value) {
  ptrdiff_t below = 0;
  for (ptrdiff_t left = a.size(); left > 0; left /= 2)
    if (at(a, below + left / 2) < value) below += left - left / 2;
  return below;
}
"""


class Launcher:
    """A kernel for CuPy. Where there are too many operands or outputs to pass, those alike travel as one array."""

    def __init__(self, program: Program) -> None:
        import cupy

        self._program = program
        crowded = len(program.arguments) + len(program.outputs) > MOST_PARAMETERS
        self._inputs = _groups([
            argument if crowded and argument.role in ("number", "value") else slot
            for slot, argument in enumerate(program.arguments)
        ])  # fmt: skip
        self._outputs = _groups([output[1:] if crowded else k for k, output in enumerate(program.outputs)])
        self._input_of, self._output_of = _places("p", self._inputs), _places("o", self._outputs)
        parameters = ["long long rows", "long long sites"]
        for k, group in enumerate(self._inputs):
            argument = program.arguments[group[0]]
            axes = argument.axes + (argument.role == "stack") + (len(group) > 1)
            is_number = argument.role == "number" and not axes
            parameters.append(f"double p{k}" if is_number else f"const {_array(argument.dtype, axes)} p{k}")
        for k, group in enumerate(self._outputs):
            output = program.outputs[group[0]]
            parameters.append(f"{_array(output.dtype, 1 + output.by_row + (len(group) > 1))} o{k}")
        body = "\n".join(line for stage in program.stages(keeps_rows=False) for line in self._stage(stage))
        name = f"gpudss_{program.name}"  # without the prefix, a name such as `cost` could clash with one of CUDA's
        source = _PREAMBLE + _KERNEL.format(name=name, parameters=", ".join(parameters), body=body)
        self._kernel = cupy.RawKernel(source, name)

    def __call__(self, call: Call) -> list[Any]:
        import cupy

        inputs, arrays, outputs = [], [], dict[int, Any]()
        for group in self._inputs:
            values = [call.values[slot] for slot in group]
            stack = cupy.asarray if isinstance(values[0], float) else _stacked
            inputs.append(stack(values) if len(values) > 1 else values[0])
        for group in self._outputs:
            output = self._program.outputs[group[0]]
            shape = (call.rows, call.sites)[not output.by_row :]
            arrays.append(cupy.empty((len(group), *shape) if len(group) > 1 else shape, output.dtype))
            outputs |= dict(zip(group, arrays[-1] if len(group) > 1 else arrays[-1:], strict=True))
        if call.sites:
            sizes = np.int64(call.rows), np.int64(call.sites)
            self._kernel((-(-call.sites // _BLOCK),), (_BLOCK,), (*sizes, *inputs, *arrays))
        return [outputs[k] for k in range(len(outputs))]

    def _stage(self, stage: Stage) -> Iterator[str]:
        steps = self._program.steps
        yield from map(self._assign, stage.of_sites)
        yield from map(self._write, stage.site_outputs)
        for number in stage.reductions:
            yield f"double v{number} = {_constant(0.0 if steps[number].operation == 'total' else -np.inf)};"
        if stage.row_outputs or stage.reductions:
            yield "for (ptrdiff_t row = 0; row < rows; row++) {"
            yield from (f"const double v{number} = {self._output(k)};" for number, k in stage.reloaded.items())
            yield from map(self._assign, stage.of_rows)
            yield from map(self._write, stage.row_outputs)
            for number in stage.reductions:
                total, v = f"v{number}", f"v{steps[number].inputs[0]}"
                most = f"if ({v} > {total} || {v} != {v}) {total} = {v};"
                yield f"{total} += {v};" if steps[number].operation == "total" else most
            yield "}"

    def _output(self, index: Any) -> str:
        return f"at({', '.join([*self._output_of[index], *['row'] * self._program.outputs[index].by_row, 'i'])})"

    def _write(self, index: int) -> str:
        return f"{self._output(index)} = v{self._program.outputs[index].step};"

    def _assign(self, number: int) -> str:
        operation, numbers, detail, _, _ = self._program.steps[number]
        inputs = [f"v{earlier}" for earlier in numbers]
        if operation == "constant":
            code = _constant(float.fromhex(detail))
        elif operation == "load":
            code = self._load(*detail)
        elif detail is None:
            code = _CODE[operation].format(*inputs)
        else:
            table, row = self._input_of[detail][0], ", row" * bool(self._program.arguments[detail].varies & ROW)
            entries = [f"entry({table}, {place}{row})" for place in inputs]
            codes = {"entry": entries[0], "difference": f"less({entries[-1]}, {entries[0]})"}
            code = codes.get(operation, f"count_below({table}, {inputs[0]})")
        return f"const {'bool' if operation in TRUTHS else 'double'} v{number} = {code};"

    def _load(self, slot: int, member: int) -> str:
        argument = self._program.arguments[slot]
        name, *index = self._input_of[slot]
        index += [str(member)] * (argument.role == "stack")
        for along in ("row", "i")[2 - argument.axes :]:  # an axis of one element serves every row, or every site
            index.append(f"{name}.shape()[{len(index)}] > 1 ? {along} : 0")
        return f"at({name}, {', '.join(index)})" if index else name if argument.role == "number" else f"{name}[0]"


def _array(dtype: str, axes: int) -> str:
    """As CuPy passes an array: with its shape and strides. One kernel then serves views and whole arrays alike."""
    return f"CArray<{_TYPES[dtype]}, {axes}, false, false>"


def _stacked(arrays: Sequence[Any]) -> Any:
    import cupy

    return cupy.stack(cupy.broadcast_arrays(*arrays))


def _groups(keys: Sequence[Any]) -> list[list[int]]:
    groups = collections.defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return list(groups.values())


def _places(prefix: str, groups: Sequence[Sequence[int]]) -> dict[int, list[str]]:
    """Each member's parameter and, in a group of several, its index there."""
    return {
        member: [f"{prefix}{k}", *[str(index)] * (len(group) > 1)]
        for k, group in enumerate(groups)
        for index, member in enumerate(group)
    }


def _constant(value: float) -> str:
    if np.isfinite(value):
        return repr(value)
    return f"__longlong_as_double({struct.unpack('q', struct.pack('d', value))[0]}LL)"
