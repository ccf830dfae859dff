"""A traced kernel as LLVM code for the CPU.

The code is written in vectors, so it needs no optimiser, and it calls nothing outside itself. Sites go a tile at a
time, and each of the kernel's loops covers the tile; what passes between loops lies in a scratch array. The last vector
ends at the last site and so may overlap the one before, which takes at least one vector of sites.
"""

import contextlib
import functools
import itertools
import math
import struct
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpudss.backend.jit import elementary
from gpudss.backend.jit.tracing import OVER_ROWS, TRUTHS, Program, Stage
from gpudss.backend.operands import ROW, SITE

TILE = 128
# The function's one parameter points to 8-byte words: these three, an address for each output, and then each argument.
# An array takes four words: its address, the bytes between members, the bytes between rows, and its length.
_ROWS, _SITES, _SCRATCH, _OUTPUTS = range(4)

# {F}, {B}, {L} and {I} are vectors of floats, truths, 64-bit and 32-bit integers. {p} is the previous line's result.
_ONE, _ROOT_HALF, _TWO_52 = (struct.unpack("q", struct.pack("d", x))[0] for x in (1.0, math.sqrt(0.5), 2.0**52))
_SHIFTED = "bitcast {F} {0} to {L}", f"add {{L}} {{p}}, splat (i64 {_ONE - _ROOT_HALF})"
_INSTRUCTIONS: dict[str, tuple[str, ...]] = {
    **{name: (f"f{name[-3:]} contract {{F}} {{0}}, {{1}}",) for name in ("add", "sub", "mul", "truediv")},
    **{name: (f"fcmp o{name} {{F}} {{0}}, {{1}}",) for name in ("lt", "le", "gt", "ge", "eq")},
    "ne": ("fcmp une {F} {0}, {1}",),
    "and": ("and {B} {0}, {1}",),
    "or": ("or {B} {0}, {1}",),
    "not": ("xor {B} {0}, splat (i1 true)",),
    "neg": ("fneg {F} {0}",),
    "where": ("select {B} {0}, {F} {1}, {F} {2}",),
    "abs": ("call {F} @llvm.fabs({F} {0})",),
    "sqrt": ("call {F} @llvm.sqrt({F} {0})",),
    "copysign": ("call {F} @llvm.copysign({F} {0}, {F} {1})",),
    "exponent": (
        *_SHIFTED, "lshr {L} {p}, splat (i64 52)", f"or {{L}} {{p}}, splat (i64 {_TWO_52})", "bitcast {L} {p} to {F}",
        f"fsub {{F}} {{p}}, splat (double {2**52 + 1023}.0)",
    ),
    "mantissa": (
        *_SHIFTED, f"and {{L}} {{p}}, splat (i64 {2**52 - 1})", f"add {{L}} {{p}}, splat (i64 {_ROOT_HALF})",
        "bitcast {L} {p} to {F}",
    ),
    "two_to": (
        f"fadd {{F}} {{0}}, splat (double {2**52 + 1023}.0)", "bitcast {F} {p} to {L}", "shl {L} {p}, splat (i64 52)",
        "bitcast {L} {p} to {F}",
    ),
}  # fmt: skip

# A search for each lane of {0} in the {2} entries at {1}. The lanes step together, so their waits for memory overlap.
_SEARCH = """br label %{n}.start
{n}.start: br label %{n}.test
{n}.test:
%{n}.left = phi i64 [{2}, %{n}.start], [%{n}.half, %{n}.step]
%{n}.at = phi {L} [zeroinitializer, %{n}.start], [%{n}.next, %{n}.step]
%{n}.more = icmp sgt i64 %{n}.left, 0
br i1 %{n}.more, label %{n}.step, label %{n}.end
{n}.step:
%{n}.half = lshr i64 %{n}.left, 1
%{n}.middle = getelementptr {element}, ptr {1}, i64 %{n}.half
%{n}.places = getelementptr {element}, ptr %{n}.middle, {L} %{n}.at
%{n}.stored = call {E} @llvm.masked.gather({P} %{n}.places, {alignment}{B} splat (i1 true), {E} poison)
%{n}.entry = {widening} {E} %{n}.stored to {F}
%{n}.below = fcmp olt {F} %{n}.entry, {0}
%{n}.rest = sub i64 %{n}.left, %{n}.half
%{n}.lane = insertelement {L} poison, i64 %{n}.rest, i32 0
%{n}.lanes = shufflevector {L} %{n}.lane, {L} poison, {I} zeroinitializer
%{n}.jump = select {B} %{n}.below, {L} %{n}.lanes, {L} zeroinitializer
%{n}.next = add {L} %{n}.at, %{n}.jump
br label %{n}.test
{n}.end:
%{n}.narrow = trunc {L} %{n}.at to {I}
%{n} = sitofp {I} %{n}.narrow to {F}"""


