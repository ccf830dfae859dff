"""Gene models from GTF, GFF3 and BED files."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np

from gpudss.data.sites import MAX_POSITION
from gpudss.errors import InputError
from gpudss.io.bed import bed_rows
from gpudss.io.join.chromosomes import common_name
from gpudss.io.text import TextFile

if TYPE_CHECKING:
    import pandas as pd

_GENE_ID, _TRANSCRIPT_ID, _GENE_NAME = (
    re.compile(rf'{key}(?<!\w{key}) +"?([^";]*)') for key in ("gene_id", "transcript_id", "gene_name")
)
_NCBI_NAME = re.compile(r'; *gene +"([^"]*)')


class Gene(NamedTuple):
    name: str
    start: int
    end: int
    strand: str
    exons: list[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Genes:
    """Genes in genome order and their exons, with 1-based inclusive coordinates."""

    path: Path
    table: "pd.DataFrame"  # chr, start, end, strand, name, id
    exons: "pd.DataFrame"  # gene (a row of `table`), start, end

    def __repr__(self) -> str:
        return f"<Genes: {len(self.table):,} from {self.path.name}>"

    def check_chromosomes(self, chromosomes: Iterable[str]) -> None:
        """Raise where the counts, whose `chromosomes` these are, and the genes name them differently."""
        check_chromosomes(self.path, self.table["chr"].unique(), chromosomes)

    def within(self, chromosome: str, left: int, right: int) -> list[Gene]:
        """The genes that touch a stretch, with their exons that do."""
        table, exons, found = self.table, self.exons, []
        starts, ends = table["start"].to_numpy(), table["end"].to_numpy()
        names, strands, chromosomes = (table[column].array for column in ("name", "strand", "chr"))
        owners, bounds = exons["gene"].to_numpy(), [exons[column].to_numpy() for column in ("start", "end")]
        for row in np.flatnonzero((starts <= right) & (ends >= left)).tolist():
            if chromosomes[row] == chromosome:
                own = slice(*owners.searchsorted([row, row + 1]))
                parts = zip(*(column[own].tolist() for column in bounds), strict=True)
                seen = [(start, end) for start, end in parts if start <= right and end >= left]
                found.append(Gene(names[row], int(starts[row]), int(ends[row]), strands[row], seen))
        return found


def check_chromosomes(path: str | PathLike[str], own: Iterable[str], counted: Iterable[str]) -> None:
    """Raise where a file's `own` chromosomes are not named as the `counted` ones are."""
    names, mine = list(counted), dict.fromkeys(own)
    # Unplaced scaffolds often have one name in both conventions, so a name in common proves nothing.
    aliases = {common_name(name): name for name in mine}
    clashes = [
        (aliases[common_name(name)], name) for name in names if name not in mine and common_name(name) in aliases
    ]
    if names and not any(name in mine for name in names):
        clashes.append((next(iter(mine)), names[0]))
    if clashes:
        raise InputError.at(
            path,
            None,
            f"chromosomes have names like {clashes[0][0]!r} here but like {clashes[0][1]!r} in the counts. Use a "
            "file made for the genome that the reads were aligned to, or rename its first column.",
        )


@dataclass(slots=True)
class _Model:
    chr: str
    start: int
    end: int
    strand: str
    id: str
    name: str = ""
    exons: "array[int]" = field(default_factory=lambda: array("q"))  # starts and ends, alternating


class _BadLineError(Exception):
    """A line's number and what is wrong with it."""


def read_genes(path: "str | PathLike[str] | Genes") -> Genes:
    """Genes from a .gtf, .gff3, .gff or .bed file, plain or gzipped. Each BED row is one gene."""
    if isinstance(path, Genes):
        return path
    path = Path(path)
    kind = Path(path.stem if path.suffix.lower() in (".gz", ".bgz") else path).suffix.lower()
    if kind not in _PARSERS:
        raise InputError.at(path, None, "the name does not give the format. End it in .gtf, .gff3 or .bed[.gz].")
    try:
        models = _PARSERS[kind](path)
    except _BadLineError as error:
        raise InputError.at(path, *error.args) from None
    if not models:
        raise InputError.at(path, None, "holds no genes. Give gene or exon rows, in the format that its name ends in.")
    return _tabulate(path, sorted(models, key=lambda model: (model.chr, model.start, model.end, model.id)))


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each data line's number and fields."""
    for number, line in TextFile(path).lines():
        if line.startswith("##FASTA"):
            return
        if not line.startswith(("#", "track ", "browser ")) and line and not line.isspace():
            yield number, line.split("\t")


def _strand(number: int, strand: str) -> str:
    if strand not in ("+", "-", ".", "?"):
        raise _BadLineError(number, f"the strand is {strand!r}. Give +, - or a dot.")
    return "." if strand == "?" else strand


def _feature(number: int, row: list[str]) -> tuple[int, int, str]:
    """The start, end and strand of a row of GTF or GFF3."""
    if len(row) < 9:
        raise _BadLineError(number, f"there are {len(row)} columns. GTF and GFF3 have 9, separated by tabs.")
    start, end = (int(row[3]), int(row[4])) if row[3].isdecimal() and row[4].isdecimal() else (0, 0)
    if not 1 <= start <= end <= MAX_POSITION:
        raise _BadLineError(number, f"{row[3]!r} to {row[4]!r} is no interval. Give a start from 1, then the end.")
    return start, end, _strand(number, row[6])


