"""The columns of any format to sites and counts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import KEY_SHIFT, MAX_POSITION, POSITION_MASK
from gpudss.data.storage import MAX_DEPTH, compact_dtype
from gpudss.errors import InputError
from gpudss.io.fields import listed, split_fields
from gpudss.io.formats import labels
from gpudss.io.formats.catalogue import DSS
from gpudss.io.formats.head import Head
from gpudss.io.formats.parse import Columns, Labels, Parser
from gpudss.io.formats.recognise import Layout
from gpudss.io.join import selection
from gpudss.io.join.chromosomes import Chromosomes

_MOTIFS = 200  # more rows than one position can have, with every strand, modification and motif
_STRAND_GAP = {"CG": 1, "CHG": 2}  # from the plus-strand cytosine of a symmetric context to the minus-strand one


@dataclass(frozen=True)
class Wanted:
    """What the user asks of every file."""

    chromosomes: Chromosomes
    places: selection.Places
    context: str | None = None
    mod: str | None = None
    merge_strands: bool = False


@dataclass
class Rows:
    """The rows kept from a block, in the file's order, and an account of the rest."""

    keys: NDArray[np.int64]
    methylated: NDArray[Any]
    total: NDArray[Any]
    line_count: int
    row_count: int
    chromosomes: NDArray[np.int64]  # the numbers of all that the block names
    left_out: Counter[str] = field(default_factory=Counter)
    codes: list[str] = field(default_factory=list)


class RowReader:
    """Turns the blocks of one file into `Rows`, on any thread."""

    def __init__(self, head: Head, layout: Layout, wanted: Wanted) -> None:
        self._format, self._wanted, self._head = layout.format, wanted, head
        columns = layout.columns
        first = {role: [row[place] for row in head.rows if row[place:]] for role, place in columns.items()}
        self._centred = "context:centred" in layout.format.kinds and 5 in map(len, first["context"])
        self._has_motifs = any("," in code for code in first.get("code", ()))
        self._haplotypes = "total" in map(str.lower, first.get("haplotype", ()))
        self.has_context = "context" in columns or self._has_motifs
        stranded = "strand" in columns and not layout.format.merged
        # Strands are merged row by row where rows have one, and otherwise by pairing neighbours among all samples.
        self._moves_minus = wanted.merge_strands and stranded and bool(set(first["strand"]) - {".", "*"})
        self.needs_pairing = wanted.merge_strands and not layout.format.merged and not self._moves_minus
        self.needs_pairing &= "code" not in columns  # a bedMethyl row without a strand is merged already

        unread = {"end"} | ({"percent", "fraction"} if "methylated" in columns else set())
        if not (self._moves_minus or self._has_motifs or self._centred):
            unread.add("strand")
        self._parse = Parser(head, {role: place for role, place in columns.items() if role not in unread})
        self.mod = self._modification(first.get("code"))
        cytosine = (self.mod or "C").endswith("C")
        self.context = wanted.context or ("CG" if self.has_context and cytosine else layout.format.context)
        self._check_context()
        self.notes = []
        if self.context not in (None, "all") and not (self.has_context or layout.format.context):
            self.notes.append(f"Its rows have no context, so all of them are taken as {self.context}.")

    def _modification(self, codes: list[str] | None) -> str | None:
        asked = self._wanted.mod
        if codes is None:
            if asked not in (None, "5mC"):
                raise self._refusal(f"{self._format.title} does not say which modification it counts. Leave --mod out.")
            return None
        if asked is None and labels.default_modification(codes) is None:
            raise self.several_modifications(codes)
        return asked or labels.default_modification(codes)

    def several_modifications(self, codes: list[str]) -> InputError:
        names = sorted(set(map(labels.modification, codes)))
        return self._refusal(f"it has the modifications {listed(names)}. Choose one with --mod.")

    def _check_context(self) -> None:
        own = self._format.context
        if own and self.context not in (own, "all"):
            raise self._refusal(f"it holds {own} sites only, not {self.context}. Check --context and the file.")
        blind = self.needs_pairing or (self._moves_minus and not self.has_context)
        self._gap = _STRAND_GAP.get(own or self.context or "CG", 0)
        if blind and self._gap != 1 and (self.needs_pairing or not self._gap):
            raise self._refusal(
                f"its rows do not show which cytosines pair up in context {own or self.context}. Drop --merge-strands."
            )

    def _refusal(self, problem: str) -> InputError:
        return InputError.at(self._head.path, None, problem)

    def whole_sites(self, blocks: Iterable[bytearray]) -> Iterator[bytearray]:
        """The blocks, cut so that the neighbouring rows of one site under several motifs stay in one."""
        held = bytearray()
        for block in blocks:
            if not self._has_motifs:
                yield block
                continue
            lines = (held + block).splitlines(keepends=True)
            sites = [split_fields(line.decode(errors="replace"), self._head.delimiter)[:2] for line in lines[-_MOTIFS:]]
            cut = len(lines) - sites.count(sites[-1]) if lines else 0
            yield bytearray().join(lines[:cut])
            held = bytearray().join(lines[cut:])
        if held:
            yield held

    def __call__(self, block: bytearray) -> Rows:
        columns = self._parse(block)
        if not columns.numbers:
            nothing = np.empty(0, np.int64)
            return Rows(nothing, nothing.astype(np.uint8), nothing.astype(np.uint8), columns.line_count, 0, nothing)
        names, index = columns.labels["chr"]
        numbers = self._wanted.chromosomes.numbers(names)
        keys = self._positions(columns)
        keys += numbers[0] << KEY_SHIFT if len(names) == 1 else (numbers << KEY_SHIFT).take(index)
        rows = Rows(keys, *_counts(columns), columns.line_count, len(keys), numbers)
        minus = _each(columns.labels["strand"], labels.MINUS.__contains__) if "strand" in columns.labels else None
        kept = np.ones(len(keys), bool)
        rows.left_out = selection.sift(kept, self._unwanted(columns, rows, minus, kept))
        if self._moves_minus and minus is not None:
            gaps = self._by_context(columns, minus, lambda name: _STRAND_GAP.get(name, 0)) if self.has_context else None
            shift = minus * (self._gap if gaps is None else gaps)
            keys -= shift * ((keys & POSITION_MASK) > shift)
        if rows.left_out:
            chosen = np.flatnonzero(kept)
            rows.keys, rows.methylated, rows.total = (a.take(chosen) for a in (keys, rows.methylated, rows.total))
        dtype = compact_dtype(rows.total.max(initial=0))
        rows.methylated, rows.total = rows.methylated.astype(dtype), rows.total.astype(dtype)
        return rows

    def _positions(self, columns: Columns) -> NDArray[np.int64]:
        pos = columns.numbers["pos"]
        if self._format.zero_based:
            columns.refuse(pos == MAX_POSITION, f"the position is above the limit of {MAX_POSITION:,}. Check the row.")
            return np.add(pos, 1, dtype=np.int64)
        remedy = "--format bismark_zero_report" if self._format.name == "bismark_cytosine_report" else "its --format"
        columns.refuse(
            pos == 0, f"the position is 0, but a {self._format.title} counts from 1. "
            f"If the file is 0-based, give {remedy} or add 1 to every position."
        )  # fmt: skip
        return pos.astype(np.int64)

    def _unwanted(
        self, columns: Columns, rows: Rows, minus: Any, kept: NDArray[np.bool_]
    ) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Each reason for leaving rows out, with the rows that it applies to. `kept` follows what has been left."""
        if code := columns.labels.get("code"):
            rows.codes = code.names
            yield selection.OTHER_MODIFICATION, _each(code, lambda name: labels.modification(name) != self.mod)
        if self._haplotypes:
            yield selection.OTHER_HAPLOTYPE, _each(columns.labels["haplotype"], lambda name: name.lower() != "total")
        if self.has_context and self.context not in (None, "all"):
            yield selection.OTHER_CONTEXT, self._by_context(columns, minus, lambda name: name != self.context)
        if self._has_motifs:
            yield selection.OTHER_MOTIF, _repeats(rows.keys << 1 | minus, kept)
        if self._format.name != DSS.name:  # R keeps such a table's empty rows as sites
            yield selection.NO_READS, rows.total == 0
        yield from self._wanted.places.unwanted(rows.keys)

    def _by_context(self, columns: Columns, minus: Any, value: Callable[[Any], int]) -> NDArray[Any]:
        """`value` of each row's context."""
        if self._has_motifs:
            return _each(columns.labels["code"], lambda code: value(labels.motif_context(code)))
        column = columns.labels["context"]
        if not self._centred:
            return _each(column, lambda label: value(labels.context_of(label)))
        table = np.array([value(labels.centred_context(name, side)) for name in column.names for side in (False, True)])
        return table.take(2 * column.places + minus)


