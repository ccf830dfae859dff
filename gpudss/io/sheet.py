"""Sample sheets: which files each sample has, and what is known about it."""

import logging
import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpudss.data.covariates import Covariate, match_covariates
from gpudss.errors import InputError, listed
from gpudss.io.fields import plain_name
from gpudss.io.formats.catalogue import format_name
from gpudss.io.sheet_text import PATH, SAMPLE, read_columns

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_HAPLOTYPE = ("haplotype", "hap", "hp")
# Columns that may describe a file instead of its sample, and so differ between the rows of one sample.
_OF_A_FILE = re.compile(r"(seq|sequencing)?(lane|run|flowcell)(id|name|number|accession)?|column|fastq\d?")
_SUFFIXES = re.compile(
    r"(\.(gz|bgz|cov|txt|tsv|csv|tab|bed|bedgraph|bedmethyl|cgmap|methylkit|counts|sym|mr|allc|bismark|zero"
    r"|per_site|(cpg|cx)_report|merged_cpg_evidence))+$",
    re.IGNORECASE,
)

_Path = str | PathLike[str]
_Columns = dict[str, Covariate]


@dataclass(frozen=True)
class Entry:
    """One row of a sheet: one file of one sample.

    `haplotype` and `column` say which part of the file is the sample's, and count only where its format has such parts.
    """

    sample: str
    path: Path
    format: str | None = None
    origin: str | None = None  # the sheet and line, for messages
    haplotype: str | None = None
    column: str | None = None
    place: int = 0  # among the rows of the whole sheet that name this file
    sharers: int = 1  # the number of those rows

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}: {problem}" if self.origin else problem)

    def listed_twice(self) -> InputError:
        """The error for a file whose reads would count for two samples."""
        return self.error(
            f"{self.path} is listed twice, for {self.sample} and for another sample. Give each sample its own file. If "
            "the file holds several haplotypes or samples, say which is whose in a column named haplotype or column."
        )


@dataclass(frozen=True)
class Sheet:
    """Samples with their covariates, and their files in the same order. The reads of a sample's files add up."""

    samples: tuple[str, ...]
    entries: tuple[Entry, ...]
    covariates: dict[str, Covariate] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Sequence[Entry], covariates: _Columns | None = None) -> "Sheet":
        """A sheet from all its rows. `covariates` has a value for each sample, in the order of their first rows."""
        files = [file_identity(entry.path) for entry in entries]
        sharers, seen = Counter(files), Counter[Hashable]()
        rows: dict[str, list[Entry]] = {}
        for entry, file in zip(entries, files, strict=True):
            rows.setdefault(entry.sample, []).append(replace(entry, place=seen[file], sharers=sharers[file]))
            seen[file] += 1
        return cls(tuple(rows), tuple(entry for own in rows.values() for entry in own), covariates or {})

    @classmethod
    def of_files(cls, paths: Iterable[_Path], groups: Sequence[str] | None = None) -> "Sheet":
        """Samples named after their files. `groups` has one label for each file and becomes the covariate `group`."""
        files = tuple(map(Path, paths))
        if groups is not None and len(groups) != len(files):
            raise InputError(f"There are {len(groups)} group labels for {len(files)} files. Give one for each.")
        covariates = {} if groups is None else {"group": Covariate(tuple(map(str, groups)))}
        return cls.of(list(map(Entry, sample_names(files, list(map(file_stem, files))), files)), covariates)

    @classmethod
    def of_mapping(cls, files: Mapping[str, _Path | Iterable[_Path]]) -> "Sheet":
        """Samples with the given names, each with one file or several."""
        lists = {name: [own] if isinstance(own, str | PathLike) else list(own) for name, own in files.items()}
        if empty := [name for name, own in lists.items() if not own]:
            raise InputError(f"Sample {empty[0]} has no file. Give its count file, or leave it out.")
        return cls.of([Entry(str(name), Path(path)) for name, own in lists.items() for path in own])

    def select(self, names: Sequence[str]) -> "Sheet":
        """The named samples, in that order."""
        place = {name: row for row, name in enumerate(self.samples)}
        if unknown := [name for name in names if name not in place]:
            raise InputError(f"There is no sample {unknown[0]!r}. The samples are {listed(list(self.samples), 20)}.")
        if len(set(names)) < len(names):
            raise InputError(f"{Counter(names).most_common(1)[0][0]!r} is chosen twice. Choose each sample once.")
        rows, rank = [place[name] for name in names], {name: row for row, name in enumerate(names)}
        entries = sorted((entry for entry in self.entries if entry.sample in rank), key=lambda e: rank[e.sample])
        return Sheet(tuple(names), tuple(entries), {name: own.take(rows) for name, own in self.covariates.items()})

    def with_format(self, name: str) -> "Sheet":
        """The same sheet, with a format for the files that have none of their own."""
        return replace(self, entries=tuple(replace(entry, format=entry.format or name) for entry in self.entries))

    def check_files(self) -> None:
        """Refuse a file that is missing or whose reads would count twice, before any is read.

        Whether several samples may share a file depends on its format, so that is left to its reader.
        """
        seen = set()
        for entry in self.entries:
            if not os.access(entry.path, os.R_OK) or entry.path.is_dir():
                remedy = "Check the path: in a saved sheet it is relative to the sheet's folder."
                raise entry.error(f"{entry.path} is not a file that can be read. {remedy}")
            if entry.sharers > 1 and not entry.path.is_file():  # a pipe can be read only once
                raise entry.listed_twice()
            if (part := (entry.sample, file_identity(entry.path), entry.column)) in seen:
                raise entry.error(f"{entry.path} is listed twice for sample {entry.sample}. Remove one of the rows.")
            seen.add(part)


