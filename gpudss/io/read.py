"""Counts from whatever holds them: a sample sheet, count files, a table of several samples, an R object or a store."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate, match_covariates
from gpudss.errors import InputError, listed
from gpudss.io.bsseq import is_r_object, read_bsseq
from gpudss.io.formats import labels
from gpudss.io.formats.catalogue import format_name
from gpudss.io.formats.layout import FileLayout
from gpudss.io.formats.recognise import peek
from gpudss.io.genome import Genome
from gpudss.io.join.chromosomes import Chromosomes
from gpudss.io.join.contents import are_mixed
from gpudss.io.join.files import read_files
from gpudss.io.join.selection import Depths, Places
from gpudss.io.join.subset import listed_sites, select_sites
from gpudss.io.join.wanted import Selection, Wanted
from gpudss.io.sheet import Entry, Sheet, as_sheet, read_covariates
from gpudss.io.store import is_store, open_store
from gpudss.options import flag, takes_options
from gpudss.options.execution import Resources
from gpudss.options.reading import Reading
from gpudss.runtime.resources import memory_budget, reuse_freed_memory

_Path: TypeAlias = str | PathLike[str]


@dataclass(frozen=True)
class _Loaded:
    counts: Counts


Source: TypeAlias = _Path | Sheet | _Loaded | Iterable[_Path] | Mapping[str, _Path | Iterable[_Path]]


def preload(source: Source, reading: Reading, resources: Resources) -> Source:
    """The source, for describing and then reading. An R object is read now, since its samples cannot be read alone."""
    if not isinstance(source, str | PathLike) or not is_r_object(source):
        return source
    trusted = list(map(labels.context_name, reading.context or ())) == ["all"]
    unusable = ("format", "mod", "genome") if trusted else ("format", "context", "mod", "genome")
    _refuse_for("an R object", "Choose its sites in R", reading, *unusable)
    counts = read_bsseq(source, merge_strands=reading.merge_strands, budget=memory_budget(resources.memory))
    if not trusted and are_mixed(counts):
        raise InputError.at(
            source, None,
            "seems to hold every cytosine, not CpGs alone, and testing them together would hide differences. Keep one "
            "context in R, or give the count files with --genome FASTA. Only if it does hold one, give --context all.",
        )  # fmt: skip
    return _Loaded(counts)


def describe_source(
    source: Source, *, samples: Sequence[str] | None = None, covariates: Any = None
) -> tuple[tuple[str, ...], dict[str, Covariate]]:
    """The samples and covariates that `read_counts` would give, without reading any count file."""
    opened = _open(source, Reading(samples=samples, covariates=covariates), Resources())  # type: ignore[arg-type]
    return opened.samples, opened.covariates


@takes_options
def read_counts(source: Source, *, reading: Reading, resources: Resources) -> Counts:
    """Read samples' counts, at the 1-based cytosines that any of them has.

    `source` is a sample sheet (its path or a DataFrame), a list of count files, a mapping from sample to its file or
    files, a table of several samples, a BSseq object saved by R, or a store. The result's `provenance` says how it
    was read and what was left out.
    """
    if len(names := list(selections(reading))) > 1:
        raise InputError(
            f"{listed(names)} are {len(names)} sets of counts, and this takes one. Give one context and one "
            "modification or sum, such as 5mC+5hmC. Lists are for gpudss run and read_selections."
        )
    return _read(source, reading, resources)[""]


@takes_options
def read_selections(source: Source, *, reading: Reading, resources: Resources) -> dict[str, Counts]:
    """As `read_counts`, for lists of contexts and modifications: their counts by name, from one pass over the files.

    The names are such as CHG, 5hmC and 5hmC_CHG. With no list there is one result, whose name is empty.
    """
    return _read(source, reading, resources)


def selections(reading: Reading) -> dict[str, Selection]:
    """Each context and modification that is asked for, by the name of its folder."""
    contexts: list[str | None] = list(dict.fromkeys(map(labels.context_name, reading.context or ()))) or [None]
    mods: list[str | None] = list(dict.fromkeys(map(labels.modification_sum, reading.mod or ()))) or [None]
    asked = {}
    for mod, context in product(mods, contexts):
        name = "_".join(str(own) for own, every in ((mod, mods), (context, contexts)) if len(every) > 1)
        asked[name] = Selection(context, mod)
    return asked


def _read(source: Source, reading: Reading, resources: Resources) -> dict[str, Counts]:
    reuse_freed_memory()
    asked = selections(reading)
    opened = _open(source, reading, resources)
    depths = Depths(reading.min_depth, reading.max_depth, reading.min_samples)
    depths.check(len(opened.samples))
    numbering = Chromosomes()
    if isinstance(opened, Counts):
        numbering.numbers(opened.sites.chromosomes)
    places = Places(numbering, reading.chromosomes, reading.include, reading.exclude, resources)
    budget = places.budget
    if isinstance(opened, Counts):
        counts = listed_sites(opened, budget.threads)
        if places or depths:
            counts = select_sites(counts, places, depths, budget, resources.progress)
        return {"": _with_options(counts, reading)}
    sheet = opened if reading.format is None else opened.with_format(format_name(reading.format))
    sheet.check_files()
    genome = None if reading.genome is None else Genome(reading.genome, budget)
    bisulfite = cache(partial(_has_bisulfite, sheet))
    wanted = Wanted(list(asked.values()), numbering, places, genome, reading.merge_strands, bisulfite)
    every = read_files(sheet, wanted, depths, budget, resources.progress)
    return {
        name: _with_options(counts, replace(reading, **selection._asdict()))
        for (name, selection), counts in zip(asked.items(), every, strict=True)
    }


def _with_options(counts: Counts, reading: Reading) -> Counts:
    """Record the options that chose the rows and sites, after those of any reading that made a store."""
    options = {name: value for name, value in reading.given().items() if name not in ("samples", "covariates")}
    for name, value in options.items():
        if name in ("genome", "include", "exclude"):
            options[name] = os.path.abspath(value) if isinstance(value, str | PathLike) else "a table"  # noqa: PTH100
        elif isinstance(value, tuple):
            options[name] = list(value) if name == "chromosomes" else value[0]
    if options:
        counts.provenance["reading"] = [*counts.provenance.get("reading", ()), options]
    return counts


def _has_bisulfite(sheet: Sheet) -> bool:
    layouts = (_peeked(entry.path, entry.format) for entry in sheet.entries)
    return any(layout and not layout.format.long_reads for layout in layouts)


def _peeked(path: Path, format: str | None = None) -> FileLayout | None:
    """None for a pipe, and for a file that is refused, which it will be again when it is read."""
    try:
        return peek(path, format) if path.is_file() else None
    except InputError:
        return None


def _open(source: Source, reading: Reading, resources: Resources) -> Sheet | Counts:
    """The chosen samples with all their covariates: a sheet, an R object, or a store whose counts are not fetched."""
    chosen = reading.samples
    if chosen == ():
        raise InputError("No samples were chosen. Name at least one.")
    opened: Sheet | Counts
    if isinstance(source := preload(source, reading, resources), _Loaded):
        opened = source.counts.select(source.counts.samples if chosen is None else chosen)
    # A sheet is a file and a store is not, which spares a plain run the import of fsspec.
    elif isinstance(source, str | PathLike) and not Path(source).is_file() and is_store(source):
        remedy = "Give it to gpudss import instead"
        _refuse_for("a store", remedy, reading, "format", "context", "mod", "genome", "merge_strands")
        opened = open_store(source, samples=chosen)
    else:
        opened = _sheet(source) if chosen is None else _sheet(source).select(chosen)
    if not opened.samples:
        raise InputError("No count files were given. Give at least one.")
    if reading.covariates is None:
        return opened
    matching = read_covariates if isinstance(reading.covariates, str | PathLike) else match_covariates
    new = matching(reading.covariates, opened.samples)
    replaced = set(map(str.casefold, new))
    merged = {name: column for name, column in opened.covariates.items() if name.casefold() not in replaced} | new
    if isinstance(opened, Sheet):
        return replace(opened, covariates=merged)
    return Counts.of(opened.sites, opened.cells, opened.samples, merged, opened.provenance)


def _refuse_for(kind: str, remedy: str, reading: Reading, *options: str) -> None:
    if given := [flag(name) for name in options if getattr(reading, name)]:
        raise InputError(f"{given[0]} applies to count files, and this is {kind}. {remedy}.")


def _sheet(source: Source) -> Sheet:
    """The source as a sheet. A table of several samples, given alone, stands for all of them."""
    alone = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if isinstance(alone, str | PathLike) and (layout := _peeked(Path(alone))) and layout.samples:
        return Sheet.of([Entry(name, Path(alone)) for name in layout.samples])
    return as_sheet(source)
