"""Sample sheets: which file each sample has, and what is known about it."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile
from os import PathLike
from pathlib import Path

from gpudss.data.covariates import Covariate
from gpudss.errors import InputError
from gpudss.io.fields import DELIMITERS, NUMBER, filled, listed, plain_name, shown, split_fields
from gpudss.io.formats.catalogue import format_name
from gpudss.io.text import TextFile

logger = logging.getLogger(__name__)

# The usual names of the columns that are not covariates, as `plain_name` gives them, in order of preference.
_SAMPLE = ("sample", "sampleid", "samplename", "samples", "name", "id")
_PATH = ("path", "file", "filepath", "filename", "paths", "files")
_HEADER_WITHIN = 100  # lines
_SUFFIXES = re.compile(
    r"(\.(gz|bgz|cov|txt|tsv|csv|tab|bed|bedgraph|bedmethyl|cgmap|methylkit|counts|sym|mr|allc|bismark|zero"
    r"|(cpg|cx)_report|merged_cpg_evidence))+$",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+(\.\d+)?|(\.\d{3})+(,\d+)?)")

_Path = str | PathLike[str]


@dataclass(frozen=True)
class Sheet:
    """Samples with their files, formats and covariates, all in one order."""

    samples: tuple[str, ...]
    paths: tuple[Path, ...]
    formats: tuple[str | None, ...]
    covariates: dict[str, Covariate] = field(default_factory=dict)
    # Where each sample is listed, for messages; None for a sheet that was not read from a file.
    origins: tuple[str, ...] | None = None

    @classmethod
    def of_files(cls, paths: Iterable[_Path], groups: Sequence[str] | None = None) -> "Sheet":
        """Samples named after their files. `groups` has one label for each file and becomes the covariate `group`."""
        files = tuple(map(Path, paths))
        if groups is not None and len(groups) != len(files):
            raise InputError(f"There are {len(groups)} group labels for {len(files)} files. Give one for each.")
        covariates = {} if groups is None else {"group": Covariate(tuple(map(str, groups)))}
        return cls(_sample_names(files), files, (None,) * len(files), covariates)

    @classmethod
    def of_mapping(cls, files: Mapping[str, _Path]) -> "Sheet":
        """Samples with the given names."""
        return cls(tuple(map(str, files)), tuple(map(Path, files.values())), (None,) * len(files))

    def select(self, names: Sequence[str]) -> "Sheet":
        """The named samples, in that order."""
        place = {name: row for row, name in enumerate(self.samples)}
        if unknown := [name for name in names if name not in place]:
            raise InputError(f"There is no sample {unknown[0]!r}. The samples are {listed(list(self.samples), 20)}.")
        if len(set(names)) < len(names):
            raise InputError(f"{Counter(names).most_common(1)[0][0]!r} is chosen twice. Choose each sample once.")
        rows = [place[name] for name in names]
        return Sheet(
            tuple(names),
            tuple(self.paths[row] for row in rows),
            tuple(self.formats[row] for row in rows),
            {name: column.take(rows) for name, column in self.covariates.items()},
            self.origins and tuple(self.origins[row] for row in rows),
        )

    def check_files(self) -> None:
        """Refuse a file that is missing or that two samples share, before any is read."""
        owners: dict[tuple[int, int], str] = {}
        for row, (sample, path) in enumerate(zip(self.samples, self.paths, strict=True)):
            where = f"{self.origins[row]}: " if self.origins else ""
            if not os.access(path, os.R_OK) or path.is_dir():
                remedy = "Paths are relative to the sheet's folder." if self.origins else "Check the path."
                raise InputError(f"{where}{path} is not a file that can be read. {remedy}")
            status = path.stat()
            if (owner := owners.setdefault((status.st_dev, status.st_ino), sample)) != sample:
                raise InputError(
                    f"{where}{path} is listed twice, as samples {owner} and {sample}. Give each sample its own file."
                )


def read_sheet(path: _Path) -> Sheet:
    """A sheet with columns `sample`, `path` (relative to the sheet), optionally `format`, and any covariates."""
    columns, lines = _read_columns(path, with_paths=True)
    samples = _samples(columns, lines, path)
    files = _pop(columns, _PATH)
    formats = _pop(columns, ("format",)) or [""] * len(samples)
    paths, names = [], []
    for line, sample, file, format in zip(lines, samples, files, formats, strict=True):
        if not file:
            raise InputError.at(path, line, f"sample {sample} has no path. Give its count file, or remove the row.")
        paths.append(_beside(Path(path), file))
        try:
            names.append(format_name(format) if format.lower() not in ("", "auto", "na") else None)
        except InputError as error:
            raise InputError.at(path, line, str(error)) from None
    origins = tuple(f"{path}, line {line}" for line in lines)
    return Sheet(samples, tuple(paths), tuple(names), _covariates(columns, lines, path), origins)


def read_covariates(path: _Path, samples: Sequence[str]) -> dict[str, Covariate]:
    """The covariates of `samples`, matched by name, from a sheet that needs no `path` column."""
    columns, lines = _read_columns(path, with_paths=False)
    known = _samples(columns, lines, path)
    for names in (_PATH, ("format",)):
        _pop(columns, names)
    if absent := [name for name in samples if name not in known]:
        raise InputError.at(path, None, f"has no row for {listed(absent)}. Add one, or choose samples with --samples.")
    rows = [known.index(name) for name in samples]
    return {name: column.take(rows) for name, column in _covariates(columns, lines, path).items()}


def _read_columns(path: _Path, with_paths: bool) -> tuple[dict[str, list[str]], list[int]]:
    """Each named column's values, and each row's line."""
    text = TextFile(path).lines()
    headers = (
        (number, found) for number, line in islice(text, _HEADER_WITHIN) if (found := _as_header(line, with_paths))
    )
    if (first := next(headers, None)) is None:
        wanted = "columns sample and path" if with_paths else "a column sample and the covariates"
        raise InputError.at(path, None, f"is not a sample sheet. Its first line must name {wanted}.")
    number, (delimiter, header) = first
    if twice := [name for name, times in Counter(map(str.casefold, header)).items() if name and times > 1]:
        raise InputError.at(path, number, f"two columns are named {twice[0]!r}. Rename or remove one.")
    rows = {}
    for number, line in _whole_rows(text, delimiter):
        fields = filled(split_fields(line, delimiter))
        if line.lstrip().startswith("#"):
            if len(fields) == len(header):
                logger.info(f"{path}, line {number}: skipped {shown(fields[0])}, because # starts a comment.")
        elif fields and fields != header:
            rows[number] = fields
    if not rows:
        raise InputError.at(path, None, "lists no samples. Add one row for each, below the column names.")
    numbered = all(fields[0] == str(i) for i, fields in enumerate(rows.values(), 1))
    if numbered and max(map(len, rows.values())) == len(header) + 1:
        header = ["", *header]  # R's write.table leaves the row numbers' column unnamed
    for number, fields in rows.items():
        if len(fields) > len(header) or (delimiter == " " and len(fields) < len(header)):
            problem = f"the row has {len(fields)} values for {len(header)} columns"
            raise InputError.at(path, number, f"{problem}. Name every column, and quote values with a separator.")
        fields.extend([""] * (len(header) - len(fields)))
    lines, columns = list(rows), zip(header, map(list, zip(*rows.values(), strict=True)), strict=True)
    decimals = "".join(
        cell for cell in chain(*rows.values()) if NUMBER.fullmatch(cell) and not _GROUPED.fullmatch(cell)
    )
    european = "," in decimals or (delimiter == ";" and "." not in decimals)
    return {name: _with_points(name, values, european, lines, path) for name, values in columns if name}, lines


def _as_header(line: str, with_paths: bool) -> tuple[str, list[str]] | None:
    for delimiter in DELIMITERS:
        header = filled(split_fields(line.lstrip("# "), delimiter))
        names = set(map(plain_name, header))
        if delimiter == " " and (plain_name(header[0]) if header else "") not in (*_SAMPLE, *_PATH):
            continue
        if names & set(_SAMPLE) and (names & set(_PATH) if with_paths else len(names) > 1 and delimiter != " "):
            return delimiter, header
    return None


def _whole_rows(text: Iterator[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, str]]:
    """Lines, with those of a quoted cell that has line breaks joined by spaces."""
    mark = re.escape(delimiter)
    unclosed = re.compile(rf'(\s*"([^"]|"")*"\s*{mark}|(?!\s*")[^{mark}]*{mark})*+\s*"([^"]|"")*+')
    for number, line in text:
        while unclosed.fullmatch(line) and (more := next(text, None)):
            line += f" {more[1]}"
        yield number, line


def _with_points(name: str, values: list[str], european: bool, lines: list[int], path: _Path) -> list[str]:
    """A column of numbers as plain digits with a decimal point. `european` is for a sheet of decimal commas."""
    bare = [re.sub(r"(?<=\d)[\u00a0\u202f](?=\d{3})", "", value) for value in values]
    numbers = [value for value in bare if value.upper() not in ("", "NA", "NAN")]
    grouped = [value for value in numbers if _GROUPED.fullmatch(value)]
    if plain_name(name) in (*_SAMPLE, *_PATH):
        return values
    if not all(NUMBER.fullmatch(value) or value in grouped for value in numbers):
        return [value.replace("\u00a0", " ") for value in values]
    commas, points = ([value for value in numbers if mark in value] for mark in ",.")
    if commas:
        clear = not points and all(map(NUMBER.fullmatch, commas)) and (european or not set(commas) <= set(grouped))
    else:
        clear = all(map(NUMBER.fullmatch, points)) and not (european and points and set(points) <= set(grouped))
    if clear:
        return [value.replace(",", ".") for value in bare]
    doubtful = (grouped or commas)[0]
    problem = f"in {name}, {shown(doubtful)} may have a decimal mark or a thousands separator"
    raise InputError.at(path, lines[bare.index(doubtful)], f"{problem}. Use one decimal mark and no such separator.")


def _pop(columns: dict[str, list[str]], usual: Sequence[str]) -> list[str]:
    """Takes out the column with the first of the usual names; empty if there is none."""
    names = {plain_name(name): name for name in columns}
    return next((columns.pop(names[name]) for name in usual if name in names), [])


def _samples(columns: dict[str, list[str]], lines: list[int], path: _Path) -> tuple[str, ...]:
    first: dict[str, int] = {}
    for line, sample in zip(lines, _pop(columns, _SAMPLE), strict=True):
        if not sample:
            raise InputError.at(path, line, "the sample has no name. Name it, or remove the row.")
        if first.setdefault(sample, line) != line:
            raise InputError.at(
                path, line, f"sample {sample!r} is also on line {first[sample]}. List each sample once."
            )
    return tuple(first)


def _covariates(columns: dict[str, list[str]], lines: list[int], path: _Path) -> dict[str, Covariate]:
    for name, values in columns.items():
        first: dict[str, str] = {}
        for line, value in zip(lines, values, strict=True):
            if (other := first.setdefault(value.casefold(), value)) != value:
                logger.warning(
                    f"{path}, line {line}: {name} has both {other!r} and {value!r}, which count as two levels."
                )
                break
    return {name: Covariate(tuple(value or None for value in values)) for name, values in columns.items()}


def _beside(sheet: Path, file: str) -> Path:
    path = sheet.parent / os.path.expanduser(file)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    from_windows = sheet.parent / file.replace("\\", "/")
    return from_windows if not os.path.lexists(path) and os.path.lexists(from_windows) else path


def _sample_names(paths: Sequence[Path]) -> tuple[str, ...]:
    """File names without their endings; where those repeat, the folders that differ; failing that, numbered."""
    stems = [_SUFFIXES.sub("", path.name) or path.name for path in paths]
    folders = [path.absolute().parent.parts for path in paths]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
    own = [folder[shared:] for folder in folders]
    choices = (
        stems,
        ["_".join(folder) for folder in own],
        ["_".join((*folder, stem)) for folder, stem in zip(own, stems, strict=True)],
        [path.name for path in paths],
        [f"{stem}_{number}" for number, stem in enumerate(stems, 1)],
    )
    return next(tuple(names) for names in choices if all(names) and len(set(names)) == len(names))
