"""Writing a result and its regions as a run's folder."""

import contextlib
import importlib.metadata
import platform
import shutil
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpudss
from gpudss.analysis.calling import Regions, find_regions, loci, rules_for
from gpudss.backend.arrays import namespace, to_host
from gpudss.data.result import Result
from gpudss.errors import InputError
from gpudss.io.run import folder as layout
from gpudss.io.run import state
from gpudss.io.tables import SITE_FORMATS, Encoder, table_file, write_table
from gpudss.runtime.chunk import Chunk, Outcome
from gpudss.runtime.threads import threaded_map
from gpudss.stats.regions import Rules

_OVERVIEW_SITES, _STRONGEST_SITES = 60_000, 20_000


def save(result: Result, out: str | PathLike[str], *, sites_format: str = "tsv", **thresholds: Any) -> dict[str, Any]:
    """Write the folder that `gpudss run` writes, and return its run.json. `thresholds` are those of `call_dmr`."""
    table = table_name(result.info["settings"]["units"], sites_format)
    layout.check_folder(Path(out), table)
    return write_run(result, rules_for(result, **thresholds), Path(out), table)


def table_name(units: str, sites_format: str) -> str | None:
    if sites_format not in SITE_FORMATS:
        raise InputError(f"The sites' format is {sites_format!r}. Choose one of {', '.join(SITE_FORMATS)}.")
    return None if sites_format == "none" else f"{units}.{sites_format}"


def write_run(
    result: Result,
    rules: Rules,
    folder: Path,
    table: str | None,
    *,
    store: str | None = None,
    sibling: Path | None = None,
) -> dict[str, Any]:
    """A whole run. `store` is where its counts are kept; `sibling` is another test's folder, which has a copy."""
    assert result.counts is not None
    engine, counts = result.engine, result.counts
    record = {"versions": _versions(), **result.info, **counts.provenance, "columns": result.columns}
    record |= {"threads": engine.memory.threads, "seconds": engine.seconds}
    with layout.replacing_run(folder, record) as stage:
        record["regions"] = write_calls(result, rules, stage, table)
        arrays = {f"overview.{name}": values for name, values in _overview(result).items()}
        if result.candidates is not None:
            arrays |= {
                f"runs.{k}": runs for k, runs in enumerate([result.candidates.observed, *result.candidates.null])
            }
        with engine.timed("write"):
            state.write_state(stage, counts, arrays, store)
            if store is None and sibling is None:
                state.write_counts(stage, counts)
            elif store is None and sibling is not None:
                share(sibling / state.COUNTS, stage / state.COUNTS)
    return record


def share(source: Path, target: Path) -> None:
    """A second name for a file that nobody edits, or a copy where the file system has no links."""
    target.parent.mkdir(exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def write_calls(result: Result, rules: Rules, stage: Path, table: str | None) -> dict[str, Any]:
    """The regions, the loci and, if it is named, the site table. Returns what run.json says of them."""
    regions = find_regions(result, rules)
    with result.engine.timed("write"):
        _write_regions(result, regions, stage)
        count = _write_sites(result, rules, stage, table)
    return {"count": len(regions.table["chr"]), "loci": count, "settings": asdict(rules), "note": regions.note}


def _write_sites(result: Result, rules: Rules, stage: Path, name: str | None) -> int:
    table, engine = result.table, result.engine
    encoders = [Encoder(file, table.chromosomes) for file in (layout.LOCI, name) if file]

    def encode(span: tuple[int, int]) -> tuple[int, int, list[Any]]:
        block = table.block(*span)
        found = loci(block, rules)
        parts = [encoder(rows, header=not span[0]) for encoder, rows in zip(encoders, (found, block), strict=False)]
        return span[1], len(found["stat"]), parts

    count = 0
    with contextlib.ExitStack() as files:
        writers = [files.enter_context(table_file(stage / file)) for file in (layout.LOCI, name) if file]
        for done, found, parts in threaded_map(encode, table.spans(), engine.memory.threads):
            count += found
            for write, part in zip(writers, parts, strict=True):
                write(part)
            if engine.execution.progress:
                engine.execution.progress("write", done, len(table.sites))
    return count


def _write_regions(result: Result, regions: Regions, stage: Path) -> None:
    table, chromosomes = regions.table, result.table.chromosomes
    write_table(stage / layout.REGIONS, table, chromosomes)
    places = {name: table[name] for name in ("chr", "start", "end")}
    # Sorted as `sort -k1,1 -k2,2n` would in the C locale, which bedtools, tabix and bedToBigBed all accept.
    alphabetical = np.argsort(np.argsort(np.array(chromosomes, dtype=str)))
    order = np.lexsort((table["end"], table["start"], alphabetical[table["chr"]]))
    names = np.array([f"dmr{row + 1}" for row in range(len(order))], dtype=object)
    bed = places | {"start": table["start"] - 1, "name": names}
    write_table(stage / layout.BED, {name: values[order] for name, values in bed.items()}, chromosomes, header=False)
    if regions.reads is not None and result.counts is not None:
        x, n = regions.reads
        levels = np.divide(x, n, out=np.full(n.shape, np.nan), where=n > 0)
        for kind, values in (("meth", levels), ("reads", n)):
            places |= {f"{kind}.{sample}": row for sample, row in zip(result.counts.samples, values, strict=True)}
        write_table(stage / layout.SAMPLES, places, chromosomes)


def _overview(result: Result) -> dict[str, NDArray[Any]]:
    """Every site under a p-value that about _STRONGEST_SITES pass, and an even sample of the others."""
    table = result.table
    reads = {name: table.columns[name] for name in ("stat", "diff") if name in table.columns}
    reads["pval"] = table.columns["pval" if "pval" in table.columns else "pvals"]
    stride = -(-len(table.sites) // _OVERVIEW_SITES) or 1

    def gather(strong: float) -> NDArray[np.float64]:
        pick = partial(_pick, names=list(reads), stride=stride, strong=strong)
        return np.hstack(result.engine.run("write", pick, width=6, reads=reads, counts=False)[1])

    found, strong = gather(0.0), 0.0
    if stride > 1 and found.shape[1]:
        strong = float(np.sort(found[-1])[min(_STRONGEST_SITES // stride, found.shape[1] - 1)])
        found = gather(strong)
    at = table.places(found[0].astype(np.int64))
    places = {"chr": at["chr"], "pos": at["pos" if table.units is None else "start"]}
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
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "numba", "pyarrow")}
    return {"gpudss": gpudss.__version__, "python": platform.python_version(), **libraries}