def _gtf(path: Path) -> list[_Model]:
    parts: dict[tuple[str, str, str, str], _Model] = {}
    part, names = _Model("", 0, 0, "", ""), "\n"
    for number, row in _rows(path):
        start, end, strand = _feature(number, row)
        # A transcript's rows mostly follow each other and start their attributes alike, which saves the searches.
        if not (row[8].startswith(names) and row[0] == part.chr and strand == part.strand):
            if not (gene := _GENE_ID.search(row[8])):
                raise _BadLineError(number, "there is no gene_id. If this is GFF3, end the file's name in .gff3.")
            transcript = _TRANSCRIPT_ID.search(row[8])
            names = (row[8] + "\n")[: max(gene.end(), transcript.end()) + 1] if transcript else "\n"
            if (key := (row[0], strand, gene[1], transcript[1] if transcript else "")) not in parts:
                name = _GENE_NAME.search(row[8]) or _NCBI_NAME.search(row[8])
                parts[key] = _Model(row[0], start, end, strand, gene[1], name[1] if name else "")
            part = parts[key]
        if start < part.start:
            part.start = start
        if end > part.end:
            part.end = end
        if row[2] == "exon":
            part.exons.extend((start, end))
    # Only transcripts that overlap are joined: UCSC gives one gene_id to copies that lie far apart.
    genes: list[_Model] = []
    for part in sorted(parts.values(), key=lambda part: (part.chr, part.strand, part.id, part.start)):
        last = genes[-1] if genes else None
        if last and (last.chr, last.strand, last.id) == (part.chr, part.strand, part.id) and part.start <= last.end:
            last.end, last.name = max(last.end, part.end), last.name or part.name
            last.exons.extend(part.exons)
        elif part.id:
            genes.append(part)
    return genes


def _gff3(path: Path) -> list[_Model]:
    roots: dict[tuple[str, str], _Model] = {}
    genes: set[tuple[str, str]] = set()
    parents: dict[tuple[str, str], tuple[str, str]] = {}
    exons: dict[tuple[str, str], tuple[int, array[int]]] = {}  # by parent, with the first one's line
    for number, row in _rows(path):
        start, end, strand = _feature(number, row)
        if row[2] == "CDS" or row[2].endswith(("UTR", "codon")):
            continue
        tags = dict(tag.strip().split("=", 1) for tag in row[8].split(";") if "=" in tag)
        key, parent = (row[0], tags.get("ID", f"line {number}")), tags.get("Parent")
        if row[2] == "exon" and parent:
            for each in parent.split(","):
                exons.setdefault((row[0], each), (number, array("q")))[1].extend((start, end))
        elif parent and not row[2].endswith("gene"):
            parents[key] = (row[0], parent.split(",")[0])
        elif "ID" in tags or "Name" in tags:
            name = tags.get("gene_name") or tags.get("Name", "")
            identity = unquote(tags.get("gene_id") or tags.get("ID", name))
            root = roots.setdefault(key, _Model(unquote(row[0]), start, end, strand, identity, unquote(name)))
            root.start, root.end = min(root.start, start), max(root.end, end)
            if row[2].endswith("gene"):  # pseudogene, ncRNA_gene and the like
                genes.add(key)
    for key, (number, bounds) in exons.items():
        seen = set()
        while key in parents and key not in seen:
            seen.add(key)
            key = parents[key]
        if key not in roots:
            raise _BadLineError(number, f"this exon's Parent leads to {key[1]!r}, which is no gene here. Add its row.")
        roots[key].exons.extend(bounds)
    return [root for key, root in roots.items() if key in genes or root.exons]


def _bed(path: Path) -> list[_Model]:
    genes = []
    for number, start, end, row in bed_rows(path):
        strand = _strand(number, row[5] if len(row) > 5 else ".")
        name = row[3] if len(row) > 3 and row[3] not in ("", ".") else f"{row[0]}:{start}-{end}"
        genes.append(gene := _Model(row[0], start, end, strand, name))
        if len(row) >= 12:
            sizes, offsets = (column.rstrip(",").split(",") for column in row[10:12])
            if len(sizes) != len(offsets) or not all(text.isdecimal() for text in sizes + offsets):
                raise _BadLineError(number, "columns 11 and 12 are not BED12's blocks. Keep only the first 6 columns.")
            for size, offset in zip(map(int, sizes), map(int, offsets), strict=True):
                if not size or start + offset + size - 1 > end:
                    raise _BadLineError(number, "a block is empty or ends after the gene. Count blocks from its start.")
                gene.exons.extend((start + offset, start + offset + size - 1))
    return genes


_PARSERS: dict[str, Callable[[Path], list[_Model]]] = {".gtf": _gtf, ".gff3": _gff3, ".gff": _gff3, ".bed": _bed}


def _tabulate(path: Path, models: list[_Model]) -> Genes:
    import pandas as pd

    rows = [(gene.chr, gene.start, gene.end, gene.strand, gene.name or gene.id, gene.id) for gene in models]
    bounds = np.frombuffer(b"".join(gene.exons for gene in models), np.int64).reshape(-1, 2)
    owners = np.repeat(np.arange(len(models)), [len(gene.exons) // 2 for gene in models])
    exons = pd.DataFrame({"gene": owners, "start": bounds[:, 0], "end": bounds[:, 1]})
    table = pd.DataFrame(rows, columns=["chr", "start", "end", "strand", "name", "id"])
    return Genes(path, table, exons.drop_duplicates().sort_values(["gene", "start"], ignore_index=True))
