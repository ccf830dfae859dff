"""Group levels and their difference as bigWig tracks."""

import logging
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.data.table import SiteTable
from gpudss.errors import InputError
from gpudss.io.bigwig import Batch, write_bigwig
from gpudss.io.names import file_name
from gpudss.io.run.additions import adding
from gpudss.io.run.folder import SavedRun
from gpudss.stats.pooled import pooled_levels

_BATCH_SITES = 1 << 18
_log = logging.getLogger(__name__)


def write_tracks(folder: str | PathLike[str]) -> list[Path | str]:
    """Write bigWig files into the run's `tracks` folder, one base for each site, and return their paths.

    Levels and `diff` are the site table's. Where it has none they are the groups' pooled reads, smoothed over the run's
    span, and the table's `stat` is written too.
    """
    run = SavedRun(folder)
    if (counts := (result := run.result(partial=True)).counts) is None:
        raise InputError.at(folder, None, "holds a table from R's DSS, with no counts. Start from the count files.")
    sites = counts.sites
    tracks = {f"tracks/{file_name(name)}.bw": batches for name, batches in _tracks(result, counts).items()}
    if not tracks:
        raise InputError.at(folder, None, "has neither tested sites nor groups, so there is nothing to put in a track.")
    # The counts do not give chromosomes' true lengths, so each ends at its last site.
    lengths = np.where(np.diff(sites.offsets) > 0, sites.pos[sites.offsets[1:] - 1], 1).tolist()
    written = []
    with adding(run, "tracks", list(tracks)) as stage:
        for name, batches in tracks.items():
            if write_bigwig(stage / name, sites.chromosomes, lengths, batches):
                written.append(name)
            else:
                (stage / name).unlink()
                _log.warning("No site has a value for %s, so it is not written.", name)
    return [run.location(name) for name in written]


def _tracks(result: Result, counts: Counts) -> dict[str, Iterable[Batch]]:
    """Each track's name and its values, which are not read until they are written."""
    question, columns = result.question, result.columns if "pos" in result.columns else []
    names = {label: f"level{k}.{label}" for k, label in enumerate(question.labels, 1)}
    if "diff" in columns:
        # With several tested columns, mu1 and mu2 are the highest and the lowest level, whichever group has them.
        levels = ["mu1", "mu2"] if question.signed else [f"mu.{label}" for label in names]
        tracks = zip([*names.values(), "diff"], [*levels, "diff"], strict=True)
        return {name: _column(result.table, column) for name, column in tracks}
    span = result.info["settings"]["span"] or 0
    groups = {names[label]: counts.rows_of(samples) for label, samples in question.groups.items() if samples}
    pooled: dict[str, Iterable[Batch]] = {name: _pooled(counts, [rows], span) for name, rows in groups.items()}
    if len(groups) == 2:
        pooled["diff"] = _pooled(counts, list(groups.values()), span)
    return pooled | ({"stat": _column(result.table, "stat")} if "stat" in columns else {})


def _column(table: SiteTable, name: str) -> Iterator[Batch]:
    for span in table.spans(_BATCH_SITES):
        rows = table.rows(*span, ["chr", "pos", name])
        yield rows["chr"], rows["pos"], rows[name]


def _pooled(counts: Counts, groups: list[list[int]], span: int) -> Iterator[Batch]:
    """One group's level, or the first's minus the second's."""
    for at, _, _, levels in pooled_levels(counts, groups, 0, len(counts), span):
        places = counts.sites.places(at)
        yield places["chr"], places["pos"], levels[0] - levels[1:].sum(0)
