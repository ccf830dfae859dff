"""What the user asks of every count file, and what that comes to in one file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from gpudss.errors import InputError, listed
from gpudss.io.formats import labels
from gpudss.io.formats.catalogue import DSS, UNITED
from gpudss.io.formats.layout import FileLayout
from gpudss.io.genome import Genome
from gpudss.io.join.chromosomes import Chromosomes
from gpudss.io.join.selection import Places
from gpudss.io.sheet import Entry

STRAND_GAP = {"CG": 1, "CHG": 2}  # from the plus-strand cytosine of a symmetric context to the minus-strand one


class Selection(NamedTuple):
    """A context and a modification that give one `Counts`. None leaves the choice to each file."""

    context: str | None = None
    mod: str | None = None


@dataclass(frozen=True)
class Wanted:
    selections: list[Selection]
    chromosomes: Chromosomes
    places: Places
    genome: Genome | None
    merge_strands: bool
    has_bisulfite: Callable[[], bool]  # whether any file of the study counts 5hmC as methylated


class Contents(NamedTuple):
    """What the first rows of a file show."""

    codes: list[str]  # of modifications, as the rows or the format have them
    haplotypes: set[str | None]
    stranded: bool
    other_modifications: bool  # whether a column counts reads with a modification that is not the row's
    miscalls: bool  # whether many rows are bases that most reads do not have

    @property
    def modifications(self) -> set[str]:
        return set(map(labels.modification, self.codes))


class Choice:
    """The columns and rows of one file that count for one sample under one selection."""

    def __init__(self, entry: Entry, selection: Selection, layout: FileLayout, contents: Contents, wanted: Wanted):
        self.entry, self.selection, self.format, self.contents = entry, selection, layout.format, contents
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self._choose_modification(wanted)
        self.part, self.haplotype = self._own_part(layout)
        self.columns = layout.columns | layout.parts.get(self.part or self.mod or "", {})
        if not {"methylated", "percent", "fraction"} & self.columns.keys():
            raise self._refusal(
                f"it has no column for {self.mod}. It has {listed(list(layout.parts)[1:])}; give one to --mod."
            )
        self._choose_context(wanted)

    def _refusal(self, problem: str) -> InputError:
        return InputError.at(self.entry.path, None, problem)

    def _choose_modification(self, wanted: Wanted) -> None:
        asked, contents, present = self.selection.mod, self.contents, self.contents.modifications
        self.mod = (asked or self.default_modification(present)) if present else None
        if not present and asked not in (None, "5mC", labels.BISULFITE):
            raise self._refusal(
                f"{self.format.title} does not say which modification it counts, so it cannot give {asked}. Leave "
                f"--mod out, or give --mod {labels.BISULFITE}, which is what bisulfite counts."
            )
        # Whether 5mC alone would differ from what bisulfite counts.
        self.has_5hmc = "5hmC" in present or (contents.other_modifications and "5mC" in present)
        if not asked and self.mod == "5mC" and self.has_5hmc and wanted.has_bisulfite():
            self.mod = labels.BISULFITE
        # The first of a sum gives the total; the rows of the others add their modified reads.
        self.summands = self.mod.split("+") if self.mod else []
        cytosines, self.any_modification = set(filter(labels.of_cytosine, present)), False
        if self.mod == labels.BISULFITE and cytosines == {"modC"}:
            self.summands = ["modC"]
        elif self.mod == labels.BISULFITE and cytosines in ({"5mC"}, {"5hmC"}) and contents.other_modifications:
            self.summands, self.any_modification = list(cytosines), True

    def default_modification(self, present: Collection[str]) -> str:
        if (name := labels.default_modification(present)) is None:
            raise self.several_modifications(present)
        return name

    def several_modifications(self, present: Collection[str]) -> InputError:
        return self._refusal(f"it has the modifications {listed(sorted(present))}. Choose one with --mod.")

    def _own_part(self, layout: FileLayout) -> tuple[str, str | None]:
        """The part whose columns are the sample's, or "", and the haplotype whose rows are, or None for all rows."""
        entry, in_rows = self.entry, self.contents.haplotypes
        if layout.samples:
            return str(self._column(layout.samples) + 1), None
        asked = labels.haplotype(entry.haplotype)
        if "hap1" not in layout.parts and len(in_rows) < 2 and labels.BOTH_HAPLOTYPES not in in_rows:
            if entry.sharers > 1 and not in_rows:
                raise entry.listed_twice()
            return "", asked if entry.sharers > 1 else None  # a file for each haplotype has no choice to make
        if asked not in ("hap1", "hap2", labels.BOTH_HAPLOTYPES, *in_rows - {None}):
            if entry.sharers > 1:
                raise entry.error(f"{entry.path} has no haplotype {entry.haplotype!r}. Give 1, 2, or nothing for both.")
            self.doubts.append(f"The haplotype {entry.haplotype!r} is not 1 or 2, so all of its file's reads count.")
            asked = labels.BOTH_HAPLOTYPES
        if asked == labels.BOTH_HAPLOTYPES:
            return "", asked if in_rows & {asked, None} else None  # an unknown label may be the total's
        return ("", asked) if in_rows else (str(asked), None)

    def _column(self, names: tuple[str, ...]) -> int:
        """Which sample of a table this one is, counted from 0."""
        entry = self.entry
        name, numbers = entry.column or entry.sample, tuple(map(str, range(1, len(names) + 1)))
        for known in (names, numbers if entry.column else ()):
            if name in known:
                return known.index(name)
        if not entry.column and len(names) == 1:
            return 0
        if not entry.column and names == numbers and entry.sharers == len(names):
            self.doubts.append(f"{entry.path} numbers its samples, so they are taken in the order of the sheet's rows.")
            return entry.place
        raise entry.error(
            f"{entry.path} holds the samples {listed(list(names))}, and none is named {name!r}. Give each sample's "
            "name or number in that table, in a column of the sheet named column."
        )

    def _choose_context(self, wanted: Wanted) -> None:
        format, asked, contents = self.format, self.selection.context, self.contents
        cytosine, self.rna = labels.of_cytosine(self.mod), labels.shows_rna(contents.modifications)
        self.genome = wanted.genome if cytosine else None
        if wanted.genome and not cytosine:
            self.notes.append("The genome is not used, since the modification is not on cytosine.")
        codes = [code for code in contents.codes if labels.modification(code) in self.summands]
        self.by_motif = any(labels.motif_context(code) is not None for code in codes)
        self.has_context = bool(self.genome or self.by_motif or "context" in self.columns)
        self.context = asked or format.context or ("CG" if self.has_context and cytosine and not self.rna else None)
        asked_of_all = {selection.context or format.context for selection in wanted.selections}
        if format.context and asked_of_all.isdisjoint({format.context, "all"}):
            raise self._refusal(f"it holds {format.context} sites only, not {asked}. Check --context and the file.")
        unlabelled = not (self.has_context or format.context)
        if asked and not cytosine and asked != "all":
            raise self._refusal(f"{self.mod} is not on cytosine, so it has no {asked} sites. Leave --context out.")
        if unlabelled and len(asked_of_all) > 1:
            raise self._refusal("its rows do not show their context. Give --genome FASTA, to tell the contexts apart.")
        if unlabelled and asked not in (None, "all"):
            self.notes.append(f"Its rows have no context, so all of them are taken as {asked}.")
        self.may_mix_contexts = unlabelled and cytosine and not self.rna and asked != "all"

        # Strands are merged row by row where rows have one, and otherwise by pairing neighbours among all samples.
        merging = wanted.merge_strands and not format.merged
        self.moves_minus = merging and bool(contents.stranded or self.genome)
        # A bedMethyl row without a strand is merged already.
        self.needs_pairing = merging and not self.moves_minus and "code" not in self.columns
        self.gap = STRAND_GAP.get(format.context or self.context or "CG", 0)
        if (self.needs_pairing and self.gap != 1) or (self.moves_minus and not self.has_context and not self.gap):
            raise self._refusal(
                f"its rows do not show which cytosines pair up in context {format.context or self.context}. "
                "Drop --merge-strands, or give --genome FASTA."
            )

    @property
    def keeps_empty_rows(self) -> bool:
        """R keeps the rows without reads of a table of counts as sites."""
        return self.format.name in (DSS.name, UNITED.name)
