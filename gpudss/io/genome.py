"""The cytosines of a reference genome: each position's strand and context."""

import os
import re
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.errors import InputError, listed
from gpudss.io.join.chromosomes import common_name
from gpudss.io.text import MAX_LINE, TextFile
from gpudss.runtime.budget import Budget

_PAGE = 1 << 23  # bases, of all sequences end to end
_GAP = b"N" * 16  # between sequences, so that no window of bases reaches the next. Pages overlap by as much.
_NAME_BYTES = 1_000  # a sequence's name and place, in the half of the budget that other arrays leave
_HEADER = re.compile(rb">[ \t]*(\S*)[^\n]*\n")


def _meanings() -> tuple[NDArray[np.int8], NDArray[np.uint8]]:
    """The strand and the context of the middle one of five bases, by five bits for C and then five for G."""
    c, g = ((np.arange(1024) >> np.arange(first, first + 5)[:, None] & 1) for first in (0, 5))
    following = np.where(c[2], g[3:], c[1::-1])  # whether the next two bases of its strand are G
    return (c[2] - g[2]).astype(np.int8), np.where(following[0], 0, 2 - following[1]).astype(np.uint8)


_STRANDS, _CONTEXTS = _meanings()


def _stretches(path: str) -> Iterator[tuple[str | None, bytes]]:
    """A FASTA file's bases, a megabyte at most at a time. The first of each sequence come with its name."""
    rest = None
    for piece in TextFile(path).pieces():
        text = piece.lstrip() if rest is None else rest + piece
        if (rest is None and not text.startswith(b">")) or len(rest or b"") > MAX_LINE:
            break
        whole = text.find(b">", text.rfind(b"\n") + 1)  # a header that is cut waits for its end
        text, rest = (text, b"") if whole < 0 else (text[:whole], text[whole:])
        parts = _HEADER.split(text)
        for name, bases in zip([None, *parts[1::2]], parts[::2], strict=True):
            yield None if name is None else name.decode(errors="replace"), bases.translate(None, b" \t\r\n")
    if rest != b"":
        raise InputError.at(path, None, "cannot be read as FASTA. Give the reference that the reads were aligned to.")


class Genome:
    """A FASTA file, plain or gzipped, kept as two bits a base: whether it is a C, and whether it is a G."""

    def __init__(self, path: str | PathLike[str], budget: Budget) -> None:
        self.path = os.fspath(path)
        self._pages: list[list[Any]] = []
        self._places: dict[str, list[int]] = {}  # where a sequence starts among all the bases, and its length
        held, place = bytearray(), [0, 0]

        def turn_page() -> None:
            letters = np.frombuffer(held[: _PAGE + len(_GAP)], np.uint8) | 32
            self._pages.append([budget.keep(np.packbits(letters == base, bitorder="little")) for base in b"cg"])
            del held[:_PAGE]

        for name, bases in _stretches(self.path):
            if name in self._places:
                raise InputError.at(path, None, f"has two sequences named {name!r}. Remove or rename one.")
            if name is not None:
                held += _GAP
                place = self._places[name] = [len(self._pages) * _PAGE + len(held), 0]
                needs = f"{path} has at least {len(self._places):,} sequences, which need"
                budget.require(_NAME_BYTES * len(self._places), needs, "remove its short scaffolds")
            held += bases
            place[1] += len(bases)
            while len(held) >= _PAGE + len(_GAP):
                turn_page()
        held += _GAP
        while held:
            turn_page()
        self._aliases = {common_name(name): place for name, place in self._places.items()}

    def __str__(self) -> str:
        return f"{self.path} ({listed(list(self._places), 3)})"

    def look_up(
        self, names: Sequence[str], chromosomes: NDArray[Any], pos: NDArray[np.uint32]
    ) -> tuple[NDArray[np.int8], NDArray[np.uint8], NDArray[np.bool_]]:
        """For positions on `names[chromosomes]`: the strand, the context, and whether the chromosome is absent.

        The strand is 1 at a C, -1 at a G and 0 elsewhere. The context is 0 for CG, 1 for CHG and 2 for CHH.
        """
        places = [self._places.get(name) or self._aliases.get(common_name(name), [0, -1]) for name in names]
        table = np.array(places, np.int64).T
        starts, lengths = table if len(names) == 1 else table.take(chromosomes, axis=1)
        pages, first = np.divmod(starts + pos - 3, _PAGE)
        inside, windows = pos <= lengths, np.zeros(len(pos), np.uint16)
        for page in np.flatnonzero(np.bincount(pages[inside])).tolist():
            rows = np.flatnonzero(inside & (pages == page))
            windows[rows] = self._windows(page, first.take(rows))
        return _STRANDS.take(windows), _CONTEXTS.take(windows), np.broadcast_to(lengths < 0, pos.shape)

    def _windows(self, page: int, first: NDArray[np.int64]) -> NDArray[np.uint16]:
        low, high = int(first.min()) >> 3, (int(first.max()) >> 3) + 2
        byte, bit = (first >> 3) - low, (first & 7).astype(np.uint16)
        planes = (plane[low:high] for plane in self._pages[page])
        c, g = ((bits[1:].take(byte).astype(np.uint16) << 8 | bits.take(byte)) >> bit & 31 for bits in planes)
        return c | g << 5
