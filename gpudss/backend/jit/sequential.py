"""The two CPU loops in which each step needs the one before, which NumPy takes several times as long for."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.jit import llvm, native

_START = """define void @loop(ptr %words) nounwind {{
start:
  %all = load {{ptr, ptr, i64, i64, i64, {last}}}, ptr %words
  %from = extractvalue {{ptr, ptr, i64, i64, i64, {last}}} %all, 0
  %to = extractvalue {{ptr, ptr, i64, i64, i64, {last}}} %all, 1
  %rows = extractvalue {{ptr, ptr, i64, i64, i64, {last}}} %all, 2
  %sites = extractvalue {{ptr, ptr, i64, i64, i64, {last}}} %all, 3
  %stride = extractvalue {{ptr, ptr, i64, i64, i64, {last}}} %all, 4
  %extra = extractvalue {{ptr, ptr, i64, i64, i64, {last}}} %all, 5
  br label %each_row
each_row:
  %row = phi i64 [0, %start], [%next_row, %row_done]
  %skipped = mul i64 %row, %stride
"""
_END = """
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %sites
  br i1 %more, label %each_site, label %row_done
row_done:
  %next_row = add i64 %row, 1
  %more_rows = icmp slt i64 %next_row, %rows
  br i1 %more_rows, label %each_row, label %end
end:
  ret void
}}"""

# `stride` is the bytes between the values' rows, and `extra` the scale of fixed point.
_TOTALS = """
  %values = getelementptr i8, ptr %from, i64 %skipped
  %width = add i64 %sites, 1
  %before = mul i64 %row, %width
  %totals = getelementptr {total}, ptr %to, i64 %before
  store {total} zeroinitializer, ptr %totals
  %after = getelementptr {total}, ptr %totals, i64 1
  br label %each_site
each_site:
  %i = phi i64 [0, %each_row], [%next, %each_site]
  %so_far = phi {total} [zeroinitializer, %each_row], [%sum, %each_site]
  %source = getelementptr {element}, ptr %values, i64 %i
  %stored = load {element}, ptr %source, align 1
  %value = {widening} {element} %stored to double
  {add}
  %target = getelementptr {total}, ptr %after, i64 %i
  store {total} %sum, ptr %target"""
_ADD_FLOAT = "%sum = fadd double %so_far, %value"
_ADD_FIXED = """%scaled = fmul double %value, %extra
  %half = call double @llvm.copysign.f64(double 0.5, double %scaled)
  %nudged = fadd double %scaled, %half
  %whole = fptosi double %nudged to i64
  %sum = add i64 %so_far, %whole"""

# A row for each offset, and `extra` points to those. Four comparisons at a time leave few branches to guess.
_RANKS = """
  %its_offset = getelementptr i64, ptr %extra, i64 %row
  %offset = load i64, ptr %its_offset
  %ranks = getelementptr i8, ptr %to, i64 %skipped
  br label %each_site
each_site:
  %i = phi i64 [0, %each_row], [%next, %found]
  %last_rank = phi i64 [0, %each_row], [%rank, %found]
  %its_key = getelementptr i64, ptr %from, i64 %i
  %key = load i64, ptr %its_key
  %target = add i64 %key, %offset
  %one = insertelement <4 x i64> poison, i64 %target, i32 0
  %targets = shufflevector <4 x i64> %one, <4 x i64> poison, <4 x i32> zeroinitializer
  br label %compare
compare:
  %at = phi i64 [%last_rank, %each_site], [%rank, %compare]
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
  %its_rank = getelementptr i64, ptr %ranks, i64 %i
  store i64 %rank, ptr %its_rank"""


def totals_source(dtype: str, fixed: bool) -> str:
    kinds = {"element": llvm.element(dtype), "widening": llvm.widening(dtype), "total": "i64" if fixed else "double"}
    return (_START + _TOTALS + _END).format(last="double", add=_ADD_FIXED if fixed else _ADD_FLOAT, **kinds)


def ranks_source() -> str:
    return (_START + _RANKS + _END).format(last="ptr")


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
    if (function := _function(totals_source(values.dtype.name, scale is not None), values)) is None:
        return None
    rows = values.reshape(-1, values.shape[-1])
    rows = rows if rows.strides[1] == rows.itemsize else np.ascontiguousarray(rows)
    out = np.empty((*values.shape[:-1], values.shape[-1] + 1), np.float64 if scale is None else np.int64)
    function(struct.pack("5qd", native.address(rows), native.address(out), *rows.shape, rows.strides[0], scale or 0.0))
    return out


def ranks(keys: Any, offsets: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """As `scans.ranks`, or None where compiled code does not serve."""
    if not len(offsets) or (function := _function(ranks_source(), keys)) is None:
        return None
    padded = np.concatenate([keys, np.full(4, np.iinfo(np.int64).max)], dtype=np.int64)
    out = np.empty((len(offsets), len(keys)), np.int64)
    pointers = native.address(padded), native.address(out)
    function(struct.pack("6q", *pointers, *out.shape, out.strides[0], native.address(offsets)))
    return out
