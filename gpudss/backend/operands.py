"""What a kernel can be given besides numbers and arrays, and how a call's operands are taken apart."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpudss.backend.arrays import Array

Kernel: TypeAlias = Callable[..., Any]
# What a value varies with. Operands broadcast to (rows, sites).
SITE, ROW = 1, 2


@dataclass(frozen=True)
class Table:
    """An (entries,) or (rows, entries) array that a kernel reads at places of its own choice.

    `table[i]` is an entry, and `table.difference(i, j)` is entry j less entry i, taken in the array's own type. A place
    outside the table reads its nearest end, NaN reads the first entry, and an empty table reads 0.
    `table.count_below(value)` searches a rising (entries,) table; for NaN it is anything from none to all.
    """

    array: Array


@dataclass(frozen=True)
class Stack:
    """Operands of one shape along the first axis of one array. The kernel sees a list of them."""

    array: Array


@dataclass(frozen=True)
class Counting:
    """The numbers from 0 along the sites, with no array behind them."""

    sites: int


@dataclass(frozen=True)
class Deferred:
    kernel: Kernel
    operands: tuple[Any, ...]


def deferred(kernel: Kernel) -> Callable[..., Deferred]:
    """As `fused`, but the result is an operand: it is computed inside the kernel that takes it, and never stored."""
    return lambda *operands: Deferred(kernel, operands)


class Argument(NamedTuple):
    """All that compiled code depends on of one number or array."""

    role: str  # number, value, stack or table
    varies: int = 0
    dtype: str = "float64"
    axes: int = 0  # without a stack's first
    members: int = 0  # of a stack


class Call:
    """Operands as a flat list of `values`, and as a hashable `form` from which `rebuild` makes them again."""

    def __init__(self, operands: Sequence[Any]) -> None:
        self.values: list[Any] = []
        self.roles: list[str] = []
        self._shapes: set[tuple[int, ...]] = set()
        self._shared: dict[tuple[int, str], int] = {}
        self.form = self._form(tuple(operands), False)
        rows = {shape[0] for shape in self._shapes if len(shape) == 2} - {1} or {1}
        sites = {shape[-1] for shape in self._shapes if shape} - {1} or {1}
        if len(rows) > 1 or len(sites) > 1 or not 1 <= max(map(len, self._shapes), default=0) <= 2:
            raise ValueError(f"A kernel's operands must broadcast to (sites,) or (rows, sites): {self._shapes}.")
        (self.rows,), (self.sites,) = rows, sites

    def _form(self, operand: Any, share: bool) -> Any:
        if type(operand) is np.ndarray:  # the usual kind first
            return self._add(operand, "value", operand.shape, share)
        if isinstance(operand, (float, int, np.generic)):
            return self._add(float(operand), "number", (), False)
        if hasattr(operand, "shape"):
            return self._add(operand, "value", operand.shape, share)
        if isinstance(operand, (tuple, list)):
            return type(operand), *[self._form(part, share) for part in operand]
        if isinstance(operand, Table):
            return self._add(operand.array, "table", (*operand.array.shape[:-1], 1), True)
        if isinstance(operand, Stack):
            return self._add(operand.array, "stack", tuple(operand.array.shape[1:]), share)
        if isinstance(operand, Deferred):  # several often read one array, which is then loaded once
            return Deferred, operand.kernel, *[self._form(part, True) for part in operand.operands]
        if isinstance(operand, Counting):
            self._shapes.add((operand.sites,))
            return Counting
        if operand is not None:
            raise TypeError(f"A kernel cannot take {operand!r}.")
        return None

    def _add(self, value: Any, role: str, shape: tuple[int, ...], share: bool) -> int:
        slot = len(self.values)
        if share and (earlier := self._shared.setdefault((id(value), role), slot)) != slot:
            return earlier
        self.values.append(value)
        self.roles.append(role)
        self._shapes.add(shape)
        return slot

    def arguments(self, *, any_length: bool = False) -> tuple[Argument, ...]:
        """With `any_length`, an array counts as varying by site even if its one value serves them all."""
        sites = None if any_length else self.sites
        return tuple([
            _NUMBER if role == "number" else _argument(role, value.dtype, value.shape, sites)
            for value, role in zip(self.values, self.roles, strict=True)
        ])  # fmt: skip


_NUMBER = Argument("number")


@functools.lru_cache(4096)
def _argument(role: str, dtype: Any, whole: tuple[int, ...], sites: int | None) -> Argument:
    members, shape = (whole[0], whole[1:]) if role == "stack" else (0, whole)
    by_site = role != "table" and len(shape) > 0 and sites in (None, shape[-1])
    return Argument(role, SITE * by_site | ROW * (len(shape) == 2), str(dtype), len(shape), members)


def rebuild(form: Any, xp: Any, seen: Sequence[Any]) -> Any:
    """The operands as a kernel sees them, given how it sees each of the call's values."""
    if form is None:
        return None
    if form is Counting:
        return xp.site()
    if isinstance(form, int):
        return seen[form]
    if form[0] is Deferred:
        return form[1](xp, *(rebuild(part, xp, seen) for part in form[2:]))
    return getattr(form[0], "_make", form[0])(rebuild(part, xp, seen) for part in form[1:])
