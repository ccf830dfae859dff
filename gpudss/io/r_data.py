"""The objects in one of R's .rds and .rda files. rdata parses them, and nothing in them is evaluated.

rdata's own conversion fails on Bioconductor's classes, so `RValue` walks its parsed tree.
"""

import bz2
import lzma
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip
from numpy.typing import NDArray
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectInfo, RObjectType
from rdata.parser._parser import BYTECODE_SPECIAL_SET
from rdata.parser._xdr import ParserXDR

from gpudss.data.storage import MAX_DEPTH, compact_dtype
from gpudss.errors import GpudssError, InputError, ResourceError
from gpudss.runtime.resources import describe_bytes

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": igzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_SLAB = 1 << 20  # numbers; a longer vector holds something for each site


@dataclass(frozen=True, eq=False)
class RValue:
    """An R object. The slots of an S4 object are its attributes."""

    node: RObject

    @classmethod
    def of(cls, node: RObject) -> "RValue":
        return cls(node.referenced_object or node)

    @cached_property
    def attributes(self) -> dict[str, "RValue"]:
        """Those that are set. R saves a slot that is NULL as a symbol."""
        return {name: value for name, value in _pairs(self.node.attributes) if value.type is not RObjectType.SYM}

    @property
    def type(self) -> RObjectType:
        return self.node.info.type

    @property
    def classes(self) -> list[str | None]:
        return self.attributes["class"].strings() if "class" in self.attributes else []

    def __getitem__(self, attribute: str) -> "RValue":
        return self.attributes[attribute]

    def numbers(self) -> NDArray[Any]:
        """A numeric or logical vector, with NaN for NA."""
        if not isinstance(values := self.node.value, np.ndarray):
            raise TypeError(f"{self.type.name} is not numeric")
        return np.ma.filled(values.astype(np.float64), np.nan) if isinstance(values, np.ma.MaskedArray) else values

    def strings(self) -> list[str | None]:
        """A character vector, with None for NA."""
        return [_text(item) for item in self.node.value]

    def elements(self) -> list["RValue"]:
        """The elements of a list."""
        return [RValue.of(item) for item in self.node.value]

    def members(self) -> dict[str, "RValue"]:
        """What a list, a workspace or an environment holds, by name."""
        if self.type is RObjectType.VEC:
            names = self["names"].strings() if "names" in self.attributes else [None] * len(self.node.value)
            return {name or str(i): item for i, (name, item) in enumerate(zip(names, self.elements(), strict=True), 1)}
        if self.type is RObjectType.ENV:
            frames = [self.node.value.frame, *(self.node.value.hash_table.value or ())]
            return {name: value for frame in frames for name, value in _pairs(frame)}
        return dict(_pairs(self.node))


def read_r_data(path: str | PathLike[str], budget: int) -> RValue:
    """The object of an .rds file, or the workspace of an .rda file. Its vectors may take `budget` bytes."""
    depth = sys.getrecursionlimit()
    try:
        with Path(path).open("rb") as raw, _OPENERS.get(raw.peek(2)[:2], lambda file: file)(raw) as stream:
            start = stream.read(2)
            if start == b"RD":  # a workspace has a line before that of an object
                start = stream.read(5)[3:]
            if start != b"X\n":
                problem = "is not R data in the usual binary form. In R, write it with saveRDS(x, 'x.rds')."
                raise InputError.at(path, None, problem)
            sys.setrecursionlimit(max(depth, 20_000))  # rdata descends once for each object of a workspace
            return RValue.of(_Parser(stream, str(path), budget).parse_all().object)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError.at(path, None, f"cannot be read: {error.strerror}. Check the path.") from error
    except (GpudssError, MemoryError):
        raise
    except Exception as error:  # the parser has no error of its own, and each decompressor has another
        raise InputError.at(
            path, None,
            f"is cut short or holds something that only R can read ({error or type(error).__name__}). Copy it again, "
            "or load it in R and write the BSseq object alone with saveRDS(x, 'x.rds').",
        ) from error  # fmt: skip
    finally:
        sys.setrecursionlimit(depth)


def _sequence(state: RObject) -> tuple[RObjectInfo, NDArray[np.int64]]:
    """R's a:b. rdata's own version drops the last two numbers of one that falls."""
    length, start, step = map(int, state.value)
    return RObjectInfo(RObjectType.INT, False, False, False, 0, 0), start + step * np.arange(length)


_COMPACT_FORMS = {**DEFAULT_ALTREP_MAP, b"compact_intseq": _sequence}


class _Parser(ParserXDR):
    """rdata's parser on a stream, with long vectors kept small. As it stands, it holds a whole file three times."""

    def __init__(self, stream: IO[bytes], path: str, budget: int) -> None:
        super().__init__(memoryview(b""), expand_altrep=True, altrep_constructor_dict=_COMPACT_FORMS)
        self.file, self._path, self._budget, self._held = stream, path, budget, 0  # type: ignore[assignment]

    def parse_R_object(self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None) -> Any:
        # A compiled function inside another has its own table of repeats, as in every object that BSmooth returns.
        within = info_int is not None and RObjectType(info_int) in BYTECODE_SPECIAL_SET
        return super().parse_R_object(reference_list, bytecode_rep_list if within else None, info_int)

    def _parse_array_values(self, dtype: Any, length: int) -> NDArray[Any]:
        """Long vectors of counts or positions get the smallest type. Long ones of anything else become NaN."""
        if length <= _SLAB:
            return self._numbers(dtype, length)
        kept: NDArray[Any] | None = np.empty(0, np.uint8)
        for start in range(0, length, _SLAB):
            slab = self._numbers(dtype, min(_SLAB, length - start))
            if kept is None or not (slab.min() >= 0 and slab.max() <= MAX_DEPTH and (slab == np.floor(slab)).all()):
                kept = None
                continue
            if (needed := compact_dtype(slab.max())).itemsize > kept.itemsize or not start:
                check_fit(self._path, self._held + kept.nbytes + length * needed.itemsize, self._budget)
                before, kept = kept, np.empty(length, needed)
                kept[:start] = before[:start]
            kept[start : start + _SLAB] = slab
        self._held += 0 if kept is None else kept.nbytes
        return np.broadcast_to(np.nan, length) if kept is None else kept

    def parse_nullable_int_array(self, **options: Any) -> Any:
        values = self._parse_array(np.int32)
        missing = values.dtype == np.int32 and values.size and values.min() == np.iinfo(np.int32).min
        return np.ma.masked_equal(values, values.min()) if missing else values

    def _numbers(self, dtype: Any, length: int) -> NDArray[Any]:
        if length < 0 or len(values := super()._parse_array_values(dtype, length)) < length:
            raise EOFError("it ends early")
        return values


def check_fit(path: str | PathLike[str], needed: int, budget: int) -> None:
    """Refuse an object whose vectors, which are read whole, take more than `budget` bytes."""
    if needed > budget:
        raise ResourceError(
            f"{path} is read whole, and needs more than the {describe_bytes(budget)} that --memory leaves for it. "
            "Raise --memory, or save fewer samples or chromosomes in each file."
        )


def _pairs(node: RObject | None) -> Iterator[tuple[str, RValue]]:
    while node is not None and node.info.type is RObjectType.LIST:
        if node.tag is not None:
            yield _text(RValue.of(node.tag).node.value) or "", RValue.of(node.value[0])
        node = node.value[1]


def _text(node: RObject) -> str | None:
    encoding = "latin-1" if node.info.gp & CharFlags.LATIN1 else "utf-8"
    return None if node.value is None else str(node.value.decode(encoding, "replace"))