def as_sheet(source: Any) -> Sheet:
    """A sheet from its path, a DataFrame, a mapping from sample to files, or a list of files."""
    if isinstance(source, Sheet):
        return source
    if isinstance(source, str | PathLike):
        return read_sheet(source)
    if hasattr(source, "columns"):
        return _from_frame(source)
    return Sheet.of_mapping(source) if isinstance(source, Mapping) else Sheet.of_files(source)


def read_sheet(path: _Path) -> Sheet:
    """A sheet with columns `sample`, `path` (relative to the sheet), optionally `format`, and any covariates."""
    if Path(path).is_dir():
        raise InputError.at(
            path, None, "is a folder, not a sheet or a store. gpudss sheet lists a folder's count files."
        )
    return _from_columns(*_read(path, with_paths=True), Path(path).parent)


def read_covariates(path: _Path, samples: Sequence[str]) -> dict[str, Covariate]:
    """The covariates of `samples`, matched by name, from a sheet that needs no `path` column."""
    columns, origins = _read(path, with_paths=False)
    names = _samples(columns, origins)
    for usual in (PATH, ("format",)):
        columns.pop(_find(columns, usual), None)
    known = {name: row for row, name in enumerate(dict.fromkeys(names))}
    if absent := [name for name in samples if name not in known]:
        raise InputError.at(path, None, f"has no row for {listed(absent)}. Add one, or choose samples with --samples.")
    rows = [known[name] for name in samples]
    return {name: column.take(rows) for name, column in _covariates(columns, names, origins).items()}


def _read(path: _Path, with_paths: bool) -> tuple[_Columns, list[str]]:
    """A value in each column for each row, and where each row is."""
    cells, lines = read_columns(path, with_paths)
    columns = {name: Covariate(tuple(value or None for value in values)) for name, values in cells.items()}
    return columns, [f"{path}, line {line}" for line in lines]


def _from_frame(frame: "pd.DataFrame") -> Sheet:
    """The samples are named in a column or by the index, and paths are relative to the working folder."""
    if not hasattr(frame, "iloc"):
        raise InputError("A sheet must be a pandas DataFrame. Convert this one, as with its to_pandas().")
    if frame.columns.has_duplicates:
        raise InputError(f"Two columns of the sheet are named {frame.columns[frame.columns.duplicated()][0]!r}.")
    names = [str(name) for name in frame.columns]
    named_index = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    if "sample" not in map(plain_name, names) and named_index and (frame.index.name or not _find(names, SAMPLE)):
        frame, names = frame.assign(sample=frame.index), [*names, "sample"]
    if not (_find(names, SAMPLE) and _find(names, PATH)):
        raise InputError(f"A sample sheet needs columns sample and path, and this one has {listed(names, 20)}.")
    rows = [f"The sheet's row {row} (counting from 0)" for row in range(len(frame))]
    by_row = frame.set_axis(rows).set_axis(range(len(names)), axis="columns")
    columns = dict(zip(names, match_covariates(by_row, rows).values(), strict=True))
    return _from_columns(columns, rows, Path())