# The entries from {2} on, of the {1} at {0}, as one load. Near the table's ends they are gathered, between these parts.
_IF_INSIDE = """%{n}.room = sub i64 {1}, {lanes}
%{n}.after = icmp sge i64 {2}, 0
%{n}.before = icmp sle i64 {2}, %{n}.room
%{n}.inside = and i1 %{n}.after, %{n}.before
br i1 %{n}.inside, label %{n}.load, label %{n}.gather
{n}.load:
%{n}.at = getelementptr {element}, ptr {0}, i64 {2}
%{n}.loaded = load {E}, ptr %{n}.at, align 1
br label %{n}.end
{n}.gather:"""
_END_IF = """br label %{n}.end
{n}.end:
%{n} = phi {E} [%{n}.loaded, %{n}.load], [{0}, %{n}.gather]"""


class _Vector:
    """A value in the code. Arithmetic on it writes instructions."""

    def __init__(self, writer: "_Writer", name: str, truth: bool = False) -> None:
        self.writer, self.name, self.truth = writer, name, truth


def _method(operation: str, order: int = 1) -> Any:
    return lambda *values: values[0].writer.apply(operation, *values[::order])


for _name in ("add", "sub", "mul", "truediv", "and", "lt", "le", "gt", "eq"):
    setattr(_Vector, f"__{_name}__", _method(_name))
    setattr(_Vector, f"__r{_name}__", _method(_name, -1))


def element(dtype: str) -> str:
    """LLVM's name for a NumPy type."""
    return {"float64": "double", "float32": "float"}.get(dtype) or f"i{8 * np.dtype(dtype).itemsize}"


def widening(dtype: str) -> str:
    """The instruction that makes a float64 of this type."""
    return {"float64": "bitcast", "float32": "fpext"}.get(dtype) or ("sitofp" if dtype[0] == "i" else "uitofp")


