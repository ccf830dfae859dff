"""Group levels and their difference as bigWig tracks."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.sites import KEY_SHIFT, POSITION_MASK, Sites
from gpudss.errors import InputError
from gpudss.io.run.folder import SavedRun
from gpudss.io.staging import staged_file
from gpudss.report.extras import require
from gpudss.report.names import file_name
from gpudss.report.site_values import pooled_levels, site_values

# Beyond these pybigtools writes a wrong index without saying so, or never returns.
MAX_CHROMOSOMES = 65_535
MAX_LENGTH = 4_000_000_000

_Batches = Iterable[tuple[NDArray[Any], ...]]  # keys and values
_log = logging.getLogger(__name__)


def write_tracks(folder: str | PathLike[str]) -> list[Path]:
    """Write bigWig files into the run's `tracks` folder, one base for each site, and return their paths.

    Levels and `diff` are the site table's. Where it has none they are the groups' pooled reads, smoothed over the run's
    span, and the table's `stat` is written too.
    """
    require("tracks")
    run = SavedRun(folder)
    sizes, paths = _sizes(run.counts.sites), []
    if not (tracks := _tracks(run)):
        raise InputError.at(run.folder, None, "has neither a site table nor groups. Run again, with the site table.")
    for name, batches in tracks.items():
        path = run.folder / "tracks" / f"{file_name(name)}.bw"
        records = _records(batches, run.counts.sites.chromosomes, sizes)
        if (first := next(records, None)) is None:
            _log.warning("No site has a value for %s, so it is not written.", path.name)
            continue
        with staged_file(path) as staged:
            _write_bigwig(staged, sizes, chain([first], records))
        paths.append(path)
    return paths


def _tracks(run: SavedRun) -> dict[str, _Batches]:
    """Each track's name and its values, which are not read until they are written."""
    test, columns = run.record["test"], run.site_columns if "pos" in run.site_columns else []
    names = {label: f"level{k}.{label}" for k, label in enumerate(test["labels"], 1)}
    if "diff" in columns:
        # With several tested columns, mu1 and mu2 are the highest and the lowest level, whichever group has them.
        levels = ["mu1", "mu2"] if test["signed"] else [f"mu.{label}" for label in names]
        tracks = zip([*names.values(), "diff"], [*levels, "diff"], strict=True)
        return {name: site_values(run, column) for name, column in tracks}
    groups = {names[label]: run.counts.rows_of(samples) for label, samples in test["groups"].items()}
    pooled: dict[str, _Batches] = {name: _pooled(run, [rows]) for name, rows in groups.items()}
    if len(groups) == 2:
        pooled["diff"] = _pooled(run, list(groups.values()))
    return pooled | ({"stat": site_values(run, "stat")} if columns else {})


def _pooled(run: SavedRun, groups: list[list[int]]) -> _Batches:
    """One group's level, or the first's minus the second's."""
    counts = run.counts
    for first, _, _, levels in pooled_levels(counts, groups, 0, len(counts), run.record["settings"]["span"]):
        values = levels[0] - levels[1:].sum(0)
        known = np.isfinite(values)
        yield counts.sites.keys(first, first + len(values))[known], values[known]


def _sizes(sites: Sites) -> dict[str, int]:
    """The chromosomes to write, each ending at its last site: the counts do not give true lengths."""
    held = np.diff(sites.offsets)
    kept = np.argsort(-held, kind="stable")[: min(np.count_nonzero(held), MAX_CHROMOSOMES)]
    if left_out := len(sites) - int(held[kept].sum()):
        _log.warning("Tracks hold the %d chromosomes with most sites; %d sites are left out.", len(kept), left_out)
    sizes = {sites.chromosomes[c]: int(sites.pos[sites.offsets[c + 1] - 1]) for c in sorted(kept)}
    if long := [name for name, size in sizes.items() if size > MAX_LENGTH]:
        raise InputError(f"{long[0]} is too long for bigWig. Split it into parts of at most {MAX_LENGTH:,} bp.")
    return sizes


def _records(batches: _Batches, names: tuple[str, ...], sizes: dict[str, int]) -> Iterator[tuple[str, int, int, float]]:
    chromosomes, written = np.array(names, object), np.array([name in sizes for name in names], bool)
    for keys, values in batches:
        kept = written[keys >> KEY_SHIFT]
        number, pos = keys[kept] >> KEY_SHIFT, keys[kept] & POSITION_MASK
        yield from zip(chromosomes[number], (pos - 1).tolist(), pos.tolist(), values[kept].tolist(), strict=True)


def _write_bigwig(path: Path, sizes: dict[str, int], records: Iterator[tuple[str, int, int, float]]) -> None:
    """pybigtools prints errors where it should raise them, so they are carried around it and the file is checked."""
    import pybigtools

    failures: list[BaseException] = []

    def guarded() -> Iterator[tuple[str, int, int, float]]:
        try:
            yield from records
        except (Exception, KeyboardInterrupt) as error:
            failures.append(error)

    pybigtools.open(str(path), "w").write(sizes, guarded())
    if failures:
        raise failures[0]
    try:
        pybigtools.open(str(path)).close()
    except pybigtools.BBIReadError:
        raise OSError("the file came out incomplete") from None