def _from_columns(columns: _Columns, origins: list[str], folder: Path) -> Sheet:
    samples, empty = _samples(columns, origins), Covariate((None,) * len(origins))
    files, formats = (columns.pop(_find(columns, usual), empty).values for usual in (PATH, ("format",)))
    # These two stay covariates: a sheet with a file for each haplotype compares them by that column.
    haplotypes, parts = (columns.get(_find(columns, usual), empty).values for usual in (_HAPLOTYPE, ("column",)))
    entries = []
    for row, (sample, origin, file, format) in enumerate(zip(samples, origins, files, formats, strict=True)):
        if not file:
            raise InputError(f"{origin}: sample {sample} has no path. Give its count file, or remove the row.")
        try:
            name = format_name(format) if format and format.lower() not in ("auto", "na") else None
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        entries.append(Entry(sample, _beside(folder, file), name, origin, haplotypes[row], parts[row]))
    return Sheet.of(entries, _covariates(columns, samples, origins))


def _find(names: Iterable[str], usual: Sequence[str]) -> str:
    """The column with the first of the usual names; empty if there is none."""
    plain = {plain_name(name): name for name in names}
    return next((plain[name] for name in usual if name in plain), "")


def _samples(columns: _Columns, origins: list[str]) -> list[str]:
    """Takes out each row's sample."""
    names = [name or "" for name in columns.pop(_find(columns, SAMPLE)).values]
    if "" in names:
        raise InputError(f"{origins[names.index('')]}: the sample has no name. Name it, or remove the row.")
    return names


def _covariates(columns: _Columns, samples: list[str], origins: list[str]) -> _Columns:
    """Each sample's value in each column. A sample's rows must agree, though all but one may be left empty."""
    covariates = {}
    for name, column in columns.items():
        own: dict[str, str | None] = dict.fromkeys(samples)
        for sample, origin, value in zip(samples, origins, column.values, strict=True):
            own[sample] = own[sample] or value
            if value in (None, own[sample]):
                continue
            if _OF_A_FILE.fullmatch(plain_name(name)):
                logger.info(f"The column {name} differs among the files of sample {sample}, so it is no covariate.")
                break
            raise InputError(
                f"{origin}: sample {sample!r} has {name} {value!r} here and {own[sample]!r} above. Rows with one name "
                "are lanes or runs of one sample, which are summed, so they must agree: correct or remove the column. "
                "Give a row a name of its own only if it is another sample."
            )
        else:
            covariates[name] = column._replace(values=tuple(own.values()))
            _point_out_case(name, column, origins)
    return covariates


def _point_out_case(name: str, column: Covariate, origins: list[str]) -> None:
    first: dict[str, str] = {}
    for origin, value in zip(origins, column.values, strict=True):
        if value and (other := first.setdefault(value.casefold(), value)) != value:
            logger.warning(f"{origin}: {name} has both {other!r} and {value!r}, which count as two levels.")
            return


def file_identity(path: Path) -> Hashable:
    """What all names of one file have in common. Some network and Windows drives number every file 0."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


def _beside(folder: Path, file: str) -> Path:
    path = folder / os.path.expanduser(file)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    from_windows = folder / file.replace("\\", "/")
    return from_windows if not os.path.lexists(path) and os.path.lexists(from_windows) else path


def file_stem(path: Path) -> str:
    """A count file's name without its endings."""
    return _SUFFIXES.sub("", path.name) or path.name


def sample_names(paths: Sequence[Path], stems: Sequence[str]) -> tuple[str, ...]:
    """The files' `stems`; where those repeat, the folders that differ; failing that, numbered."""
    folders = [path.absolute().parent.parts for path in paths]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
    own = [folder[shared:] for folder in folders]
    choices = (
        stems,
        ["_".join(folder) for folder in own],
        ["_".join((*folder, name)) for folder, name in zip(own, stems, strict=True)],
        [path.name for path in paths],
        [f"{name}_{number}" for number, name in enumerate(stems, 1)],
    )
    return next(tuple(names) for names in choices if all(names) and len(set(names)) == len(names))