class _Writer:
    """Instructions, on vectors of `lanes` sites."""

    def __init__(self, lanes: int, version: int) -> None:
        self.lanes, self.lines, self._names = lanes, list[str](), itertools.count()
        kinds = {"F": "double", "B": "i1", "L": "i64", "I": "i32", "P": "ptr"}
        self.types = {letter: f"<{lanes} x {kind}>" for letter, kind in kinds.items()}
        self.types["alignment"] = "i32 1, " if version < 22 else ""  # a gather's parameter until LLVM 22
        self._xp = SimpleNamespace(**{name: functools.partial(self.apply, name) for name in _INSTRUCTIONS})

    def emit(self, *templates: str, inputs: Iterable[str] = ()) -> str:
        """Each template as an instruction; the last one's result."""
        name, inputs = "", tuple(inputs)
        for template in templates:
            text, name = template.format(*inputs, p=name, **self.types), f"%v{next(self._names)}"
            self.lines.append(f"{name} = {text}")
        return name

    def apply(self, operation: str, *values: Any) -> _Vector:
        if operation not in _INSTRUCTIONS:
            return getattr(elementary, operation)(self._xp, *values)
        logical = len(values) if operation in ("and", "or", "not") else int(operation == "where")
        inputs = [self.text(value, k < logical) for k, value in enumerate(values)]
        return _Vector(self, self.emit(*_INSTRUCTIONS[operation], inputs=inputs), operation in TRUTHS)

    def text(self, value: Any, truth: bool = False) -> str:
        """A vector or a number, as a truth or as a float."""
        if not isinstance(value, _Vector):
            value = _Vector(self, f"splat (double 0x{struct.pack('>d', value).hex()})")
        if value.truth == truth:
            return value.name
        change = "fcmp une {F} {0}, zeroinitializer" if truth else "uitofp {B} {0} to {F}"
        return self.emit(change, inputs=[value.name])

    def spread(self, scalar: str) -> _Vector:
        shuffle = "shufflevector {F} {p}, {F} poison, {I} zeroinitializer"
        return _Vector(self, self.emit(f"insertelement {{F}} poison, double {scalar}, i32 0", shuffle))

    def load(self, dtype: str, pointer: str, index: str | None) -> _Vector:
        """A vector from `index` on or, with no index, one element in every lane."""
        kind = element(dtype)
        if index is None:
            return self.spread(
                self.emit(f"load {kind}, ptr {pointer}, align 1", f"{widening(dtype)} {kind} {{p}} to double")
            )
        address = self.emit(f"getelementptr {kind}, ptr {pointer}, i64 {index}")
        return self.widen(dtype, self.emit(f"load <{self.lanes} x {kind}>, ptr {address}, align 1"))

    def widen(self, dtype: str, name: str) -> _Vector:
        kind = f"<{self.lanes} x {element(dtype)}>"
        return _Vector(self, self.emit(f"{widening(dtype)} {kind} {name} to {{F}}") if dtype != "float64" else name)

    def store(self, dtype: str, value: Any, pointer: str, index: str) -> None:
        kind, name = f"<{self.lanes} x {element(dtype)}>", self.text(value, dtype == "bool")
        if dtype != "float64":
            how = {"b": "zext {B}", "f": "fptrunc {F}", "i": "fptosi {F}", "u": "fptoui {F}"}[dtype[0]]
            name = self.emit(f"{how} {name} to {kind}")
        address = self.emit(f"getelementptr {element(dtype)}, ptr {pointer}, i64 {index}")
        self.lines.append(f"store {kind} {name}, ptr {address}, align 1")

    def gather(self, dtype: str, pointer: str, length: str, place: _Vector) -> str:
        """Entries in their own type, at places that are first brought within the table."""
        last = self.spread(self.emit(f"sub i64 {length}, 1", "sitofp i64 {p} to double"))
        place = self.apply("where", self.apply("gt", place, 0.0), place, 0.0)
        place = self.apply("where", self.apply("lt", place, last), place, last)
        kind = f"<{self.lanes} x {element(dtype)}>"
        return self.emit(
            f"fptosi {{F}} {place.name} to {{I}}",
            f"getelementptr {element(dtype)}, ptr {pointer}, {{I}} {{p}}",
            f"call {kind} @llvm.masked.gather({{P}} {{p}}, {{alignment}}{{B}} splat (i1 true), {kind} poison)",
        )

    def search(self, dtype: str, value: _Vector, pointer: str, length: str) -> _Vector:
        name, kind = f"s{next(self._names)}", element(dtype)
        kinds = self.types | {"element": kind, "E": f"<{self.lanes} x {kind}>", "widening": widening(dtype)}
        self.lines.append(_SEARCH.format(self.text(value), pointer, length, n=name, **kinds))
        return _Vector(self, f"%{name}")

    @contextlib.contextmanager
    def loop(self, stop: str, step: int) -> Iterator[str]:
        """From 0 up to `stop`, and at least once."""
        n = f"l{next(self._names)}"
        self.lines += [f"br label %{n}.start", f"{n}.start: br label %{n}.body", f"{n}.body:"]
        self.lines.append(f"%{n} = phi i64 [0, %{n}.start], [%{n}.next, %{n}.step]")
        yield f"%{n}"
        self.lines += [f"br label %{n}.step", f"{n}.step:", f"%{n}.next = add nsw i64 %{n}, {step}"]
        self.lines.append(f"%{n}.more = icmp slt i64 %{n}.next, {stop}")
        self.lines += [f"br i1 %{n}.more, label %{n}.body, label %{n}.end", f"{n}.end:"]


