"""The two CPU loops in which each step needs the one before, which NumPy takes several times as long for."""

import functools
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.jit import llvm, native

# The parameters are `from`, `to`, the lengths of an outer and an inner loop, and two more.
_LOOPS = """define void @loop(ptr %words) nounwind {{
start:
  %all = load {{ptr, ptr, i64, i64, i64, i64}}, ptr %words
  %from = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %all, 0
  %to = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %all, 1
  %outer_count = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %all, 2
  %inner_count = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %all, 3
  %fifth = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %all, 4
  %sixth = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %all, 5
  br label %outer
outer:
  %i = phi i64 [0, %start], [%next_i, %outer_end]
  {outer}
  br label %inner
inner:
  %j = phi i64 [0, %outer], [%next_j, %inner_end]
  {inner}
  br label %inner_end
inner_end:
  %next_j = add i64 %j, 1
  %more_j = icmp slt i64 %next_j, %inner_count
  br i1 %more_j, label %inner, label %outer_end
outer_end:
  %next_i = add i64 %i, 1
  %more_i = icmp slt i64 %next_i, %outer_count
  br i1 %more_i, label %outer, label %end
end:
  ret void
}}"""

# Row i and site j. The last parameters are the bytes between the values' rows, and the scale of fixed point.
_TOTALS_OUTER = """
  %scale = bitcast i64 %sixth to double
  %skipped = mul i64 %i, %fifth
  %values = getelementptr i8, ptr %from, i64 %skipped
  %width = add i64 %inner_count, 1
  %before = mul i64 %i, %width
  %totals = getelementptr {total}, ptr %to, i64 %before
  store {total} zeroinitializer, ptr %totals
  %after = getelementptr {total}, ptr %totals, i64 1"""
_TOTALS_INNER = """
  %so_far = phi {total} [zeroinitializer, %outer], [%sum, %inner_end]
  %source = getelementptr {element}, ptr %values, i64 %j
  %stored = load {element}, ptr %source, align 1
  %value = {widening} {element} %stored to double
  {add}
  %target = getelementptr {total}, ptr %after, i64 %j
  store {total} %sum, ptr %target"""
_ADD_FLOAT = "%sum = fadd double %so_far, %value"
_ADD_FIXED = """%scaled = fmul double %value, %scale
  %half = call double @llvm.copysign.f64(double 0.5, double %scaled)
  %nudged = fadd double %scaled, %half
  %whole = fptosi double %nudged to i64
  %sum = add i64 %so_far, %whole"""

# Site i and offset j. The last parameters point to the offsets, and to each one's rank at the site before.
# Four comparisons at a time leave the processor few branches to guess.
_RANKS_OUTER = """
  %offsets = inttoptr i64 %fifth to ptr
  %cursors = inttoptr i64 %sixth to ptr
  %its_key = getelementptr i64, ptr %from, i64 %i
  %key = load i64, ptr %its_key
  %ranks = getelementptr i32, ptr %to, i64 %i"""
_RANKS_INNER = """
  %its_offset = getelementptr i64, ptr %offsets, i64 %j
  %offset = load i64, ptr %its_offset
  %its_cursor = getelementptr i64, ptr %cursors, i64 %j
  %cursor = load i64, ptr %its_cursor
  %target = add i64 %key, %offset
  %one = insertelement <4 x i64> poison, i64 %target, i32 0
  %targets = shufflevector <4 x i64> %one, <4 x i64> poison, <4 x i32> zeroinitializer
  br label %compare
compare:
  %at = phi i64 [%cursor, %inner], [%rank, %compare]
  %those = getelementptr i64, ptr %from, i64 %at
  %keys = load <4 x i64>, ptr %those, align 8
  %below = icmp slt <4 x i64> %keys, %targets
  %bits = bitcast <4 x i1> %below to i4
  %wide = zext i4 %bits to i64
  %step = call i64 @llvm.ctpop.i64(i64 %wide)
  %rank = add i64 %at, %step
  %all_below = icmp eq i64 %step, 4
  br i1 %all_below, label %compare, label %found
found:
  store i64 %rank, ptr %its_cursor
  %skipped = mul i64 %j, %outer_count
  %its_rank = getelementptr i32, ptr %ranks, i64 %skipped
  %narrow = trunc i64 %rank to i32
  store i32 %narrow, ptr %its_rank"""


@functools.cache
def totals_source(dtype: Any, fixed: bool) -> str:
    kinds = {"element": llvm.element(str(dtype)), "widening": llvm.widening(str(dtype))}
    kinds |= {"total": "i64", "add": _ADD_FIXED} if fixed else {"total": "double", "add": _ADD_FLOAT}
    return _LOOPS.format(outer=_TOTALS_OUTER.format(**kinds), inner=_TOTALS_INNER.format(**kinds))


RANKS_SOURCE = _LOOPS.format(outer=_RANKS_OUTER, inner=_RANKS_INNER)


def _function(source: str, array: Any) -> native.Function | None:
    if isinstance(array, np.ndarray) and array.size and native.should_compile(array.size):
        return native.load(source, lambda _: source)
    return None


def totals(values: Any, scale: float | None = None) -> NDArray[Any] | None:
    """Along the last axis, 0 and then the running total: as floats, or of `values * scale` rounded to int64.

    None where compiled code does not serve.
    """
    if not isinstance(values, np.ndarray) or values.dtype not in native.COMPACT:
        return None
    if (function := _function(totals_source(values.dtype, scale is not None), values)) is None:
        return None
    rows = values.reshape(-1, values.shape[-1])
    rows = rows if rows.strides[1] == rows.itemsize else np.ascontiguousarray(rows)
    out = np.empty((*values.shape[:-1], values.shape[-1] + 1), np.float64 if scale is None else np.int64)
    function(struct.pack("5qd", native.address(rows), native.address(out), *rows.shape, rows.strides[0], scale or 0.0))
    return out


def ranks(keys: Any, offsets: NDArray[np.int64]) -> NDArray[np.int32] | None:
    """As `scans.ranks`, or None where compiled code does not serve."""
    if not len(offsets) or (function := _function(RANKS_SOURCE, keys)) is None:
        return None
    padded = np.concatenate([keys, np.full(4, np.iinfo(np.int64).max)], dtype=np.int64)
    out, cursors = np.empty((len(offsets), len(keys)), np.int32), np.zeros_like(offsets)
    arrays, others = (native.address(padded), native.address(out)), map(native.address, (offsets, cursors))
    function(struct.pack("6q", *arrays, len(keys), len(offsets), *others))
    return out
