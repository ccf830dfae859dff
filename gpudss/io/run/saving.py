"""Writing a result and its regions as a run's folder."""

import importlib.metadata
import logging
import platform
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpudss
from gpudss.backend.arrays import namespace, to_host
from gpudss.data.result import Result
from gpudss.data.table import BLOCK_SITES, Rows, chosen
from gpudss.errors import InputError
from gpudss.io.run import folder as layout
from gpudss.io.run import state
from gpudss.io.tables import SITE_FORMATS, write_table
from gpudss.methods import caller_for
from gpudss.options.thresholds import Thresholds
from gpudss.regions.caller import Caller, region_reads, table_engine
from gpudss.runtime.chunk import Chunk, Outcome

log = logging.getLogger(__name__)

_OVERVIEW_SITES, _STRONGEST_SITES = 60_000, 20_000


def table_name(units: str, sites_format: str) -> str | None:
    if sites_format not in SITE_FORMATS:
        raise InputError(f"The sites' format is {sites_format!r}. Choose one of {', '.join(SITE_FORMATS)}.")
    return None if sites_format == "none" else f"{units}.{sites_format}"


def write_run(
    result: Result, thresholds: Thresholds, folder: Path, table: str | None, *, store: str | None = None
) -> dict[str, Any]:
    """A whole run. `store` is where its counts are kept."""
    caller, provenance = caller_for(result, thresholds), result.counts.provenance if result.counts else {}
    record = {"versions": _versions(), **result.info, **provenance, "warnings": list(result.notes)}
    record |= {"columns": result.columns, "threads": table_engine(result).budget.threads, "seconds": result.seconds}
    with layout.replacing_run(folder, record) as stage:
        record["regions"] = write_calls(result, caller, stage) | {"asked": thresholds.given()}
        overview = {f"overview.{name}": values for name, values in _overview(result).items()}
        with table_engine(result).timed("write"):
            if table is not None:
                write_sites(result, stage / table)
            state.write_state(stage, result, overview, store)
    return record


def share(source: Path, target: Path) -> None:
    """A second name for a file that nobody edits, or a copy where the file system has no links."""
    target.parent.mkdir(exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def write_sites(result: Result, path: Path) -> None:
    table, progress = result.table, result.execution.progress

    def rows(span: tuple[int, int]) -> Rows:
        if progress:
            progress("write", span[1], len(table.sites))
        return table.rows(*span)

    write_table(path, rows, table.spans(), table.sites.chromosomes, threads=table_engine(result).budget.threads)


def write_calls(result: Result, caller: Caller, stage: Path) -> dict[str, Any]:
    """The regions and the loci. Returns what run.json says of them."""
    regions, table, engine = caller.regions(result), result.table, table_engine(result)
    for note in regions.notes:
        log.warning("%s", note)

    def loci(span: tuple[int, int]) -> Rows:
        columns = {name: to_host(column[..., slice(*span)]) for name, column in table.columns.items()}
        index = np.flatnonzero(caller.significant(table, columns))
        return caller.ranked(table, table.sites.places(index + span[0]) | chosen(columns, index))[0]

    with engine.timed("write"):
        _write_regions(result, regions.rows, stage)
        spans, threads = table.spans(4 * BLOCK_SITES), engine.budget.threads
        count = write_table(stage / layout.LOCI, loci, spans, table.sites.chromosomes, threads=threads)
    return {
        "count": len(regions.rows["chr"]),
        "loci": count,
        "settings": asdict(caller),
        "note": " ".join(regions.notes),
    }


def _write_regions(result: Result, rows: Rows, stage: Path) -> None:
    chromosomes, count, counts = result.table.sites.chromosomes, len(rows["chr"]), result.counts
    step = max(8 * BLOCK_SITES // (8 + (len(counts.samples) if counts else 0)), 1)
    pieces = [np.arange(start, min(start + step, count)) for start in range(0, max(count, 1), step)]
    write_table(stage / layout.REGIONS, partial(chosen, rows), pieces, chromosomes)
    places = {name: rows[name] for name in ("chr", "start", "end")}
    # Sorted as `sort -k1,1 -k2,2n` would in the C locale, which bedtools, tabix and bedToBigBed all accept.
    alphabetical = np.argsort(np.argsort(np.array(chromosomes, dtype=str)))
    order = np.lexsort((rows["end"], rows["start"], alphabetical[rows["chr"]]))

    def bed(piece: NDArray[np.int64]) -> Rows:
        found, names = chosen(places, order[piece]), [f"dmr{row + 1}" for row in order[piece].tolist()]
        return found | {"start": found["start"] - 1, "name": np.array(names, object)}

    write_table(stage / layout.BED, bed, pieces, chromosomes, header=False)
    if counts is not None:
        reads = region_reads(result, places)

        def samples(piece: NDArray[np.int64]) -> Rows:
            x, n = reads(piece)
            kinds = {"meth": np.divide(x, n, out=np.full(n.shape, np.nan), where=n > 0), "reads": n}
            return chosen(places, piece) | {
                f"{kind}.{sample}": row
                for kind, values in kinds.items()
                for sample, row in zip(counts.samples, values, strict=True)
            }

        write_table(stage / layout.SAMPLES, samples, pieces, chromosomes)


def _overview(result: Result) -> dict[str, NDArray[Any]]:
    """Every site under a p-value that about _STRONGEST_SITES pass, and an even sample of the others."""
    table = result.table
    reads = {name: table.columns[name] for name in ("stat", "diff") if name in table.columns}
    reads["pval"] = table.columns[table.pval]
    stride = -(-len(table.sites) // _OVERVIEW_SITES) or 1

    def gather(strong: float) -> NDArray[np.float64]:
        pick = partial(_pick, names=list(reads), stride=stride, strong=strong)
        return np.hstack(table_engine(result).run("write", pick, width=6, reads=reads, counts=False)[1])

    found, strong = gather(0.0), 0.0
    if stride > 1 and found.shape[1]:
        strong = float(np.sort(found[-1])[min(_STRONGEST_SITES // stride, found.shape[1] - 1)])
        found = gather(strong)
    at = table.sites.places(found[0].astype(np.int64))
    places = {"chr": at["chr"], "pos": at["pos" if "pos" in at else "start"]}
    return places | dict(zip(reads, found[1:], strict=True)) | {"weight": np.where(found[-1] < strong, 1, stride)}


def _pick(chunk: Chunk, *, names: list[str], stride: int, strong: float) -> Outcome:
    xp, pvals = namespace(chunk.keys), chunk["pval"]
    chosen = pvals < strong
    if (first := -chunk.start % stride) < chunk.size:
        chosen[first::stride] = ~xp.isnan(pvals[first::stride])
    index = xp.nonzero(chosen)[0]
    columns = [xp.astype(index + chunk.start, xp.float64), *(xp.take(chunk[name], index) for name in names)]
    return {}, to_host(xp.stack(columns))


def _versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "numba", "polars")}
    return {"gpudss": gpudss.__version__, "python": platform.python_version(), **libraries}