class _Function(_Writer):
    """One kernel's loops."""

    def __init__(self, program: Program, lanes: int, version: int) -> None:
        super().__init__(lanes, version)
        self.program, self.steps = program, program.steps
        sizes = [1 if argument.role == "number" else 4 for argument in program.arguments]
        self._words = list(itertools.accumulate(sizes, initial=_OUTPUTS + len(program.outputs)))
        self._places = Scratch(program)
        self._uniform: dict[int, _Vector] = {}
        self._known: dict[int, _Vector] = {}
        self._row = self._site = self._offset = ""
        self._rows, self._sites, self._scratch = self._word(_ROWS), self._word(_SITES), self._word(_SCRATCH, "ptr")
        for number, step in self.steps.items():
            if not step.varies:
                self._uniform[number] = self._compute(number)
        with self.loop(self._sites, TILE) as self._first:
            self._count = self.emit(
                f"sub i64 {self._sites}, {self._first}", f"call i64 @llvm.smin(i64 {{p}}, i64 {TILE})"
            )
            for stage in self._places.stages:
                self._site_loop(stage)
                if stage.row_outputs or stage.reductions:
                    self._row_loop(stage)

    @contextlib.contextmanager
    def _tile(self) -> Iterator[None]:
        with self.loop(self._count, self.lanes) as self._offset:
            site = self.emit(f"add i64 {self._first}, {self._offset}")
            self._site = self.emit(
                f"sub i64 {self._sites}, {self.lanes}", f"call i64 @llvm.smin(i64 {{p}}, i64 {site})"
            )
            yield
        self._known = {}

    def _site_loop(self, stage: Stage) -> None:
        with self._tile():
            for number in stage.of_sites:
                if self.steps[number].varies:
                    self._known[number] = self._compute(number)
                    if number in self._places.of_sites:
                        self._keep(number, self._known[number])
            self._write(stage.site_outputs)
            for number in stage.reductions:
                self._keep(number, 0.0 if self.steps[number].operation == "total" else -math.inf)

    def _row_loop(self, stage: Stage) -> None:
        with self.loop(self._rows, 1) as self._row:
            for number in stage.of_rows:
                if not self.steps[number].varies & SITE:
                    self._known[number] = self._compute(number)
            with self._tile():
                for number, output in stage.reloaded.items():
                    self._known[number] = self.load(
                        "float64", *(self._slot(number) if output is None else self._output(output))
                    )
                for number in stage.of_rows:
                    if self.steps[number].varies & SITE:
                        self._known[number] = self._compute(number)
                        if number in self._places.of_cells:
                            self._keep(number, self._known[number])
                self._write(stage.row_outputs)
                for number in stage.reductions:
                    so_far, value = self._value(number), self._value(self.steps[number].inputs[0])
                    if self.steps[number].operation == "total":
                        self._keep(number, self.apply("add", so_far, value))
                    else:
                        wins = self.apply("or", self.apply("gt", value, so_far), self.apply("ne", value, value))
                        self._keep(number, self.apply("where", wins, value, so_far))

    def _word(self, index: int, kind: str = "i64") -> str:
        return self.emit(f"getelementptr i64, ptr %words, i64 {index}", f"load {kind}, ptr {{p}}, !invariant.load !0")

    def _slot(self, number: int) -> tuple[str, str]:
        sites, cells = self._places.of_sites, self._places.of_cells
        start = str(TILE * (sites[number] if number in sites else len(sites) + cells[number]))
        if number in cells:
            start = self.emit(f"mul i64 {self._row}, {TILE * len(cells)}", f"add i64 {{p}}, {start}")
        return self.emit(f"getelementptr double, ptr {self._scratch}, i64 {start}"), self._offset

    def _keep(self, number: int, value: Any) -> None:
        self.store("float64", value, *self._slot(number))

    def _value(self, number: int) -> _Vector:
        if number not in self._known:
            self._known[number] = self._uniform.get(number) or self.load("float64", *self._slot(number))
        return self._known[number]

    def _output(self, index: int) -> tuple[str, str]:
        site = self._site
        if self.program.outputs[index].by_row:
            site = self.emit(f"mul i64 {self._row}, {self._sites}", f"add i64 {{p}}, {site}")
        return self._word(_OUTPUTS + index, "ptr"), site

    def _write(self, outputs: Iterable[int]) -> None:
        for index in outputs:
            output = self.program.outputs[index]
            self.store(output.dtype, self._value(output.step), *self._output(index))

    def _start(self, slot: int, member: int = 0) -> str:
        """Where an array's present row begins."""
        word = self._words[slot]
        pointer, by_row = self._word(word, "ptr"), self.program.arguments[slot].varies & ROW
        for stride, times in [(word + 1, str(member))] * bool(member) + [(word + 2, self._row)] * bool(by_row):
            pointer = self.emit(f"mul i64 {self._word(stride)}, {times}", f"getelementptr i8, ptr {pointer}, i64 {{p}}")
        return pointer

    def _compute(self, number: int) -> _Vector:
        operation, numbers, detail, varies, _ = self.steps[number]
        inputs = [self._value(earlier) for earlier in numbers]
        if operation == "constant":
            return _Vector(self, self.text(float.fromhex(detail)))
        if operation in ("site", "row"):
            start = self.spread(self.emit(f"sitofp i64 {self._site if operation == 'site' else self._row} to double"))
            lanes = _Vector(self, f"<{', '.join(f'double {k}.0' for k in range(self.lanes))}>")
            return self.apply("add", start, lanes) if operation == "site" else start
        if operation == "load":
            argument = self.program.arguments[detail[0]]
            if argument.role == "number":
                return self.spread(self._word(self._words[detail[0]], "double"))
            return self.load(argument.dtype, self._start(*detail), self._site if varies & SITE else None)
        return self.apply(operation, *inputs) if detail is None else self._look_up(operation, detail, numbers)

    def _look_up(self, operation: str, slot: int, places: tuple[int, ...]) -> _Vector:
        dtype, start, length = self.program.arguments[slot].dtype, self._start(slot), self._word(self._words[slot] + 3)
        if operation == "count_below":
            return self.search(dtype, self._value(places[0]), start, length)
        entries = [self._entries(dtype, start, length, place) for place in places]
        if operation == "entry":
            return self.widen(dtype, entries[0])
        if dtype == "int64":
            return self.widen(dtype, self.emit("sub {L} {1}, {0}", inputs=entries))
        return self.apply("sub", self.widen(dtype, entries[1]), self.widen(dtype, entries[0]))

    def _entries(self, dtype: str, start: str, length: str, place: int) -> str:
        if (shift := self.program.shift(place)) is None:
            return self.gather(dtype, start, length, self._value(place))
        name, kind, places = f"n{next(self._names)}", element(dtype), self._value(place)
        words = {"n": name, "element": kind, "E": f"<{self.lanes} x {kind}>", "lanes": self.lanes}
        self.lines.append(_IF_INSIDE.format(start, length, self.emit(f"add i64 {self._site}, {shift}"), **words))
        self.lines.append(_END_IF.format(self.gather(dtype, start, length, places), **words))
        return f"%{name}"


class Scratch:
    """Room for what a later loop reads: a tile for each value of a site, then for each row and value of a cell."""

    def __init__(self, program: Program) -> None:
        steps, self.stages = program.steps, program.stages(keeps_rows=True)
        kept = {number for number, step in steps.items() if step.operation in OVER_ROWS}
        for step in steps.values():
            of_sites = (number for number in step.inputs if steps[number].varies == SITE)
            kept.update(number for number in of_sites if step.varies & ROW or step.stage > steps[number].stage)
        cells = {number for stage in self.stages for number, output in stage.reloaded.items() if output is None}
        self.of_sites, self.of_cells = ({n: place for place, n in enumerate(sorted(each))} for each in (kept, cells))

    def floats(self, rows: int) -> int:
        return TILE * (len(self.of_sites) + rows * len(self.of_cells))


def source(program: Program, lanes: int, version: int) -> str:
    """A module whose function `loop` runs the kernel, for this major version of LLVM."""
    body = "\n".join(_Function(program, lanes, version).lines)
    return f"define void @loop(ptr noalias readonly %words) nounwind {{\n{body}\nret void\n}}\n!0 = !{{}}"
