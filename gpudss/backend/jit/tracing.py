"""A kernel, called on symbols, written out as the source of one loop over its operands."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

# What a value varies with. Operands broadcast to (rows, sites).
SITE, ROW = 1, 2
_TILE = 128


class _Value:
    """One step of a trace: `template` filled with the names of `inputs`."""

    def __init__(self, steps: list["_Value"], template: str, inputs: Sequence[Any] = (), varies: int = 0) -> None:
        self.steps, self.name = steps, f"v{len(steps)}"
        self.inputs = [value for value in inputs if isinstance(value, _Value)]
        self.code = template.format(*map(_text, inputs))
        self.varies = varies
        for value in self.inputs:
            self.varies |= value.varies
        steps.append(self)

    def __bool__(self) -> bool:
        raise TypeError("A kernel cannot branch on its operands: use xp.where.")


def _text(value: Any) -> str:
    return value.name if isinstance(value, _Value) else f"({float(value)!r})"


def _operation(template: str) -> Callable[..., _Value]:
    def record(*inputs: Any) -> _Value:
        return _Value(next(value.steps for value in inputs if isinstance(value, _Value)), template, inputs)

    return record


for _name, _sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "and": "&", "or": "|"}.items():
    setattr(_Value, f"__{_name}__", _operation(f"{{0}} {_sign} {{1}}"))
    setattr(_Value, f"__r{_name}__", _operation(f"{{1}} {_sign} {{0}}"))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    setattr(_Value, f"__{_name}__", _operation(f"{{0}} {_sign} {{1}}"))
setattr(_Value, "__neg__", _operation("-{0}"))  # noqa: B010

_SYMBOLIC = SimpleNamespace(
    where=_operation("where({0}, {1}, {2})"),
    # As NumPy's, these pass on a NaN in their first argument. Kernels keep NaN out of the second.
    minimum=_operation("where({0} > {1}, {1}, {0})"),
    maximum=_operation("where({0} < {1}, {1}, {0})"),
    **{name: _operation(name + "({0})") for name in ("abs", "sqrt", "log", "exp", "asin", "erfc", "round", "floor")},
)


def loop_source(kernel: Callable[..., Any], kinds: Sequence[int], summed: bool) -> tuple[str, str, int]:
    """The source and signature of a loop, and its number of outputs.

    `kinds` says what each operand varies with. The loop takes the numbers of rows and sites, the output
    (outputs, rows, sites) or, when summed over rows, (outputs, sites), then each operand: a number, or a pointer and
    a row stride. Sites go a tile at a time, and what does not depend on the row is computed once for the tile.
    """
    steps: list[_Value] = []
    loads = {0: "p{0}", SITE: "p{0}[first + i]", ROW: "p{0}[row * s{0}]", SITE | ROW: "p{0}[row * s{0} + first + i]"}
    result = kernel(_SYMBOLIC, *(_Value(steps, loads[kind].format(k), varies=kind) for k, kind in enumerate(kinds)))
    outputs = [_operation("{0}")(value) for value in (result if isinstance(result, tuple) else (result,))]
    for output in outputs:
        output.varies = SITE | ROW
    needed = _needed(outputs, steps)
    of_sites = [step for step in needed if step.varies == SITE]
    of_cells = [step for step in needed if step.varies == SITE | ROW]
    used = {value.name for step in of_cells for value in step.inputs}
    shared = [step for step in of_sites if step.name in used]

    def assign(values: Sequence[_Value], depth: int) -> list[str]:
        return [f"{' ' * depth}{value.name} = {value.code}" for value in values]

    def each_output(line: str) -> list[str]:
        return [line.format(k=k, name=output.name) for k, output in enumerate(outputs)]

    def store(depth: int, row: str) -> list[str]:
        return each_output(f"{' ' * depth}for i in range(count): out[({row}) * sites + first + i] = o{{k}}[i]")

    arguments = [f"p{k}, s{k}" if kind else f"p{k}" for k, kind in enumerate(kinds)]
    lines = [
        f"def loop(rows, sites, out, {', '.join(arguments)}):",
        *each_output(f" o{{k}} = stack({_TILE})"),
        *(f" t{step.name} = stack({_TILE})" for step in shared),
        *assign([step for step in needed if step.varies == 0], 1),
        f" for first in range(0, sites, {_TILE}):",
        f"  count = min({_TILE}, sites - first)",
        "  for i in range(count):",
        *assign(of_sites, 3),
        *(f"   t{step.name}[i] = {step.name}" for step in shared),
        *(each_output("   o{k}[i] = 0.0") if summed else ["   pass"]),
        "  for row in range(rows):",
        *assign([step for step in needed if step.varies == ROW], 3),
        "   for i in range(count):",
        *(f"    {step.name} = t{step.name}[i]{' != 0.0' * _is_truth(step)}" for step in shared),
        *assign(of_cells, 4),
        *each_output("    o{k}[i] += {name}" if summed else "    o{k}[i] = {name}"),
        *(store(2, "{k}") if summed else store(3, "{k} * rows + row")),
    ]
    return "\n".join(lines), "iiF" + "".join("Fi" if kind else "f" for kind in kinds), len(outputs)


def _needed(outputs: Sequence[_Value], steps: Sequence[_Value]) -> list[_Value]:
    names = {output.name for output in outputs}
    for step in reversed(steps):
        if step.name in names:
            names.update(value.name for value in step.inputs)
    return [step for step in steps if step.name in names]


def _is_truth(step: _Value) -> bool:
    return not step.code.startswith("where") and any(sign in step.code for sign in "<>&|")
