"""The genes at and near regions, and the part of the genome that was tested."""

import logging
from collections.abc import Iterable
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import MAX_POSITION, pack_keys, unpack_keys
from gpudss.data.table import SiteTable
from gpudss.errors import InputError, MissingExtraError
from gpudss.io.genes import Genes, read_genes
from gpudss.io.run.additions import adding
from gpudss.io.run.folder import SavedRun
from gpudss.io.tables import FORMULA_START
from gpudss.report.reported import Reported, tested_rows

if TYPE_CHECKING:
    import pandas as pd

PROMOTER = (2000, 500)  # bp before and after a gene's first base
BACKGROUND_GAP = 1000
BLOCK_LENGTH = 20_000  # where regions have no `kind`, one this long is a block
TABLE, BACKGROUND = "dmrs.annotated.tsv", "background.bed"

_log = logging.getLogger(__name__)


def require_bioframe() -> None:
    """Raise unless the `annotate` extra is installed, without the cost of importing it."""
    if find_spec("bioframe") is None:
        raise MissingExtraError.of("Annotation", "annotate")


def annotate(
    regions: "pd.DataFrame",
    genes: Genes | str | PathLike[str],
    *,
    chromosomes: Iterable[str] | None = None,
) -> "pd.DataFrame":
    """`regions` (chr, start, end; 1-based, inclusive) in their order, with seven more columns.

    `gene`, `gene_id` and `gene_strand` are the gene whose first base is nearest. `distance` runs from that base to the
    region's nearer end: negative upstream, positive downstream, 0 if the region holds it. `feature` is the first of
    promoter, exon, intron, gene body (a gene with no exons listed) and intergenic that the region touches, and
    `feature_gene` is the gene it belongs to; a block's feature is `block`, of no one gene. `covered_genes` lists the
    genes that the region overlaps. `chromosomes` are the genome's names, by default those of the regions.
    """
    require_bioframe()
    import bioframe
    import pandas as pd

    frame = regions if isinstance(regions, pd.DataFrame) else regions.to_pandas()
    if not {"chr", "start", "end"} <= set(frame.columns) or (frame["start"] > frame["end"]).any():
        raise InputError("Regions need columns chr, start and end, 1-based, with no start after its end.")
    genes, names = read_genes(genes), frame["chr"].astype(str)
    genes.check_chromosomes(names.unique() if chromosomes is None else chromosomes)
    table, exons = genes.table, genes.exons
    # bioframe loops over chromosomes, so it is given keys on one line, as there may be 100,000 scaffolds.
    bases = pack_keys(pd.factorize(pd.concat([table["chr"], names]))[0] + 1, 0)
    gene_base, base = bases[: len(table)], bases[len(table) :]
    start, end = base + frame["start"].to_numpy(np.int64), base + frame["end"].to_numpy(np.int64)
    sense = np.where(table["strand"] == "-", -1, 1)
    gene_start, gene_end = gene_base + table["start"].to_numpy(), gene_base + table["end"].to_numpy()
    first = np.where(sense > 0, gene_start, gene_end)

    def distance(region: NDArray[np.int64], gene: NDArray[np.int64]) -> NDArray[np.int64]:
        return (np.clip(first[gene], start[region], end[region]) - first[gene]) * sense[gene]

    def pairs(search: Any, starts: Any, ends: Any, **options: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        if not len(starts) or not len(frame):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        found = search(_line(start, end), _line(starts, ends), return_input=False, return_index=True, **options)
        return found["index"].to_numpy(np.int64), found["index_"].to_numpy(np.int64)

    nearest, gap = np.full(len(frame), -1), np.zeros(len(frame), np.int64)
    distinct, owner = np.unique(first, return_index=True)
    region, hit = pairs(bioframe.closest, distinct, distinct)
    nearest[region], gap[region] = owner[hit], distance(region, owner[hit])
    nearest[np.abs(gap) > MAX_POSITION] = -1  # on another chromosome
    if unplaced := int((nearest < 0).sum()):
        _log.warning("%s has no genes on the chromosomes of %d of the regions.", genes.path, unplaced)

    every, spliced = np.arange(len(table)), exons["gene"].to_numpy()
    has_exons = np.isin(every, spliced)
    promoter_start, promoter_end = promoters(genes)
    features = {  # a later one overrides an earlier one
        "gene body": (gene_start[~has_exons], gene_end[~has_exons], every[~has_exons]),
        "intron": (gene_start[has_exons], gene_end[has_exons], every[has_exons]),
        "exon": (gene_base[spliced] + exons["start"].to_numpy(), gene_base[spliced] + exons["end"].to_numpy(), spliced),
        "promoter": (gene_base + promoter_start, gene_base + promoter_end, every),
    }
    feature, holder = np.full(len(frame), "intergenic", object), np.full(len(frame), -1)
    for name, (starts, ends, owner) in features.items():
        region, hit = pairs(bioframe.overlap, starts, ends, how="inner")
        order = np.lexsort((owner[hit], np.abs(distance(region, owner[hit]))))
        touched, best = np.unique(region[order], return_index=True)
        feature[touched], holder[touched] = name, owner[hit[order[best]]]
    blocks = are_blocks(frame)
    feature[blocks], holder[blocks] = "block", -1

    region, hit = pairs(bioframe.overlap, gene_start, gene_end, how="inner")
    order, covered = np.lexsort((hit, region)), np.full(len(frame), None, object)
    touched, firsts = np.unique(region[order], return_index=True)
    for row, own in zip(touched, np.split(table["name"].to_numpy(object)[hit[order]], firsts[1:]), strict=False):
        covered[row] = ",".join(dict.fromkeys(own))

    def of(column: str, rows: NDArray[np.int64]) -> NDArray[Any]:
        return np.append(table[column].to_numpy(object), [None])[rows]

    return frame.assign(
        gene=of("name", nearest),
        gene_id=of("id", nearest),
        gene_strand=of("strand", nearest),
        distance=pd.arrays.IntegerArray(gap, nearest < 0),
        feature=feature,
        feature_gene=of("name", holder),
        covered_genes=covered,
    )


def are_blocks(regions: "pd.DataFrame") -> NDArray[np.bool_]:
    long = regions["kind"] == "block" if "kind" in regions else regions["end"] - regions["start"] + 1 >= BLOCK_LENGTH
    return long.to_numpy(bool)


def promoters(genes: Genes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first and last base of each gene's promoter."""
    table, (before, after) = genes.table, PROMOTER
    minus, start, end = (table["strand"] == "-").to_numpy(), table["start"].to_numpy(), table["end"].to_numpy()
    return np.where(minus, end - after, start - before).clip(1), np.where(minus, end + before, start + after)


def _line(first: NDArray[np.int64], last: NDArray[np.int64]) -> "pd.DataFrame":
    """Inclusive keys as bioframe's half-open intervals."""
    import pandas as pd

    return pd.DataFrame({"chrom": "keys", "start": first - 1, "end": last})


def write_annotation(folder: str | PathLike[str], genes: Genes | str | PathLike[str]) -> list[Path | str]:
    """Write dmrs.annotated.tsv and background.bed into a run's folder, and return their paths."""
    run, genes = SavedRun(folder), read_genes(genes)
    with adding(run, "annotation", [TABLE, BACKGROUND], genes=genes.path) as stage:
        reported = Reported.of_run(run)
        names, tested = reported.counts.sites.chromosomes, reported.table
        table = annotate(reported.regions, genes, chromosomes=names)
        text = dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), FORMULA_START)
        safe = table.astype(dict.fromkeys(text, "string")).replace(text, "'", regex=True)
        safe.to_csv(stage / TABLE, sep="\t", index=False, na_rep="NA", lineterminator="\n", float_format="%.6g")
        if tested is None:
            _log.warning("The run kept no site table, so the tested background is not written.")
        else:
            (numbers, starts), (_, ends) = map(unpack_keys, _background(tested, *reported.places))
            with (stage / BACKGROUND).open("w", encoding="utf-8", newline="\n") as bed:
                for number, start, end in zip(numbers.tolist(), starts.tolist(), ends.tolist(), strict=True):
                    bed.write(f"{names[number]}\t{start - 1}\t{end}\n")
    return [run.location(name) for name in ([TABLE] if tested is None else [TABLE, BACKGROUND])]


def _background(table: SiteTable, number: Any, start: Any, end: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first and last key of each stretch of tested sites or given regions. No reported region is cut."""
    parts = [(pack_keys(number, start), pack_keys(number, end))]
    bounds, gap = (("pos", "pos"), BACKGROUND_GAP) if "pos" in table.names else (("start", "end"), 1)
    for rows in tested_rows(table, ["chr", *bounds]):
        first, last = (pack_keys(rows["chr"], rows[name]) for name in bounds)
        parts.append(_join(first, last, gap))
    first, last = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(first)
    return _join(first[order], last[order], gap)


def _join(first: NDArray[np.int64], last: NDArray[np.int64], gap: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    last = np.maximum.accumulate(last)
    cuts = np.flatnonzero(first[1:] - last[:-1] > gap)
    return np.append(first[:1], first[cuts + 1]), np.append(last[cuts], last[-1:])
