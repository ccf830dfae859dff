"""Writing a result and its regions as a run's folder."""

import importlib
import logging
import platform
import shlex
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpudss
from gpudss.backend.arrays import to_host
from gpudss.backend.jit import native
from gpudss.data.result import Question, Result
from gpudss.data.table import BLOCK_SITES, Rows, chosen
from gpudss.errors import InputError
from gpudss.io.multiqc import MULTIQC_FILE, multiqc_summary
from gpudss.io.place import Place, place_of
from gpudss.io.run import state
from gpudss.io.run.destination import publishing
from gpudss.io.run.following import followed
from gpudss.io.run.record import BED, CHECKS, LOCI, REGIONS, SAMPLES, checksums, write_record
from gpudss.io.run.stored import pointer_to
from gpudss.io.tables import SITE_FORMATS, write_table
from gpudss.methods import caller_for
from gpudss.options import flag
from gpudss.options.thresholds import Thresholds
from gpudss.regions.caller import Caller, region_reads, table_engine
from gpudss.runtime.budget import THREAD_BYTES, Budget
from gpudss.stats.pooled import fraction

log = logging.getLogger(__name__)


def table_name(units: str, sites_format: str) -> str | None:
    if sites_format not in SITE_FORMATS:
        raise InputError(f"The sites' format is {sites_format!r}. Choose one of {', '.join(SITE_FORMATS)}.")
    return None if sites_format == "none" else f"{units}.{sites_format}"


def write_run(result: Result, thresholds: Thresholds, out: str | PathLike[str], table: str | None) -> dict[str, Any]:
    """Publish a result as a run at a folder or URL, and return its record."""
    with publishing(out, files=[table]) as destination:
        stage_run(result, thresholds, destination.stages[0], destination.places[0], table)
    return destination.records[0]


def stage_run(
    result: Result, thresholds: Thresholds, stage: Path, place: Place, table: str | None, *,
    entries: Mapping[str, Any] | None = None, store: str | None = None, like: Path | None = None,
    known: Mapping[str, str] | None = None,
) -> None:  # fmt: skip
    """Write a whole run in `stage`, on its way to `place`.

    Args:
        entries: More for its record.
        store: Where its counts are kept.
        like: A run that may hold the same counts, which the two then share.
        known: The checksums of files that belong to the run and are not written here.
    """
    caller, counts, engine = caller_for(result, thresholds), result.counts, table_engine(result)
    record = {"versions": _versions(), **result.info, **(counts.provenance if counts else {})}
    if counts is not None:
        record["samples"] = list(counts.samples)
        record["covariates"] = {name: list(column.values) for name, column in counts.covariates.items()}
    record |= {"warnings": list(result.notes), "columns": result.columns, "threads": engine.budget.threads}
    record |= {"seconds": result.seconds, **(entries or {})}
    pointer = pointer_to(store, counts, place) if store and counts else None

    def all_but_the_table() -> dict[str, str]:
        record["regions"] = write_calls(result, caller, stage) | {"asked": thresholds.given()}
        write_checks(result, stage)
        return state.write_state(stage, result, pointer, like)

    with place_of(stage).writing():
        with engine.timed("write"), ThreadPoolExecutor(1) as beside:
            rest = beside.submit(all_but_the_table)
            if engine.budget.threads == 1 or not _is_roomy(engine.budget):
                rest.result()
            sums = {table: followed(stage / table, partial(write_sites, result))} if table else {}
            sums |= rest.result()
        close_run(stage, place, record, {**(known or {}), **sums})


def close_run(stage: Path, place: Place, record: dict[str, Any], known: Mapping[str, str]) -> None:
    """Write the record of the files in `stage`, and of those whose checksums are `known`."""
    if "options" in record:
        record["command"] = _command(record["options"] | record["regions"]["asked"])
    name = PurePosixPath(place.parent.path if "run" in record else place.path).name
    (stage / MULTIQC_FILE).write_text(multiqc_summary(record, name), encoding="utf-8")
    write_record(stage, record, {**checksums(stage, known), **known})


def _command(options: Mapping[str, Any]) -> str:
    """The command that repeats a run, but for its --out."""
    words = ["gpudss", "run", *([options["source"]] if "source" in options else [])]
    for name, given in options.items():
        word = flag(name)
        for value in () if name == "source" else given if isinstance(given, list) else [given]:
            words += [word] if value is True else [word, *value] if isinstance(value, list) else [f"{word}={value}"]
    return shlex.join(words)


