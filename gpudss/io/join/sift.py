"""The blocks of one file to the rows that each of its choices keeps."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import pack_keys
from gpudss.data.storage import compact_dtype
from gpudss.io.fields import split_fields
from gpudss.io.formats import labels, values
from gpudss.io.formats.catalogue import UNITED
from gpudss.io.formats.head import Head
from gpudss.io.formats.layout import FileLayout
from gpudss.io.formats.parse import Columns, Parser
from gpudss.io.join import selection
from gpudss.io.join.rows import NO_ROWS, SampleRows
from gpudss.io.join.wanted import STRAND_GAP, Choice, Contents, Wanted

_CONTEXTS = (*labels.CONTEXTS, "")  # by their numbers in arrays
_GAPS = np.array([STRAND_GAP.get(name, 0) for name in _CONTEXTS], np.uint8)
_SURVEYED_BYTES = 1 << 20
_SITE_BYTES = 1 << 15  # more than one position's rows can have, with every strand, modification and motif


def survey(head: Head, layout: FileLayout, block: bytes) -> Contents:
    """What a file holds, by its first block."""
    places = layout.columns
    first = {role: {row[places[role]] for row in head.whole_rows} for role in ("haplotype", "strand") if role in places}
    haplotypes = set(map(labels.haplotype, first.get("haplotype", ())))
    stranded = not layout.format.merged and any(map(labels.strand_of, first.get("strand", ())))
    if "code" not in places:
        codes = [part for part in layout.parts if part and labels.is_smooth(part) and "+" not in part]
        return Contents(codes, haplotypes, stranded, other_modifications=False, miscalls=False)
    roles = {places[role]: role for role in ("chr", "code", "total", "otherwise", "mismatched") if role in places}
    columns = Parser(head, roles)(block[: block.find(b"\n", _SURVEYED_BYTES) + 1 or len(block)])
    numbers = {roles[place]: column for place, column in columns.numbers.items()}
    # Under 1% of the rows of a pileup at a motif are such, at variants. Without a motif, every read's errors add more.
    miscalled = np.count_nonzero(numbers["mismatched"] > numbers["total"]) if "mismatched" in numbers else 0
    others = "otherwise" in numbers and bool(numbers["otherwise"].any())
    miscalls = bool(miscalled >= max(0.05 * columns.row_count, 20))
    return Contents(columns.labels[places["code"]].names, haplotypes, stranded, others, miscalls)


@dataclass
class Sifted:
    """The rows that each choice keeps from a block, in the file's order, and an account of the rest."""

    line_count: int
    row_count: int
    chromosomes: NDArray[np.int64]  # the numbers of all that the block names
    rows: list[SampleRows] = field(default_factory=list)
    left_out: list[Counter[str]] = field(default_factory=list)
    seen: dict[str, set[str]] = field(default_factory=dict)  # the labels in the rows, by the option that chooses them
    reads: Counter[bool] = field(default_factory=Counter)  # by whether the genome has a cytosine there