def _each(column: Labels, meaning: Callable[[str], int]) -> NDArray[Any]:
    meanings = [meaning(name) for name in column.names]
    if len(set(meanings)) == 1:
        return np.full(len(column.places), meanings[0])
    return np.array(meanings).take(column.places)


def _repeats(tags: NDArray[np.int64], kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The kept rows whose tag an earlier kept row has."""
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(tags[rows], kind="stable")]
    repeated = np.zeros(len(tags), bool)
    repeated[rows[1:]] = tags[rows[1:]] == tags[rows[:-1]]
    return repeated


def _counts(columns: Columns) -> tuple[NDArray[Any], NDArray[Any]]:
    """Methylated and total reads, from whichever columns the format has."""
    numbers = columns.numbers
    if "unmethylated" in numbers:
        methylated, total = numbers["methylated"], numbers["methylated"] + numbers["unmethylated"]
        columns.refuse(total < methylated, f"the depth is above the limit of {MAX_DEPTH:,}. Check the row.")
        return methylated, total
    total = numbers["total"]
    if "methylated" in numbers:
        methylated = numbers["methylated"]
        problem = (
            "there are more methylated reads ({}) than reads ({}). The total must count all reads: check the columns."
        )
        columns.refuse(methylated > total, problem, methylated, total)
    else:
        role, scale = ("percent", 100) if "percent" in numbers else ("fraction", 1)
        share = numbers[role]
        valid = (share >= 0) & (share <= scale)
        if not valid.all():
            problem = f"the {role} is {{}}, not from 0 to {scale}. Check the row, and --format if many are like it."
            columns.refuse(~valid & (total > 0), problem, share)
            share = np.where(valid, share, 0)
        methylated = np.rint(share * total / scale)
    if (group := numbers.get("group")) is not None:
        columns.refuse(group == 0, "the group has no CpGs. Mend or remove the row.")
        methylated, total = np.rint(methylated / group), np.rint(total / group)
    return methylated, total