def write_checks(result: Result, stage: Path) -> None:
    if result.counts is not None and result.sample_table:
        rows = {"sample": np.array(result.counts.samples, object)}
        for name, values in result.sample_table.items():
            is_text = any(isinstance(value, str | bool | np.bool_) for value in values)
            texts = ["NA" if value is None else str(value) for value in values]
            rows[name] = np.array(texts, object) if is_text else np.array([np.nan if v is None else v for v in values])
        write_table(stage / CHECKS, lambda _: rows, [0], ())


def write_sites(result: Result, path: Path) -> None:
    table, progress, budget = result.table, result.execution.progress, table_engine(result).budget

    def rows(span: tuple[int, int]) -> Rows:
        if progress:
            progress("write", span[1], len(table.sites))
        return table.rows(*span)

    write_table(path, rows, table.spans(_block_sites(budget)), table.sites.chromosomes, threads=budget.threads)


def _is_roomy(budget: Budget) -> bool:
    return budget.spare > 4 * THREAD_BYTES


def _block_sites(budget: Budget) -> int:
    """Long blocks are quicker to write, but Polars holds several of them and their text."""
    return BLOCK_SITES * 4 if _is_roomy(budget) else BLOCK_SITES // 2


def write_calls(result: Result, caller: Caller, stage: Path) -> dict[str, Any]:
    """The regions and the loci. Returns what run.json says of them."""
    regions, table, engine = caller.regions(result), result.table, table_engine(result)
    for note in regions.notes:
        log.warning("%s", note)

    def loci(span: tuple[int, int]) -> Rows:
        columns = {name: to_host(column[..., slice(*span)]) for name, column in table.columns.items()}
        with native.compiling(engine.device.compiled):
            index = np.flatnonzero(caller.significant(table, columns))
            return caller.ranked(table, table.sites.places(index + span[0]) | chosen(columns, index))[0]

    _write_regions(result, regions.rows, stage)
    spans, threads = table.spans(_block_sites(engine.budget)), engine.budget.threads
    count = write_table(stage / LOCI, loci, spans, table.sites.chromosomes, threads=threads)
    return {
        "count": len(regions.rows["chr"]),
        "directions": _directions(result.question, regions.rows),
        "loci": count,
        "settings": asdict(caller),
        "note": " ".join(regions.notes),
    }


def _directions(question: Question, rows: Rows) -> dict[str, int]:
    """How many regions go each way, in words. A test of several columns has no direction."""
    if not question.signed or len(question.labels) != 2:
        return {}
    above, (first, second) = int(np.count_nonzero(rows.get("diff.Methy", rows["areaStat"]) > 0)), question.labels
    return {f"higher in {first}": above, f"higher in {second}": len(rows["chr"]) - above}


def _write_regions(result: Result, rows: Rows, stage: Path) -> None:
    chromosomes, count, counts = result.table.sites.chromosomes, len(rows["chr"]), result.counts
    step = max(8 * BLOCK_SITES // (8 + (len(counts.samples) if counts else 0)), 1)
    pieces = [np.arange(start, min(start + step, count)) for start in range(0, max(count, 1), step)]
    write_table(stage / REGIONS, partial(chosen, rows), pieces, chromosomes)
    places = {name: rows[name] for name in ("chr", "start", "end")}
    # Sorted as `sort -k1,1 -k2,2n` would in the C locale, which bedtools, tabix and bedToBigBed all accept.
    alphabetical = np.argsort(np.argsort(np.array(chromosomes, dtype=str)))
    order = np.lexsort((rows["end"], rows["start"], alphabetical[rows["chr"]]))

    def bed(piece: NDArray[np.int64]) -> Rows:
        found, names = chosen(places, order[piece]), [f"dmr{row + 1}" for row in order[piece].tolist()]
        return found | {"start": found["start"] - 1, "name": np.array(names, object)}

    write_table(stage / BED, bed, pieces, chromosomes, header=False)
    if counts is not None:
        reads = region_reads(result, places)

        def samples(piece: NDArray[np.int64]) -> Rows:
            x, n = reads(piece)
            kinds = {"meth": fraction(x, n), "reads": n}
            return chosen(places, piece) | {
                f"{kind}.{sample}": row
                for kind, values in kinds.items()
                for sample, row in zip(counts.samples, values, strict=True)
            }

        write_table(stage / SAMPLES, samples, pieces, chromosomes)


def _versions() -> dict[str, str]:
    libraries = {name: importlib.import_module(name).__version__ for name in ("numpy", "llvmlite", "polars")}
    return {"gpudss": gpudss.__version__, "python": platform.python_version(), **libraries}