class Sifter:
    """Parses each block of a file once for all its choices, on any thread."""

    def __init__(self, head: Head, layout: FileLayout, choices: Sequence[Choice], wanted: Wanted) -> None:
        self.layout, self.choices, self.wanted, self._head = layout, choices, wanted, head
        contents = choices[0].contents
        self.has_motifs = any("," in code for code in contents.codes)
        self.centred = "context:centred" in layout.format.kinds
        roles: dict[int, str] = {}
        for choice in choices:
            needed = {
                "end": False,
                "remainder": False,
                "percent": "methylated" not in choice.columns,
                "fraction": "methylated" not in choice.columns,
                "otherwise": choice.any_modification or "total" not in choice.columns,
                "mismatched": contents.miscalls,
                "haplotype": choice.haplotype,
                "context": not choice.genome,
                "strand": choice.moves_minus or choice.genome or self.has_motifs or self.centred,
            }
            roles |= {place: role for role, place in choice.columns.items() if needed.get(role, True)}
        self._parse = Parser(head, roles, gaps=layout.format.name == UNITED.name)

    def whole_sites(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """The blocks, cut so that the neighbouring rows of one site under several motifs stay in one."""
        held = b""
        for block in blocks:
            if not self.has_motifs:
                yield block
                continue
            lines = (block := held + block)[-_SITE_BYTES:].splitlines(keepends=True)
            sites = [split_fields(line.decode(errors="replace"), self._head.delimiter)[:2] for line in lines]
            held = b"".join(lines[len(lines) - sites.count(sites[-1]) :]) if lines else b""
            yield block[: len(block) - len(held)]
        if held:
            yield held

    def __call__(self, block: bytes) -> Sifted:
        columns = self._parse(block)
        if not columns.row_count:
            count = len(self.choices)
            return Sifted(columns.line_count, 0, NO_ROWS.keys, [NO_ROWS] * count, [Counter()] * count)
        return _Block(columns, self).sifted()


class _Block:
    """What the rows of one block are. Each thing is worked out once, and only if a choice needs it."""

    def __init__(self, columns: Columns, sifter: Sifter) -> None:
        self._columns, self._sifter, self._format = columns, sifter, sifter.layout.format
        places = sifter.layout.columns
        self._labels = {role: columns.labels[place] for role, place in places.items() if place in columns.labels}
        self._pos = values.positions(columns, places["pos"], self._format)
        names, index = self._labels["chr"]
        numbers = sifter.wanted.chromosomes.numbers(names)
        firsts = pack_keys(numbers, 0)
        self._keys = self._pos + (firsts[0] if len(names) == 1 else firsts.take(index))
        self._sifted = Sifted(columns.line_count, columns.row_count, numbers)

    def sifted(self) -> Sifted:
        for role, option, name in (("code", "mod", labels.modification), ("haplotype", "haplotype", labels.haplotype)):
            if role in self._labels:
                self._sifted.seen[option] = {name(label) or label for label in self._labels[role].names}
        for choice in self._sifter.choices:
            self._add(choice)
        return self._sifted

    def _add(self, choice: Choice) -> None:
        methylated, total = values.reads(self._columns, choice.columns, any_modification=choice.any_modification)
        keys, kept = self._keys, np.ones(len(total), bool)
        left_out = selection.sift(kept, self._unwanted(choice, total, kept))
        dtype = compact_dtype(total.max())
        if len(choice.summands) > 1 and "code" in self._labels:
            total = total * (self._summand(choice) == 0)
        if choice.moves_minus:
            gaps = _GAPS.take(self._contexts(choice)) if choice.has_context else np.uint8(choice.gap)
            shift = ((self._reference[0] if choice.genome else self._strands) < 0) * gaps
            keys = keys - shift * (self._pos > shift)
        rows = SampleRows(keys, methylated.astype(dtype), total.astype(dtype))
        self._sifted.rows.append(rows.take(np.flatnonzero(kept)) if left_out else rows)
        self._sifted.left_out.append(left_out)

    def _unwanted(
        self, choice: Choice, total: NDArray[Any], kept: NDArray[np.bool_]
    ) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Each reason for leaving rows out, with the rows that it applies to. `kept` follows what has been left."""
        if "code" in self._labels:
            yield selection.OTHER_MODIFICATION, self._summand(choice) < 0
        if choice.haplotype:
            column = self._labels["haplotype"]
            if not all(map(labels.haplotype, column.names)):
                unknown = column.each(lambda name: not labels.haplotype(name))
                self._columns.refuse(unknown, "the haplotype is not Total, hap1 or hap2. Mend or remove the row.")
            yield selection.OTHER_HAPLOTYPE, column.each(lambda name: labels.haplotype(name) != choice.haplotype)
        if choice.contents.miscalls:
            yield selection.MISCALLED, self._columns.numbers[choice.columns["mismatched"]] > total
        if choice.genome:
            strands, _, absent = self._reference
            yield selection.NOT_IN_GENOME, absent
            wrong = (strands == 0) | (strands * self._strands < 0) if choice.contents.stranded else strands == 0
            for cytosine in (True, False):
                self._sifted.reads[cytosine] += int(total.sum(where=kept & (wrong != cytosine), dtype=np.uint64))
            yield selection.NO_CYTOSINE, wrong
        if choice.context not in (None, "all") and (choice.has_context or choice.context != self._format.context):
            contexts = self._contexts(choice)
            if contexts is not None:
                other = contexts != _CONTEXTS.index(choice.context)
                if not (kept & ~other).any():
                    found = np.flatnonzero(np.bincount(contexts[kept])).tolist()
                    self._sifted.seen.setdefault("context", set()).update(_CONTEXTS[n] or "others" for n in found)
                yield selection.OTHER_CONTEXT, other
        if self._sifter.has_motifs:
            tags = (self._keys * 2 + (self._strands < 0)) * len(choice.summands) + self._summand(choice)
            yield selection.OTHER_MOTIF, _repeats(tags, kept)
        if not choice.keeps_empty_rows:
            yield selection.NO_READS, total == 0
        yield from self._misplaced

    def _summand(self, choice: Choice) -> NDArray[np.int8]:
        """Each row's place among the modifications that the choice adds up; -1 for none."""
        places = {name: place for place, name in enumerate(choice.summands)}
        return self._labels["code"].each(lambda code: places.get(labels.modification(code), -1), np.int8)

    def _contexts(self, choice: Choice) -> Any:
        """Each row's context as a number; None if nothing shows it."""
        if choice.genome:
            return self._reference[1]
        if choice.has_context:
            return self._labelled_contexts
        own = self._format.context
        return np.full(len(self._keys), _CONTEXTS.index(own), np.uint8) if own else None

    @cached_property
    def _labelled_contexts(self) -> NDArray[np.uint8]:
        if "context" not in self._labels:
            return self._labels["code"].each(lambda code: _CONTEXTS.index(labels.motif_context(code) or ""), np.uint8)
        column, before = self._labels["context"], "C" * ("context:next" in self._format.kinds)
        if not all(map(str.isascii, column.names)):
            self._columns.refuse(
                ~column.each(str.isascii), "the context is not in plain letters. Mend or remove the row."
            )
        if not self._sifter.centred:
            return column.each(lambda label: _CONTEXTS.index(labels.context_of(before + label)), np.uint8)
        table = [_CONTEXTS.index(labels.centred_context(name, side)) for name in column.names for side in (False, True)]
        return np.array(table, np.uint8).take(2 * column.places.astype(np.int64) + (self._strands < 0))

    @cached_property
    def _strands(self) -> NDArray[np.int8]:
        return self._labels["strand"].each(labels.strand_of, np.int8)

    @cached_property
    def _reference(self) -> tuple[NDArray[np.int8], NDArray[np.uint8], NDArray[np.bool_]]:
        assert self._sifter.wanted.genome
        return self._sifter.wanted.genome.look_up(*self._labels["chr"], self._pos)

    @cached_property
    def _misplaced(self) -> list[tuple[str, NDArray[np.bool_]]]:
        return list(self._sifter.wanted.places.unwanted(self._keys))


def _repeats(tags: NDArray[np.int64], kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The kept rows whose tag an earlier kept row has."""
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(tags[rows], kind="stable")]
    repeated = np.zeros(len(tags), bool)
    repeated[rows[1:]] = tags[rows[1:]] == tags[rows[:-1]]
    return repeated
