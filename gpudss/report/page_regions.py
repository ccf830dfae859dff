"""What the page shows of the regions: all their rows, each sample's level in them, and the strongest ones' sites."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.io.genes import Genes
from gpudss.io.names import short_names
from gpudss.report.groups import Groups
from gpudss.report.packing import listed
from gpudss.report.page_samples import look
from gpudss.report.region_view import view_region
from gpudss.report.reported import Reported
from gpudss.stats.pooled import fraction

if TYPE_CHECKING:
    import pandas as pd

# A cell is one sample in a region, or at a point of a region's figure. Every region and its levels are always packed.
# What they leave of ROOM decides how finely, and how many of the first regions also have their sites.
ROOM = 10_500_000  # bytes: 15 MB less the libraries and the other sections
_REGION_BYTES, _LEVEL_BYTES, _READS_BYTES = 70, 1.2, 3  # of a row, a cell's level to 2 decimals, and a cell's reads
LEVEL_CELLS = 50_000_000  # what a browser can hold; later regions have no levels
SITE_REGIONS, _POINTS = (50, 300), (60, 300)  # the least and the most
_GENES_DRAWN, _EXONS_DRAWN = 60, 400

_TITLES = {
    "diff.Methy": "Difference", "name": "Name", "qval": "q-value", "meanMethy1": "{}", "meanMethy2": "{}",
    "direction": "Direction", "kind": "Kind", "feature": "Feature", "length": "Length (bp)", "nCG": "Sites",
    "diff.lower": "95% interval, from", "diff.upper": "95% interval, to", "beyond.shift": "Beyond global shift",
    "distance": "From nearest gene start (bp)", "areaStat": "Summed statistic",
}  # fmt: skip
_FILTERED = ("direction", "kind", "beyond.shift")  # each has a menu
_GENE_COLUMNS = ("gene", "gene_id", "gene_strand", "feature_gene", "covered_genes")


def with_direction(regions: "pd.DataFrame", test: Mapping[str, Any]) -> "pd.DataFrame":
    """DSS's tables give a region's direction only by its sign, and a test among several groups has none."""
    if not test["signed"]:
        return regions.drop(columns="direction", errors="ignore")
    if "direction" in regions:
        return regions
    rising = regions["diff.Methy" if "diff.Methy" in regions else "areaStat"] > 0
    return regions.assign(direction=np.where(rising, *(f"higher in {label}" for label in test["labels"])))


def sides(regions: "pd.DataFrame", test: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Both directions with their numbers of regions, coloured as the group that is higher; or all regions as one."""
    if not test["signed"]:
        return [{"label": "", "short": "Regions", "count": len(regions), **look(0)}]
    return [
        {"label": f"higher in {label}", "short": f"higher in {short}", **look(k)}
        | {"count": int((regions["direction"] == f"higher in {label}").sum())}
        for k, (label, short) in enumerate(zip(test["labels"], short_names(test["labels"]), strict=True))
    ]


