"""What a thread, a GPU or a cluster's worker does: some consecutive chunks of one pass."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from gpudss.backend import cards
from gpudss.backend.arrays import Array, each_array, to_host
from gpudss.backend.devices import ORACLE, CudaDevice, Device
from gpudss.data.storage import CountStorage
from gpudss.errors import ResourceError
from gpudss.runtime.agreement import SEARCHED, largest_difference
from gpudss.runtime.chunk import Chunk, Outcome, Reordered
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
    cells: CountStorage | None
    checks: Sequence[Span] = ()

    def run(self, device: Device) -> Generator[Piece, None, None]:
        whole, arrays = extent(self.spans), dict(self.arrays)
        with device.active():
            if self.cells is not None:
                arrays["x"], arrays["n"] = self.cells.read(whole.first, whole.last)
            block = Chunk(self.keys, slice(0, whole.last - whole.first), whole.first, arrays)
            checks = [block.part(*span.within(whole)) for span in self.checks]
            check = _Check(self.function, checks, device) if checks and isinstance(device, CudaDevice) else None
            for span in self.spans:
                for piece in self._compute(block.part(*span.within(whole)), device):
                    if check is not None:
                        check.confirm(piece)
                        check = None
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


class _Check:
    """The CPU's answer for a few sites, which a thread works out while the GPU does the chunk that holds them."""

    def __init__(self, function: Callable[[Chunk], Outcome], chunks: Sequence[Chunk], device: CudaDevice) -> None:
        self._function, self._device = function, device
        self._first, self._others = _moved(chunks[0], ORACLE), chunks[1:]
        device.wait()  # the thread may read the function's arrays on a stream of its own
        pool = ThreadPoolExecutor(1)
        self._answer = pool.submit(self._on_cpu, self._first)
        pool.shutdown(wait=False)

    def confirm(self, piece: Piece) -> None:
        """Rounding can tip a value over a threshold on one device alone, so a lone disagreement is let pass."""
        if (difference := self._difference(self._first, self._answer.result(), piece)) <= SEARCHED:
            return
        others = [_moved(chunk, ORACLE) for chunk in self._others]
        if not others or any(self._difference(chunk, self._on_cpu(chunk), piece) > SEARCHED for chunk in others):
            what = f"gave other results than the CPU (they differ by {difference:.1g})"
            raise cards.failure(self._device.number, what)

    def _on_cpu(self, chunk: Chunk) -> Outcome:
        with ORACLE.active():
            outcome: Outcome = each_array(self._function, to_host)(chunk)
        return outcome

    def _difference(self, chunk: Chunk, expected: Outcome, piece: Piece) -> float:
        """Of the piece's own columns at the chunk's sites, and of the summary that the GPU makes of the chunk."""
        (columns, summary), skipped = expected, chunk.start - piece.start
        own, again = piece.columns, None
        if summary is not None:
            its_columns, again = self._function(_moved(chunk, self._device))
            own, skipped = (its_columns, 0) if isinstance(columns, Reordered) else (own, skipped)
        found = {name: to_host(column[..., skipped : skipped + chunk.size]) for name, column in own.items()}
        # A piece that was halved may end before the chunk does.
        columns = {name: column[..., : found[name].shape[-1]] for name, column in columns.items()}
        return largest_difference((found, each_array(again, to_host)), (columns, summary))


def _moved(chunk: Chunk, device: Device) -> Chunk:
    arrays = {name: device.put(array) for name, array in chunk.arrays.items()}
    return replace(chunk, keys=device.put(chunk.keys), arrays=arrays)
