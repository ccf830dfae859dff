"""Counts from whatever holds them: a sample sheet, count files or a store."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate, match_covariates
from gpudss.errors import InputError
from gpudss.io.bsseq import is_r_object, read_bsseq
from gpudss.io.formats import labels
from gpudss.io.formats.catalogue import format_name
from gpudss.io.formats.rows import Wanted
from gpudss.io.join.chromosomes import Chromosomes
from gpudss.io.join.files import read_files
from gpudss.io.join.selection import Depths, Places
from gpudss.io.join.subset import listed_sites, select_sites
from gpudss.io.sheet import Sheet, as_sheet, read_covariates
from gpudss.io.store import is_store, open_store
from gpudss.runtime.resources import memory_budget, reuse_freed_memory, thread_count
from gpudss.runtime.threads import affordable_threads

_Path: TypeAlias = str | PathLike[str]
Source: TypeAlias = _Path | Sheet | Iterable[_Path] | Mapping[str, _Path]


def describe_source(
    source: Source, *, samples: Sequence[str] | None = None, covariates: Any = None
) -> tuple[tuple[str, ...], dict[str, Covariate]]:
    """The samples and covariates that `read_counts` would give, without reading any counts."""
    opened = _open(source, samples, covariates)
    return opened.samples, opened.covariates


def read_counts(
    source: Source,
    *,
    samples: Sequence[str] | None = None,
    covariates: Any = None,
    format: str | None = None,
    context: str | None = None,
    mod: str | None = None,
    merge_strands: bool = False,
    min_depth: int | None = None,
    max_depth: int | None = None,
    min_samples: int | None = None,
    chromosomes: Sequence[str] | None = None,
    include: _Path | None = None,
    exclude: _Path | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Counts:
    """Read samples' counts, at the 1-based cytosines that any of them has.

    `source` is a sample sheet (its path or a `Sheet`), a list of count files, a mapping from sample to file, or a
    store. `samples` chooses and orders samples. `covariates`, a DataFrame, a mapping or the path of a sheet, adds or
    replaces covariates by sample name.

    Each file's format is recognised, unless `format` or the sheet gives it. Where rows carry them, `context` (CG, CHG,
    CHH or all) is CG by default, and `mod` is 5mC or the only cytosine modification present. `merge_strands` sums the
    two cytosines of a CpG onto the first. A sample's counts at a site are kept from `min_depth` to `max_depth` reads,
    and a site where `min_samples` samples have reads. `chromosomes` and the BED files `include` and `exclude` choose
    places. What was left out is in the result's `provenance`.

    Counts that would take over a quarter of `memory` (bytes, or a size such as '4GB') are kept in a temporary file.
    `progress(stage, done, total)` is called as the work goes on.
    """
    threads, budget = thread_count(threads), memory_budget(memory)
    reuse_freed_memory()
    opened = _open(source, samples, covariates)
    depths = Depths(min_depth, max_depth, min_samples)
    depths.check(len(opened.samples))
    numbering = Chromosomes()
    if isinstance(opened, Counts):
        _refuse_for_store(format=format, context=context, mod=mod, merge_strands=merge_strands)
        numbering.numbers(opened.sites.chromosomes)
    places = Places(numbering, None if chromosomes is None else _names(chromosomes), include, exclude)
    if isinstance(opened, Counts):
        opened = listed_sites(opened, affordable_threads(threads, budget))
        return select_sites(opened, places, depths, threads, budget, progress) if places or depths else opened
    if format is not None:  # the sheet's column is the more particular, so it wins
        opened = opened.with_format(format_name(format))
    opened.check_files()
    for entry in opened.entries:
        if entry.sharers > 1:
            raise entry.listed_twice()
    if len(opened.entries) > len(opened.samples):
        raise InputError("A sample has several files. Sum them into one.")
    context, mod = labels.context_name(context) if context else None, labels.modification(mod) if mod else None
    wanted = Wanted(numbering, places, context, mod, merge_strands)
    return read_files(opened, wanted, depths, threads, budget, progress)


def _refuse_for_store(**options: object) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value]:
        raise InputError(f"{given[0]} applies to count files, and this is a store. Give it to gpudss import instead.")


def _names(given: Sequence[str]) -> tuple[str, ...]:
    parts = given.split(",") if isinstance(given, str) else map(str, given)
    return tuple(name for name in map(str.strip, parts) if name)


def _open(source: Source, samples: Sequence[str] | None, covariates: Any) -> Sheet | Counts:
    """The chosen samples with all their covariates: a sheet, or a store whose counts are not yet fetched."""
    chosen = None if samples is None else _names(samples)
    if chosen == ():
        raise InputError("No samples were chosen. Name at least one.")
    opened: Sheet | Counts
    if isinstance(source, str | PathLike) and is_r_object(source):
        opened = read_bsseq(source) if chosen is None else read_bsseq(source).select(chosen)
    # A sheet is a file and a store is not, which spares a plain run the import of fsspec.
    elif isinstance(source, str | PathLike) and not Path(source).is_file() and is_store(source):
        opened = open_store(source, samples=chosen)
    else:
        opened = as_sheet(source) if chosen is None else as_sheet(source).select(chosen)
    if not opened.samples:
        raise InputError("No count files were given. Give at least one.")
    if covariates is None:
        return opened
    matching = read_covariates if isinstance(covariates, str | PathLike) else match_covariates
    new = matching(covariates, opened.samples)
    replaced = set(map(str.casefold, new))
    merged = {name: column for name, column in opened.covariates.items() if name.casefold() not in replaced} | new
    if isinstance(opened, Sheet):
        return replace(opened, covariates=merged)
    return Counts.of(opened.sites, opened.cells, opened.samples, merged, opened.provenance)