def region_data(
    reported: Reported, regions: "pd.DataFrame", groups: Groups, genes: Genes | None
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The data for the page's JSON, and its arrays. `regions` are the reported ones, with directions and genes."""
    number, start, end = reported.places
    samples = len(reported.counts.samples)
    spare = max(int((ROOM - len(regions) * (_REGION_BYTES + samples * _LEVEL_BYTES)) / _READS_BYTES / samples), 0)
    with_reads = min(len(regions), max(spare // 3, SITE_REGIONS[1]))  # `spare` counts rows or points of all samples
    decimals, (x, n) = 3 if with_reads == len(regions) else 2, reported.region_reads(LEVEL_CELLS // samples)
    levels = np.empty(n.shape[::-1], np.uint16)
    for j in range(samples):  # 0 stands for no reads
        levels[:, j] = np.nan_to_num(np.rint(fraction(x[j], n[j]) * 10**decimals) + 1)
    reads = n[:, :with_reads].T
    sites, site_x, site_n = _strongest(reported, groups, genes, spare - with_reads)
    data = {"chr": listed(number), "start": listed(start), "end": listed(end), "decimals": decimals, "sites": sites}
    data |= {"columns": _columns(regions, reported.record["test"]), **_gene_lists(regions)}
    return data, {"levels": levels, "reads": reads, "site-methylated": site_x, "site-reads": site_n}


def _columns(regions: "pd.DataFrame", test: Mapping[str, Any]) -> list[dict[str, Any]]:
    labels = short_names(test["labels"], 24) if test["signed"] else ["Highest", "Lowest"]
    titles = _TITLES | dict(zip(("meanMethy1", "meanMethy2"), labels, strict=False))
    owners = {"": "all", **dict(zip("12", labels, strict=False))}
    for stem, title in (("reads", "Reads"), ("covered", "Samples with reads")):
        ends = [name.removeprefix(stem) for name in regions if name.startswith(stem) and name not in _GENE_COLUMNS]
        titles |= {stem + end: f"{title}, {owners.get(end, end[1:])}" for end in ends}
    columns = []
    for name in dict.fromkeys([*(name for name in titles if name in regions), *regions]):
        if name in ("chr", "start", "end", *_GENE_COLUMNS) or (values := regions[name]).isna().all():
            continue
        column: dict[str, Any] = {"name": name, "title": titles.get(name, name)}
        if values.dtype.kind in "iuf":
            whole = values.dtype.kind != "f"
            numbers = values.astype(object).where(values.notna(), None).tolist() if whole else listed(values)
            columns.append(column | {"kind": "number", "values": numbers})
            continue
        values = values.map({True: "yes", False: "no"}) if values.dtype.kind == "b" else values
        column |= {"kind": "text", "values": values.astype(object).where(values.notna(), None).tolist()}
        columns.append(column | ({"levels": sorted(values.dropna().unique())} if name in _FILTERED else {}))
    return columns


def _gene_lists(regions: "pd.DataFrame") -> dict[str, Any]:
    """Each region's genes: a block's are those that it covers; any other's include its feature's and the nearest."""
    if "covered_genes" not in regions:
        return {}
    table = regions[["feature", "feature_gene", "covered_genes", "gene", "gene_id"]].astype(object).fillna("")
    genes, other_names = [], []
    for feature, holder, covered, nearest, identity in table.itertuples(index=False):
        names = covered.split(",") if feature == "block" else [holder, *covered.split(","), nearest]
        genes.append([name for name in dict.fromkeys(names) if name])
        other_names.append([identity] if identity and identity != nearest and nearest in names else [])
    return {"genes": genes, "otherNames": other_names}


def _strongest(
    reported: Reported, groups: Groups, genes: Genes | None, room: int
) -> tuple[Any, NDArray[Any], NDArray[Any]]:
    """The first regions' figures by row, and their methylated and total reads end to end, in `room` points."""
    counts = reported.counts
    points = int(np.clip(room // SITE_REGIONS[1], *_POINTS))
    count = int(np.clip(room // points, *SITE_REGIONS))
    number, start, end = (column[:count].tolist() for column in reported.places)
    figures, offset, x, n = {}, 0, [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for row in np.lexsort((start, number)).tolist():  # in the genome's order, in which the counts are stored
        chromosome = counts.sites.chromosomes[number[row]]
        view = view_region(counts, (chromosome, start[row], end[row]), groups, points=points)
        near = [] if genes is None else genes.within(chromosome, view.left, view.right)
        exons = sum(len(gene.exons) for gene in near) <= _EXONS_DRAWN
        drawn = near[:: len(near) // _GENES_DRAWN + 1]
        figures[row] = {
            "left": view.left, "right": view.right, "pooled": view.pooled, "offset": offset,
            "pos": listed(view.pos.round().astype(np.int64)),
            "lines": [[listed(pos.round(), 10), listed(level.round(3))] for pos, level in view.lines],
            "genes": [gene._asdict() | ({} if exons else {"exons": []}) for gene in drawn],
            "geneCount": len(near),
        }  # fmt: skip
        offset += view.n.size
        x.append(view.x.ravel())
        n.append(view.n.ravel())
    return figures, np.concatenate(x), np.concatenate(n)
