"""A kernel, called on symbols: its steps, and the order of the loops that compute them."""

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from gpudss.backend.operands import ROW, SITE, Argument, Kernel, rebuild

MOST_STEPS = 20_000  # a longer kernel would take longer to compile than it saves
TRUTHS = frozenset({"lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not"})
OVER_ROWS = frozenset({"total", "greatest"})


class TooLongError(Exception):
    """The kernel has more than MOST_STEPS."""


class Step(NamedTuple):
    operation: str
    inputs: tuple[int, ...]
    detail: Any  # a constant in hexadecimal, or which argument is read
    varies: int
    stage: int  # how many loops over the rows must have ended before it can be computed


class Output(NamedTuple):
    step: int
    dtype: str
    by_row: bool


class Stage(NamedTuple):
    """Steps for each site, then one loop over the rows."""

    of_sites: list[int]
    site_outputs: list[int]
    reloaded: dict[int, int | None]  # steps of earlier loops over the rows, each with the output that holds it, if any
    of_rows: list[int]
    row_outputs: list[int]
    reductions: list[int]


class Program(NamedTuple):
    name: str
    arguments: tuple[Argument, ...]
    steps: dict[int, Step]
    outputs: tuple[Output, ...]

    def shift(self, number: int) -> int | None:
        """If a step is the site's own number plus a whole constant, that constant."""
        operation, inputs, *_ = self.steps[number]
        if operation in ("add", "sub") and self.steps[inputs[1]].operation == "constant":
            before, amount = self.shift(inputs[0]), float.fromhex(self.steps[inputs[1]].detail)
            if before is not None and amount.is_integer():
                return before + int(amount if operation == "add" else -amount)
        return 0 if operation == "site" else None

    def stages(self, *, keeps_rows: bool) -> list[Stage]:
        """Unless the code `keeps_rows`, a loop over the rows computes again what an earlier one did not write out."""
        steps, stages = self.steps, []
        done: dict[int, int | None] = {}
        for stage in range(max(step.stage for step in steps.values()) + 1):
            now = [k for k, output in enumerate(self.outputs) if steps[output.step].stage == stage]
            row_outputs = [k for k in now if self.outputs[k].by_row]
            reductions = [n for n, step in steps.items() if step.operation in OVER_ROWS and step.stage == stage + 1]
            roots = [self.outputs[k].step for k in row_outputs] + [steps[n].inputs[0] for n in reductions]
            needed = _ancestors(steps, roots, lambda n: bool(steps[n].varies & ROW) and n not in done)
            of_sites = [
                n
                for n, step in steps.items()
                if step.stage == stage and not step.varies & ROW and step.operation not in OVER_ROWS
            ]
            reloaded = {n: done[n] for n in needed if n in done}
            of_rows = [n for n in needed if steps[n].varies & ROW and n not in done]
            site_outputs = [k for k in now if k not in row_outputs]
            stages.append(Stage(of_sites, site_outputs, reloaded, of_rows, row_outputs, reductions))
            cells = {n for n in of_rows if steps[n].varies & SITE and steps[n].operation != "load"}
            done.update(dict.fromkeys(cells if keeps_rows else ()))
            for k in row_outputs:
                if self.outputs[k].dtype == "float64" and self.outputs[k].step in cells:
                    done[self.outputs[k].step] = k
        return stages


def _ancestors(steps: dict[int, Step], roots: Iterable[int], follow: Callable[[int], bool]) -> list[int]:
    found = set(roots)
    for number in reversed(steps):
        if number in found and follow(number):
            found.update(steps[number].inputs)
    return sorted(found)


