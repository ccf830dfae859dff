"""What a thread, a GPU or a cluster's worker does: some consecutive chunks of one pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpudss.backend.arrays import Array, to_host
from gpudss.backend.devices import Device
from gpudss.data.storage import Cells
from gpudss.errors import ResourceError
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.plan import Halo, Span, extent, halves

_SMALLEST_CHUNK = 16


class Piece(NamedTuple):
    start: int
    columns: Mapping[str, Array]
    summary: Any


class Task(NamedTuple):
    """`keys` and `arrays` cover the chunks' extent. The counts are among the arrays, or are read from `cells`."""

    function: Callable[[Chunk], Outcome]
    spans: Sequence[Span]
    halo: Halo
    keys: Array
    arrays: Mapping[str, Array]
    cells: Cells | None

    def run(self, device: Device) -> Iterator[Piece]:
        whole, arrays = extent(self.spans), dict(self.arrays)
        with device.active():
            if self.cells is not None:
                arrays["x"], arrays["n"] = self.cells.read(whole.first, whole.last)
            block = Chunk(self.keys, slice(0, whole.last - whole.first), whole.first, arrays)
            for span in self.spans:
                yield from self._compute(block.part(*span.within(whole)), device)

    def _compute(self, chunk: Chunk, device: Device) -> Iterator[Piece]:
        try:
            piece = Piece(chunk.start, *self.function(_moved(chunk, device)))
        except MemoryError:  # CuPy's is a subclass. The halves run outside this block, once the attempt is freed.
            piece = None
        if piece is not None:
            yield piece
        elif chunk.size <= _SMALLEST_CHUNK:
            raise ResourceError("The device has no memory for even a few sites. Free some, or choose another device.")
        else:
            for half in halves(to_host(chunk.keys), chunk.own, self.halo):
                yield from self._compute(chunk.part(*half), device)


def _moved(chunk: Chunk, device: Device) -> Chunk:
    arrays = {name: device.put(array) for name, array in chunk.arrays.items()}
    return replace(chunk, keys=device.put(chunk.keys), arrays=arrays)
