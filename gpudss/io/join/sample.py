"""One count file, read from its first line to its last."""

import itertools
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.errors import InputError
from gpudss.io.fields import listed
from gpudss.io.formats import labels
from gpudss.io.formats.catalogue import Format
from gpudss.io.formats.head import only_comments, read_head
from gpudss.io.formats.recognise import recognise
from gpudss.io.formats.rows import RowReader, Wanted
from gpudss.io.join.runs import Piece, Runs
from gpudss.io.text import LineError, TextFile
from gpudss.runtime.threads import threaded_map


@dataclass(eq=False)
class Sample:
    """A sample's kept rows, and what reading its file showed."""

    name: str
    path: Path
    runs: Runs
    format: Format
    context: str | None
    mod: str | None
    needs_pairing: bool
    notes: list[str]
    rows: int = 0
    empty_rows: int = 0  # those that are kept with no reads
    left_out: Counter[str] = field(default_factory=Counter)
    # The numbers of the chromosomes that the file names, whether or not their rows were kept.
    chromosomes: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    def __str__(self) -> str:
        return f"{self.name} ({self.path})"

    def sort(self, ranks: NDArray[np.int64]) -> None:
        """Give chromosome `c` the number `ranks[c]`, and put the rows in order."""
        self.chromosomes = ranks[self.chromosomes]
        self.runs.sort(ranks)

    def record(self) -> dict[str, Any]:
        """What run.json says about the file."""
        chosen = {"context": self.context, "mod": self.mod}
        return {
            "sample": self.name,
            "path": str(self.path),
            "format": self.format.name,
            **{name: value for name, value in chosen.items() if value},
            "rows": self.rows,
            "empty_rows": self.empty_rows,
            "left_out": dict(self.left_out),
        }


def read_sample(
    name: str,
    path: Path,
    format: str | None,
    wanted: Wanted,
    runs: Runs,
    threads: int,
    advance: Callable[[int, int], None],
) -> Sample:
    """Read a file into `runs`. `advance(bytes read, rows kept)` follows each block, and may raise to stop."""
    file, line = TextFile(path), 1
    try:
        with closing(file.blocks()) as blocks:
            first = next(blocks)
            while only_comments(first) and (following := next(blocks, None)):  # dnmtools lists every scaffold
                line += len(first.splitlines())
                first = following
            head = read_head(path, first, line)
            layout = recognise(head, format)
            reader = RowReader(head, layout, wanted)
            sample = Sample(name, path, runs, layout.format, reader.context, reader.mod, reader.needs_pairing, [])
            sample.notes += layout.notes + reader.notes
            del first[: head.size]
            line = head.line
            named, codes = [], set()
            texts = ((text, file.consumed) for text in reader.whole_sites(itertools.chain([first], blocks)))
            with closing(threaded_map(lambda item: (reader(item[0]), item[1]), texts, threads)) as parsed:
                for rows, consumed in parsed:
                    runs.add(Piece(rows.keys, rows.methylated, rows.total))
                    line += rows.line_count
                    sample.rows += rows.row_count
                    sample.empty_rows += len(rows.total) - int(np.count_nonzero(rows.total))
                    sample.left_out += rows.left_out
                    named.append(rows.chromosomes)
                    codes.update(rows.codes)
                    advance(consumed, runs.rows)
                    if len(named) > 64:
                        named = [_distinct(named)]
    except LineError as error:
        raise InputError.at(path, line + error.line, error.problem) from None
    runs.flush()
    sample.chromosomes = _distinct(named)
    if sample.mod is not None:
        if wanted.mod is None and labels.default_modification(list(codes)) != sample.mod:
            raise reader.several_modifications(list(codes))
        if sample.mod not in (present := sorted(set(map(labels.modification, codes)))):
            sample.notes.append(f"It has no {sample.mod} rows, only {listed(present)}; --mod chooses among them.")
    return sample


def _distinct(numbers: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    return np.flatnonzero(np.bincount(np.concatenate(numbers)))