class _Trace:
    def __init__(self) -> None:
        self.steps: dict[int, Step] = {}
        self._numbers: dict[tuple[Any, ...], int] = {}

    def record(self, operation: str, *inputs: Any, detail: Any = None, varies: int = 0) -> "_Value":
        """A new step, unless the same one was taken before."""
        numbers = tuple([self.number_of(value) for value in inputs])
        number = self._numbers.setdefault((operation, numbers, detail), len(self.steps))
        if number == len(self.steps):
            if number == MOST_STEPS:
                raise TooLongError
            stage = 0
            for earlier in numbers:
                varies, stage = varies | self.steps[earlier].varies, max(stage, self.steps[earlier].stage)
            if operation in OVER_ROWS:
                varies, stage = SITE, stage + 1
            self.steps[number] = Step(operation, numbers, detail, varies, stage)
        return _Value(self, number)

    def number_of(self, value: Any) -> int:
        return (value if isinstance(value, _Value) else self.record("constant", detail=float(value).hex())).number


class _Value:
    __slots__ = ("number", "trace")
    __array_ufunc__ = None  # a NumPy number on the left leaves the operation to this class

    def __init__(self, trace: _Trace, number: int) -> None:
        self.trace, self.number = trace, number

    def __bool__(self) -> bool:
        raise TypeError("A kernel cannot branch on its operands: use xp.where.")


def _method(operation: str, order: int = 1) -> Callable[..., _Value]:
    return lambda *values: values[0].trace.record(operation, *values[::order])


for _name in ("add", "sub", "mul", "truediv", "and", "or"):
    setattr(_Value, f"__{_name}__", _method(_name))
    setattr(_Value, f"__r{_name}__", _method(_name, -1))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert"):
    setattr(_Value, f"__{_name}__", _method("not" if _name == "invert" else _name))


class _Narrowed:
    def __init__(self, value: _Value, dtype: str) -> None:
        self.value, self.dtype = value, dtype


class _Table:
    def __init__(self, trace: _Trace, slot: int, varies: int) -> None:
        self._trace, self._where = trace, {"detail": slot, "varies": varies}

    def __getitem__(self, place: Any) -> _Value:
        return self._trace.record("entry", place, **self._where)

    def difference(self, first: Any, second: Any) -> _Value:
        return self._trace.record("difference", first, second, **self._where)

    def count_below(self, value: Any) -> _Value:
        return self._trace.record("count_below", value, **self._where)


def _operations(trace: _Trace) -> SimpleNamespace:
    def recorded(operation: str, varies: int = 0) -> Callable[..., _Value]:
        return lambda *values: trace.record(operation, *values, varies=varies)

    names = "where", "abs", "sqrt", "log", "log1p", "exp", "asin", "erfc", "round", "floor", *OVER_ROWS
    return SimpleNamespace(
        **{name: recorded(name) for name in names},
        site=recorded("site", SITE),
        row=recorded("row", ROW),
        # As NumPy's, these pass on a NaN in their first argument. Kernels keep NaN out of the second.
        minimum=lambda a, b: trace.record("where", trace.record("gt", a, b), b, a),
        maximum=lambda a, b: trace.record("where", trace.record("lt", a, b), b, a),
        isnan=lambda value: trace.record("ne", value, value),
        astype=_Narrowed,
    )


def trace(kernel: Kernel, name: str, form: Any, arguments: Sequence[Argument]) -> Program:
    """The steps that `kernel` takes on operands of this form, without those that no output needs."""
    record = _Trace()
    xp = _operations(record)

    def seen(slot: int, argument: Argument) -> Any:
        if argument.role == "table":
            return _Table(record, slot, argument.varies)
        loads = [record.record("load", detail=(slot, k), varies=argument.varies) for k in range(argument.members or 1)]
        return loads[: argument.members] if argument.role == "stack" else loads[0]

    result = kernel(xp, *rebuild(form, xp, [seen(*pair) for pair in enumerate(arguments)]))
    outputs = []
    for value in result if isinstance(result, tuple) else (result,):
        number = record.number_of(value.value if isinstance(value, _Narrowed) else value)
        step = record.steps[number]
        dtype = value.dtype if isinstance(value, _Narrowed) else "bool" if step.operation in TRUTHS else "float64"
        outputs.append(Output(number, dtype, bool(step.varies & ROW)))
    needed = _ancestors(record.steps, [output.step for output in outputs], lambda _: True)
    return Program(name, tuple(arguments), {number: record.steps[number] for number in needed}, tuple(outputs))
