"""The cytosines of a reference genome: each position's strand and context."""

import os
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.errors import InputError, MissingExtraError
from gpudss.io.fields import listed
from gpudss.io.join.chromosomes import common_name
from gpudss.runtime.budget import Budget

_PAGE_BYTES = 1 << 20  # short sequences share a page until it has this size
_STEP = 1 << 22  # bases that are packed at a time
_GAP = np.zeros(2, np.uint8)  # around each sequence, so that no window of bases reaches the next


def _meanings() -> tuple[NDArray[np.int8], NDArray[np.uint8]]:
    """The strand and the context of the middle one of five bases, by five bits for C and then five for G."""
    c, g = ((np.arange(1024) >> np.arange(first, first + 5)[:, None] & 1) for first in (0, 5))
    following = np.where(c[2], g[3:], c[1::-1])  # whether the next two bases of its strand are G
    return (c[2] - g[2]).astype(np.int8), np.where(following[0], 0, 2 - following[1]).astype(np.uint8)


_STRANDS, _CONTEXTS = _meanings()


class Genome:
    """A FASTA file, plain or gzipped, kept as two bits a base: whether it is a C, and whether it is a G."""

    def __init__(self, path: str | PathLike[str], budget: Budget) -> None:
        try:
            from needletail import NeedletailError, parse_fastx_file
        except ImportError:  # conda-forge has no build of it
            raise MissingExtraError("--genome needs the needletail library. Run: pip install needletail") from None

        self.path = os.fspath(path)
        self._pages: list[list[Any]] = []
        self._places: dict[str, tuple[int, int, int]] = {}  # a sequence's page, its first bit there, and its length
        planes, size = ([_GAP], [_GAP]), len(_GAP)
        try:
            for record in parse_fastx_file(self.path):
                name, bases = (record.id.split() or [""])[0], record.seq
                if name in self._places:
                    raise InputError.at(path, None, f"has two sequences named {name!r}. Remove or rename one.")
                if size >= _PAGE_BYTES:
                    self._pages.append([budget.keep(np.concatenate(plane)) for plane in planes])
                    planes, size = ([_GAP], [_GAP]), len(_GAP)
                self._places[name] = len(self._pages), 8 * size, len(bases)
                for start in range(0, len(bases), _STEP):
                    letters = np.frombuffer(bases[start : start + _STEP].encode("ascii", "replace"), np.uint8) | 32
                    for plane, letter in zip(planes, b"cg", strict=True):
                        plane.append(np.packbits(letters == letter, bitorder="little"))
                for plane in planes:
                    plane.append(_GAP)
                size += -(-len(bases) // 8) + len(_GAP)
        except NeedletailError as error:
            problem = f"cannot be read as FASTA ({error}). Give the reference that the reads were aligned to."
            raise InputError.at(path, None, problem) from None
        self._pages.append([budget.keep(np.concatenate(plane)) for plane in planes])
        self._aliases = {common_name(name): place for name, place in self._places.items()}

    def __str__(self) -> str:
        return f"{self.path} ({listed(list(self._places), 3)})"

    def look_up(
        self, names: Sequence[str], chromosomes: NDArray[Any], pos: NDArray[np.uint32]
    ) -> tuple[NDArray[np.int8], NDArray[np.uint8], NDArray[np.bool_]]:
        """For positions on `names[chromosomes]`: the strand, the context, and whether the chromosome is absent.

        The strand is 1 at a C, -1 at a G and 0 elsewhere. The context is 0 for CG, 1 for CHG and 2 for CHH.
        """
        places = [self._places.get(name) or self._aliases.get(common_name(name), (-1, 0, 0)) for name in names]
        table = np.array(places, np.int64).T
        pages, starts, lengths = table if len(names) == 1 else table.take(chromosomes, axis=1)
        first, inside, windows = starts + pos - 3, pos <= lengths, np.zeros(len(pos), np.uint16)
        for page in set(table[0].tolist()) - {-1}:
            if len(rows := np.flatnonzero(inside & (pages == page))):
                windows[rows] = self._windows(page, first.take(rows))
        return _STRANDS.take(windows), _CONTEXTS.take(windows), np.broadcast_to(pages < 0, pos.shape)

    def _windows(self, page: int, first: NDArray[np.int64]) -> NDArray[np.uint16]:
        low, high = int(first.min()) >> 3, (int(first.max()) >> 3) + 2
        byte, bit = (first >> 3) - low, (first & 7).astype(np.uint16)
        planes = (plane[low:high] for plane in self._pages[page])
        c, g = ((bits[1:].take(byte).astype(np.uint16) << 8 | bits.take(byte)) >> bit & 31 for bits in planes)
        return c | g << 5
