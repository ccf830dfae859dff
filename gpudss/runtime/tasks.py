"""What a thread, a GPU or a cluster's worker does: some consecutive chunks of one pass."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpudss.backend import cards
from gpudss.backend.arrays import Array, each_array, to_host
from gpudss.backend.devices import ORACLE, CudaDevice, Device
from gpudss.data.storage import Cells
from gpudss.errors import ResourceError
from gpudss.runtime.agreement import SEARCHED, largest_difference
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.plan import Halo, Span, extent, halves

_SMALLEST_CHUNK = 16


class Piece(NamedTuple):
    start: int
    columns: Mapping[str, Array]
    summary: Any


class Task(NamedTuple):
    """`keys` and `arrays` cover the chunks' extent. The counts are among the arrays, or are read from `cells`.

    `checks` are a few short spans in the first chunk, on which the CPU checks a GPU.
    """

    function: Callable[[Chunk], Outcome]
    spans: Sequence[Span]
    halo: Halo
    keys: Array
    arrays: Mapping[str, Array]
    cells: Cells | None
    checks: Sequence[Span] = ()

    def run(self, device: Device) -> Generator[Piece, None, None]:
        whole, arrays = extent(self.spans), dict(self.arrays)
        with device.active():
            if self.cells is not None:
                arrays["x"], arrays["n"] = self.cells.read(whole.first, whole.last)
            block = Chunk(self.keys, slice(0, whole.last - whole.first), whole.first, arrays)
            checks = [block.part(*span.within(whole)) for span in self.checks]
            for span in self.spans:
                for piece in self._compute(block.part(*span.within(whole)), device):
                    if checks and isinstance(device, CudaDevice):
                        self._check(checks, piece, device)
                    checks = []
                    yield piece

    def _compute(self, chunk: Chunk, device: Device) -> Iterator[Piece]:
        try:
            piece = Piece(chunk.start, *self.function(_moved(chunk, device)))
        except MemoryError as error:  # CuPy's is a subclass
            if chunk.size > _SMALLEST_CHUNK:
                piece = None  # the halves run outside this block, once the attempt is freed
            elif isinstance(device, CudaDevice):
                raise
            else:
                problem = "The device has no memory for even a few sites. Free some, or choose another device."
                raise ResourceError(problem) from error
        if piece is not None:
            yield piece
            return
        for half in halves(to_host(chunk.keys), chunk.own, self.halo):
            yield from self._compute(chunk.part(*half), device)

    def _check(self, chunks: Sequence[Chunk], piece: Piece, device: CudaDevice) -> None:
        """Rounding can tip a value over a threshold on one device alone, so a lone disagreement is let pass."""
        first, *others = chunks
        if (difference := self._difference(first, piece, device)) <= SEARCHED:
            return
        if not others or any(self._difference(chunk, piece, device) > SEARCHED for chunk in others):
            raise cards.failure(device.number, f"gave other results than the CPU (they differ by {difference:.1g})")

    def _difference(self, chunk: Chunk, piece: Piece, device: Device) -> float:
        """Of the piece's own columns at the chunk's sites, and of the chunk's summary."""
        chunk = _moved(chunk, ORACLE)
        with ORACLE.active():
            columns, summary = each_array(self.function, to_host)(chunk)
        again = self.function(_moved(chunk, device)) if summary is not None else (columns, None)
        found, skipped = {}, chunk.start - piece.start
        for name, column in piece.columns.items():  # a piece that was halved may end before the chunk does
            found[name] = to_host(column[..., skipped : skipped + chunk.size])
            columns[name] = columns[name][..., : found[name].shape[-1]]
        return largest_difference((found, each_array(again[1], to_host)), (columns, summary))


def _moved(chunk: Chunk, device: Device) -> Chunk:
    arrays = {name: device.put(array) for name, array in chunk.arrays.items()}
    return replace(chunk, keys=device.put(chunk.keys), arrays=arrays)
