"""Arithmetic on named arrays, for contrasts and for the variables of a formula. Text is parsed, never run."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gpudss.errors import InputError

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_STAND_IN = re.compile(r"\b_name(\d+)_\b")


class Names:
    """Names that may hold any character, and the identifiers that stand in for them while a text is parsed."""

    def __init__(self, names: Iterable[str], kind: str, *, any_case: bool = False) -> None:
        self._names, self._kind, self._any_case = list(names), kind, any_case
        bare = sorted((name for name in self._names if re.search(r"[^\W\d]", name)), key=len, reverse=True)
        known = "|".join(map(re.escape, bare)) or "(?!)"
        # Backticks, then the longest known name, then any other word. A word before "(" is a function.
        pattern = rf"`([^`]*)`|(?<![\w.])(?!in%)({known}|[^\W\d][\w.]*)(?![\w.]|\s*\()"
        self._pattern = re.compile(pattern, re.IGNORECASE if any_case else 0)

    def hide(self, text: str) -> str:
        """The text with a stand-in for each name, and powers as Python writes them."""
        return self._pattern.sub(lambda match: f"_name{self.index(match[2] or match[1])}_", text).replace("^", "**")

    def show(self, text: str) -> str:
        """Hidden text with each stand-in's name, spaced as R prints it."""
        text = text.replace(" ** ", "^").replace(" / ", "/")
        return _STAND_IN.sub(lambda match: self._names[int(match[1])], text)

    def within(self, text: str) -> tuple[str, ...]:
        """The names whose stand-ins the text holds, in order of first appearance."""
        return tuple(dict.fromkeys(self._names[int(number)] for number in _STAND_IN.findall(text)))

    def find(self, name: str) -> str:
        """A name as it is known."""
        return self._names[self.index(name)]

    def index(self, name: str) -> int:
        """The place of a name, given with or without R's backticks."""
        for spelling in (name, name.replace("`", "")):
            if spelling in self._names:
                return self._names.index(spelling)
        alike = [k for k, known in enumerate(self._names) if known.casefold() == name.casefold()]
        if self._any_case and len(alike) == 1:
            return alike[0]
        none = f"There are no {self._kind}s." + " Give a sheet of them with --covariates." * (self._kind == "covariate")
        known = f"The {self._kind}s are {', '.join(self._names)}." if self._names else none
        raise InputError(f"There is no {self._kind} {name!r}. {known}")

    def evaluate(self, text: str, value: Callable[[str], Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
        """The value of hidden text made of names, numbers, + - * / ^, brackets and `functions`."""
        allowed = ", ".join(["numbers", f"{self._kind}s", "+ - * / ^", *(f"{name}()" for name in functions)])
        unreadable = InputError(f"Cannot read {self.show(text)!r}. It may hold only {allowed} and brackets.")

        def walk(node: ast.expr) -> Any:
            match node:
                case ast.Constant(value=int() | float() as number):
                    return np.float64(number)
                case ast.Name(id=name):
                    return value(self.show(name))
                case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](walk(operand))
                case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](walk(left), walk(right))
                case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in functions:
                    return functions[name](*map(walk, arguments))
            raise unreadable

        try:
            with np.errstate(all="ignore"):  # callers refuse what is not finite
                return walk(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, TypeError) as error:
            raise unreadable from error
