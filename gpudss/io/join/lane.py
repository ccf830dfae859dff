"""One count file, read from its first line to its last, into a lane for each of its samples and each selection."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.errors import InputError, listed
from gpudss.io.formats import labels
from gpudss.io.formats.head import read_head
from gpudss.io.formats.recognise import recognise
from gpudss.io.join.rows import SortedRows
from gpudss.io.join.selection import NOT_IN_GENOME
from gpudss.io.join.sift import Sifter, survey
from gpudss.io.join.slabs import Slabs
from gpudss.io.join.wanted import Choice, Wanted
from gpudss.io.sheet import Entry
from gpudss.io.text import LineError, TextFile
from gpudss.runtime.threads import threaded_map

_WAITING_ROWS = 1 << 19  # unsorted rows of one file that are sorted together
_MOST_OFF_CYTOSINES = 0.15  # of the reads. Variants give 2%; a shift by one base gives 30%, another assembly 60%.


@dataclass(eq=False)
class Lane:
    """The rows that one file gives one sample, and what reading them showed. Most samples have one lane."""

    choice: Choice
    rows: SortedRows
    notes: list[str]
    seen: dict[str, set[str]]  # the labels in the file, by the option that chooses them
    row_count: int = 0  # of the whole file
    empty_rows: int = 0  # those that are kept with no reads
    left_out: Counter[str] = field(default_factory=Counter)
    # The numbers of the chromosomes that the file names, whether or not their rows were kept.
    chromosomes: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def sample(self) -> str:
        return self.choice.entry.sample

    def __str__(self) -> str:
        return f"{self.sample} ({self.choice.entry.path})"

    def sort(self, ranks: NDArray[np.int64]) -> None:
        """Give chromosome `c` the number `ranks[c]`, and put the rows in order."""
        self.chromosomes = ranks[self.chromosomes]
        self.rows.sort(ranks)

    def record(self) -> dict[str, Any]:
        """What run.json says about the file."""
        choice = self.choice
        chosen = {"context": choice.context, "mod": choice.mod, "haplotype": choice.haplotype}
        chosen["column" if choice.part.isdecimal() else "haplotype"] = choice.part or choice.haplotype
        return {
            "sample": self.sample,
            "path": str(choice.entry.path),
            "format": choice.format.name,
            **{name: value for name, value in chosen.items() if value},
            "rows": self.row_count,
            "empty_rows": self.empty_rows,
            "left_out": dict(self.left_out),
        }


def read_lanes(
    entries: Sequence[Entry], wanted: Wanted, slabs: Slabs, threads: int, advance: Callable[[int, int, int], None]
) -> list[Lane]:
    """Read the file that `entries` share. `advance` follows each block, and may raise to stop.

    It is given the bytes read, and the rows kept by the fullest lane and by all.
    """
    path = entries[0].path
    file, line = TextFile(path, threads=threads), 1
    seen: dict[str, set[str]] = {}
    named, reads, row_count = [], Counter[bool](), 0
    try:
        with closing(file.blocks()) as blocks:
            head, first = read_head(path, blocks)
            layout, line = recognise(head, entries[0].format), head.line
            contents = survey(head, layout, first)
            choices = [
                Choice(e, selection, layout, contents, wanted) for selection in wanted.selections for e in entries
            ]
            _refuse_shared_reads(choices)
            batch_rows = _WAITING_ROWS // len(choices)
            lanes = [Lane(each, SortedRows(slabs, batch_rows), layout.notes + each.notes, seen) for each in choices]
            sifter = Sifter(head, layout, choices, wanted)
            texts = ((text, file.consumed) for text in sifter.whole_sites(itertools.chain([first], blocks)))
            del first
            with closing(threaded_map(lambda item: (sifter(item[0]), item[1]), texts, threads)) as parsed:
                for sifted, consumed in parsed:
                    for lane, rows, left_out in zip(lanes, sifted.rows, sifted.left_out, strict=True):
                        lane.rows.add(rows)
                        lane.left_out += left_out
                        if lane.choice.keeps_empty_rows:
                            lane.empty_rows += len(rows.total) - int(np.count_nonzero(rows.total))
                    line, row_count, reads = (
                        line + sifted.line_count,
                        row_count + sifted.row_count,
                        reads + sifted.reads,
                    )
                    for option, found in sifted.seen.items():
                        seen.setdefault(option, set()).update(found)
                    named.append(sifted.chromosomes)
                    if len(named) > 64:
                        named = [distinct_numbers(named)]
                    kept = [len(lane.rows) for lane in lanes]
                    advance(consumed, max(kept), sum(kept))
    except LineError as error:
        raise InputError.at(path, line + error.line, error.problem) from None
    chromosomes = distinct_numbers(named)
    for lane in lanes:
        lane.rows.flush()
        lane.row_count, lane.chromosomes = row_count, chromosomes
        _check_modification(lane.choice, seen.get("mod"))
        _check_genome(lane, reads)
    return lanes


def distinct_numbers(numbers: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    return np.flatnonzero(np.bincount(np.concatenate(numbers)))


def _refuse_shared_reads(choices: Sequence[Choice]) -> None:
    owners: dict[object, Choice] = {}
    for choice in choices:
        if owners.setdefault((choice.selection, choice.part, choice.haplotype), choice) is not choice:
            raise choice.entry.listed_twice()


def _check_modification(choice: Choice, present: set[str] | None) -> None:
    """What the first rows chose by default must hold for all of them."""
    if present and not choice.selection.mod and labels.default_modification(present) != choice.summands[0]:
        raise choice.several_modifications(present)


def _check_genome(lane: Lane, reads: Counter[bool]) -> None:
    genome, path = lane.choice.genome, lane.choice.entry.path
    remedy = "Give the reference that the reads were aligned to"
    if lane.left_out[NOT_IN_GENOME] > reads.total() == 0 or 2 * lane.left_out[NOT_IN_GENOME] > lane.row_count:
        raise InputError.at(path, None, f"most of its rows are on chromosomes that {genome} lacks. {remedy}.")
    if reads[False] > _MOST_OFF_CYTOSINES * reads.total():
        problem = f"{reads[False] / reads.total():.0%} of its reads are where {genome} has no cytosine"
        raise InputError.at(path, None, f"{problem}. {remedy}; if this is it, check whether the file is 0-based.")


def holdings(lanes: Sequence[Lane]) -> str:
    """What files that gave no row do hold, and how to choose it."""
    ways = {"mod": "--mod", "context": "--context", "haplotype": "the sheet's haplotype column"}
    for option, way in ways.items():
        held = set().union(*(lane.seen.get(option, ()) for lane in lanes))
        asked = [lane.choice.summands[:1] if option == "mod" else [getattr(lane.choice, option)] for lane in lanes]
        if held and any(own and held.isdisjoint(own) and own != [None] for own in asked):
            files = "The file holds" if len(lanes) == 1 else "The files hold"
            everything = " --context all keeps every row." if "others" in held else ""
            return f"{files} {listed(sorted(held))}; {way} chooses among them.{everything}"
    return ""
