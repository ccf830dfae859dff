"""Numba's part: loop source to LLVM code, with elementary functions that vectorise.

A call to the C library's log, exp or asin makes a whole loop scalar, so those three are series, good to a few ulp.
"""

import math
from decimal import Decimal
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_TYPES = {"i": types.int64, "f": types.float64, "I": types.CPointer(types.int64), "F": types.CPointer(types.float64)}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inlined = numba.njit(**_HELPER_OPTIONS)

_LOG_SERIES = tuple(2 / (2 * k + 1) for k in reversed(range(11)))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(14)))
_ASIN_SERIES = tuple(math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in reversed(range(24)))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # its product with an exponent is exact
_LN2_LOW = float(Decimal(2).ln() - Decimal(_LN2_HIGH))  # with the digits that a float's log(2) lacks
_ONE, _ROOT_HALF, _TWO_52 = (int(np.float64(value).view(np.int64)) for value in (1.0, math.sqrt(0.5), 2.0**52))


def _reinterpreter(source: Any, target: Any) -> Any:
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), build

    return intrinsic(reinterpret)


_bits, _from_bits = _reinterpreter(types.float64, types.int64), _reinterpreter(types.int64, types.float64)


@intrinsic(prefer_literal=True)
def _stack(typing_context: Any, length: Any) -> Any:
    """Floats on the stack. LLVM knows that no operand overlaps them, so a loop that writes them vectorises."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float64), size=length.literal_value)

    return types.CPointer(types.float64)(length), build


def _polynomial(series: tuple[float, ...]) -> Any:
    """Horner's rule, written out, on the even and the odd terms apart so that the two chains overlap."""
    chains = ["0.0", "0.0"]
    for k, coefficient in enumerate(series):
        parity = (len(series) - 1 - k) % 2
        chains[parity] = repr(coefficient) if k < 2 else f"({chains[parity]}) * square + {coefficient!r}"
    scope: dict[str, Any] = {}
    exec(f"def polynomial(x):\n square = x * x\n return {chains[0]} + x * ({chains[1]})", scope)
    return _inlined(scope["polynomial"])


_log_series, _exp_series, _asin_series = map(_polynomial, (_LOG_SERIES, _EXP_SERIES, _ASIN_SERIES))


@_inlined
def _log(x: float) -> float:
    shifted = _bits(x) + (_ONE - _ROOT_HALF)
    exponent = _from_bits((shifted >> 52) & 0x7FF | _TWO_52) - (2.0**52 + 1023.0)
    mantissa = _from_bits((shifted & (2**52 - 1)) + _ROOT_HALF)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    value = exponent * math.log(2) + s * _log_series(s * s)
    return (value if x < math.inf else x) if x > 0.0 else (-math.inf if x == 0.0 else math.nan)


@_inlined
def _exp(x: float) -> float:
    rounded = x * (1 / math.log(2)) + 1.5 * 2.0**52
    exponent = rounded - 1.5 * 2.0**52
    value = _exp_series(x - exponent * _LN2_HIGH - exponent * _LN2_LOW) * _from_bits((_bits(rounded) + 1023) << 52)
    return 0.0 if x < -708.0 else (math.inf if x > 709.0 else value)


@_inlined
def _asin(x: float) -> float:
    near = abs(x) <= 0.5
    square = x * x if near else 0.5 * (1.0 - abs(x))
    angle = math.sqrt(square) * _asin_series(square)
    return math.copysign(angle if near else 0.5 * math.pi - 2.0 * angle, x)


@_inlined
def _where(condition: bool, a: float, b: float) -> float:
    return a if condition else b


_FUNCTIONS = {
    "stack": _stack, "where": _where, "log": _log, "exp": _exp, "asin": _asin,
    "sqrt": math.sqrt, "erfc": math.erfc, "round": np.rint, "floor": np.floor, "nan": math.nan, "inf": math.inf,
}  # fmt: skip


def compile_to_llvm(source: str, signature: str, symbol: str) -> llvm.ModuleRef:
    """An optimised module in which the function `loop` of `source` is the C function `symbol`."""
    scope: dict[str, Any] = dict(_FUNCTIONS)
    exec(source, scope)
    loop = numba.cfunc(types.void(*(_TYPES[letter] for letter in signature)), forceinline=True, **_OPTIONS)(
        scope["loop"]
    )
    module = llvm.parse_assembly(loop.inspect_llvm())
    module.get_function(loop.native_name).name = symbol
    for function in module.functions:
        if not function.is_declaration and function.name != symbol:
            function.linkage = llvm.Linkage.internal
    machine = llvm.Target.from_triple(module.triple).create_target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module
