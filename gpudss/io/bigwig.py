"""Values at single bases as a bigWig file (Kent et al. 2010, Bioinformatics 26:2204, supplementary tables 5 to 19).

The libraries that write bigWig cannot take a draft genome: their memory or time grows with each scaffold.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_MAGIC, _NAMES_MAGIC, _INDEX_MAGIC, _VERSION, _VARIABLE_STEP = 0x888FFC26, 0x78CA8C91, 0x2468ACE0, 4, 2
_BLOCK_ITEMS, _NODE_ITEMS = 1024, 256
_ZOOMS = [4096 * 4**level for level in range(7)]  # bp that a browser's coarser views summarise at a time

_HEADER, _ZOOM_HEADER, _TOTALS = struct.Struct("<IHHQQQHHQQIQ"), struct.Struct("<IIQQ"), struct.Struct("<Qdddd")
_BLOCK_HEADER = struct.Struct("<IIIIIBBH")
_ITEM = np.dtype([("start", "<u4"), ("value", "<f4")])
_SUMMARY = np.dtype(
    [(name, "<u4") for name in ("chr", "start", "end", "bases")]
    + [(name, "<f4") for name in ("least", "most", "sum", "squares")]
)
_BOUNDS = [(name, "<u4") for name in ("first_chr", "first_base", "last_chr", "last_base")]

Batch = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # chromosome numbers, 1-based positions and values
_Block = tuple[tuple[int, int, int, int], bytes]  # its bounds and its contents


def write_bigwig(path: Path, chromosomes: Sequence[str], lengths: Sequence[int], batches: Iterable[Batch]) -> int:
    """Write the finite values of `batches`, which come in the genome's order, and return how many there were."""
    fine = [np.empty(0, _SUMMARY)]

    def value_blocks() -> Iterator[_Block]:
        for batch in batches:
            known = np.isfinite(batch[2])
            numbers, ends, values = (column[known] for column in batch)
            values = values.astype(np.float32)
            each = numbers, ends - 1, ends, np.ones(len(ends), np.uint32), values, values, values, values**2
            fine.append(_summarise(dict(zip(_SUMMARY.names or (), each, strict=True)), _ZOOMS[0]))
            yield from _value_blocks(numbers, ends - 1, values)

    with path.open("wb") as file:
        totals_at = _HEADER.size + _ZOOM_HEADER.size * len(_ZOOMS)
        names_at = file.seek(totals_at + _TOTALS.size)
        _write_names(file, chromosomes, lengths)
        values_at, index_at = _write_indexed(file, value_blocks())
        summaries, zooms = np.concatenate(fine), []
        for width in _ZOOMS:
            if width == _ZOOMS[0] or width < max(lengths):
                summaries = _summarise(summaries, width)
                zooms.append(
                    _ZOOM_HEADER.pack(width, 0, *_write_indexed(file, _zoom_blocks(summaries), len(summaries)))
                )
        file.write(struct.pack("<I", _MAGIC))

        file.seek(0)
        buffer = _BLOCK_ITEMS * _SUMMARY.itemsize
        file.write(
            _HEADER.pack(_MAGIC, _VERSION, len(zooms), names_at, values_at, index_at, 0, 0, 0, totals_at, buffer, 0)
        )
        file.write(b"".join(zooms))
        file.seek(totals_at)
        bases, sums = int(summaries["bases"].sum()), (summaries[name].sum(dtype=float) for name in ("sum", "squares"))
        least, most = summaries["least"].min(initial=np.inf), summaries["most"].max(initial=-np.inf)
        file.write(_TOTALS.pack(bases, least, most, *sums))
    return bases


def _value_blocks(numbers: NDArray[Any], starts: NDArray[Any], values: NDArray[Any]) -> Iterator[_Block]:
    items = np.empty(len(starts), _ITEM)
    items["start"], items["value"] = starts, values
    cuts = np.union1d(np.flatnonzero(np.diff(numbers)) + 1, np.arange(0, len(starts), _BLOCK_ITEMS))
    for first, stop in pairwise([*cuts.tolist(), len(starts)]):
        number, start, end = int(numbers[first]), int(starts[first]), int(starts[stop - 1]) + 1
        header = _BLOCK_HEADER.pack(number, start, end, 0, 1, _VARIABLE_STEP, 0, stop - first)
        yield (number, start, number, end), header + items[first:stop].tobytes()


