"""The genes at and near regions, and the part of the genome that was tested."""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import KEY_SHIFT, MAX_POSITION, POSITION_MASK
from gpudss.errors import InputError
from gpudss.io.genes import Genes, read_genes
from gpudss.io.run.folder import SavedRun
from gpudss.io.staging import staged_file
from gpudss.io.tables import FORMULA_START
from gpudss.report.extras import require
from gpudss.report.site_values import site_values

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

PROMOTER = (2000, 500)  # bp before and after a gene's first base
BACKGROUND_GAP = 1000

_log = logging.getLogger(__name__)


def annotate(
    regions: "pa.Table | pd.DataFrame",
    genes: Genes | str | PathLike[str],
    *,
    chromosomes: Iterable[str] | None = None,
) -> "pd.DataFrame":
    """`regions` (chr, start, end; 1-based, inclusive) in their order, with six more columns.

    `gene`, `gene_id` and `gene_strand` are the gene whose first base is nearest. `distance` runs from that base to the
    region's nearer end: negative upstream, positive downstream, 0 if the region holds it. `feature` is the first of
    promoter, exon, intron, gene body (a gene with no exons listed) and intergenic that the region touches, and
    `feature_gene` is the gene it belongs to. `chromosomes` are the genome's names, by default those of the regions.
    """
    require("annotate")
    import bioframe
    import pandas as pd

    frame = regions if isinstance(regions, pd.DataFrame) else regions.to_pandas()
    if not {"chr", "start", "end"} <= set(frame.columns) or (frame["start"] > frame["end"]).any():
        raise InputError("Regions need columns chr, start and end, 1-based, with no start after its end.")
    genes, names = read_genes(genes), frame["chr"].astype(str)
    genes.check_chromosomes(names.unique() if chromosomes is None else chromosomes)
    table, exons = genes.table, genes.exons
    # bioframe loops over chromosomes, so it is given keys on one line, as there may be 100,000 scaffolds.
    bases = pd.factorize(pd.concat([table["chr"], names]))[0].astype(np.int64) + 1 << KEY_SHIFT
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
    far, near = first - sense * PROMOTER[0], first + sense * PROMOTER[1]
    features = {  # a later one overrides an earlier one
        "gene body": (gene_start[~has_exons], gene_end[~has_exons], every[~has_exons]),
        "intron": (gene_start[has_exons], gene_end[has_exons], every[has_exons]),
        "exon": (gene_base[spliced] + exons["start"].to_numpy(), gene_base[spliced] + exons["end"].to_numpy(), spliced),
        "promoter": (np.minimum(far, near), np.maximum(far, near), every),
    }
    feature, holder = np.full(len(frame), "intergenic", object), np.full(len(frame), -1)
    for name, (starts, ends, owner) in features.items():
        region, hit = pairs(bioframe.overlap, starts, ends, how="inner")
        order = np.lexsort((owner[hit], np.abs(distance(region, owner[hit]))))
        touched, best = np.unique(region[order], return_index=True)
        feature[touched], holder[touched] = name, owner[hit[order[best]]]

    def of(column: str, rows: NDArray[np.int64]) -> NDArray[Any]:
        return np.append(table[column].to_numpy(object), [None])[rows]

    return frame.assign(
        gene=of("name", nearest),
        gene_id=of("id", nearest),
        gene_strand=of("strand", nearest),
        distance=pd.arrays.IntegerArray(gap, nearest < 0),
        feature=feature,
        feature_gene=of("name", holder),
    )


def _line(first: NDArray[np.int64], last: NDArray[np.int64]) -> "pd.DataFrame":
    """Inclusive keys as bioframe's half-open intervals."""
    import pandas as pd

    return pd.DataFrame({"chrom": "keys", "start": first - 1, "end": last})


def write_annotation(folder: str | PathLike[str], genes: Genes | str | PathLike[str]) -> list[Path]:
    """Write dmrs.annotated.tsv and background.bed into a run's folder, and return their paths."""
    run = SavedRun(folder)
    table = annotate(run.regions(), genes, chromosomes=run.counts.sites.chromosomes)
    paths = [run.folder / "dmrs.annotated.tsv", run.folder / "background.bed"]
    text = dict.fromkeys(table.select_dtypes(exclude="number"), FORMULA_START)
    with staged_file(paths[0]) as path:
        safe = table.astype(dict.fromkeys(text, "string")).replace(text, "'", regex=True)
        safe.to_csv(path, sep="\t", index=False, na_rep="NA", lineterminator="\n")
    if not run.site_columns:
        _log.warning("The run wrote no site table, so the tested background is not written.")
        return paths[:1]
    with staged_file(paths[1]) as path, path.open("w", encoding="utf-8", newline="\n") as bed:
        names = run.counts.sites.chromosomes
        for first, last in zip(*(keys.tolist() for keys in _background(run, table)), strict=True):
            bed.write(f"{names[first >> KEY_SHIFT]}\t{(first & POSITION_MASK) - 1}\t{last & POSITION_MASK}\n")
    return paths


def _background(run: SavedRun, regions: "pd.DataFrame") -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The first and last key of each stretch of tested sites or given regions. No reported region is cut."""
    base = regions["chr"].astype(str).map(run.counts.sites.numbers).to_numpy(np.int64) << KEY_SHIFT
    parts = [(base + regions["start"].to_numpy(np.int64), base + regions["end"].to_numpy(np.int64))]
    if "pos" in run.site_columns:
        gap = BACKGROUND_GAP
        parts += [_join(keys, keys, gap) for keys, _ in site_values(run, "stat")]
    else:
        gap = 1
        parts += [(first, last) for first, last, _ in site_values(run, "stat", ("start", "end"))]
    first, last = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(first)
    return _join(first[order], np.maximum.accumulate(last[order]), gap)


def _join(first: NDArray[np.int64], last: NDArray[np.int64], gap: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    cuts = np.flatnonzero(first[1:] - last[:-1] > gap)
    return np.append(first[:1], first[cuts + 1]), np.append(last[cuts], last[-1:])