def _zoom_blocks(summaries: NDArray[Any]) -> Iterator[_Block]:
    for first in range(0, len(summaries), _BLOCK_ITEMS):
        part = summaries[first : first + _BLOCK_ITEMS]
        yield (part["chr"][0], part["start"][0], part["chr"][-1], part["end"][-1]), part.tobytes()


def _summarise(parts: Any, width: int) -> NDArray[Any]:
    """One summary for each stretch of `width` bp, from the columns of finer summaries."""
    new = np.ones(len(parts["chr"]), bool)
    new[1:] = (np.diff(parts["chr"]) != 0) | (np.diff(parts["start"] // width) != 0)
    firsts = np.flatnonzero(new)
    merged = np.empty(len(firsts), _SUMMARY)
    merged["chr"], merged["start"] = parts["chr"][firsts], parts["start"][firsts]
    rules = {
        "end": np.maximum,
        "least": np.minimum,
        "most": np.maximum,
        "bases": np.add,
        "sum": np.add,
        "squares": np.add,
    }
    for name, rule in rules.items():
        merged[name] = rule.reduceat(parts[name], firsts)
    return merged


def _write_indexed(file: BinaryIO, blocks: Iterable[_Block], records: int | None = None) -> tuple[int, int]:
    """Write a count, the blocks and their index, and return where the count and the index are.

    A zoom level counts its `records` in four bytes; the values count their blocks in eight.
    """
    count_at, leaves = file.tell(), []
    file.write(bytes(8) if records is None else struct.pack("<I", records))
    at = file.tell()
    for bounds, contents in blocks:
        leaves.append((*bounds, at, size := file.write(isal_zlib.compress(contents))))
        at += size
    if records is None:
        file.seek(count_at)
        file.write(struct.pack("<Q", len(leaves)))
        file.seek(at)
    whole = (*leaves[0][:2], *leaves[-1][2:4]) if leaves else (0, 0, 0, 0)
    file.write(struct.pack("<IIQIIIIQII", _INDEX_MAGIC, _NODE_ITEMS, len(leaves), *whole, at, _BLOCK_ITEMS, 0))
    _write_tree(file, np.array(leaves, [*_BOUNDS, ("offset", "<u8"), ("size", "<u8")]), _BOUNDS, _NODE_ITEMS)
    return count_at, at


def _write_names(file: BinaryIO, chromosomes: Sequence[str], lengths: Sequence[int]) -> None:
    names = np.array([name.encode() for name in chromosomes])
    key, fanout = [("name", names.dtype.str)], min(len(names), _NODE_ITEMS)
    leaves = np.empty(len(names), [*key, ("number", "<u4"), ("length", "<u4")])
    leaves["name"], leaves["number"], leaves["length"] = names, np.arange(len(names)), lengths
    file.write(struct.pack("<IIIIQQ", _NAMES_MAGIC, fanout, names.itemsize, 8, len(names), 0))
    _write_tree(file, leaves[np.argsort(names)], key, fanout)


def _write_tree(file: BinaryIO, leaves: NDArray[Any], key: list[tuple[str, str]], fanout: int) -> None:
    """A search tree over sorted `leaves`, root first. A node's `key` is its first item's, but for fields named last."""
    levels = [leaves]
    while len(below := levels[0]) > fanout:
        firsts = np.arange(0, len(below), fanout)
        lasts = np.minimum(firsts + fanout, len(below)) - 1
        levels.insert(0, np.empty(len(firsts), [*key, ("offset", "<u8")]))
        for name, _ in key:
            levels[0][name] = below[name][lasts if name.startswith("last") else firsts]
    sizes = [4 + fanout * items.itemsize for items in levels]  # of a node, which is padded to be full
    for depth, items in enumerate(levels):
        firsts = np.arange(0, max(len(items), 1), fanout)
        if items is not leaves:
            items["offset"] = file.tell() + len(firsts) * sizes[depth] + np.arange(len(items)) * sizes[depth + 1]
        for first in firsts:
            node = items[first : first + fanout]
            file.write((struct.pack("<?xH", items is leaves, len(node)) + node.tobytes()).ljust(sizes[depth], b"\0"))
