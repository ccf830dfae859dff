"""Adding files to a finished run, such as a report, so that its record knows them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from gpudss.io.claim import claimed
from gpudss.io.run.folder import SavedRun
from gpudss.io.run.journal import PATIENCE_SECONDS, delivered, mend, publish, stage_for
from gpudss.io.run.ownership import Ownership
from gpudss.io.run.record import RECORD, about_the_run, checksums, read_record, write_record


@contextmanager
def adding(run: SavedRun, kind: str, names: Sequence[str], **options: Any) -> Iterator[Path]:
    """A folder in which to write the files in `names`. If the block ends well, they join the run together.

    A name that would replace a user's file is refused on entry. `kind` is report, annotation, tracks or plot.
    `options` are recorded, so that the files can be made again from other regions.
    """
    folder = run.place
    with folder.writing():
        _ownership(run).check_free(names)
        with stage_for(folder) as stage:
            for name in names:
                (stage / name).parent.mkdir(parents=True, exist_ok=True)
            yield stage
            new = checksums(stage)
            with claimed(folder, patience=PATIENCE_SECONDS) as claim:
                record = read_record(folder) if mend(claim) else {}
                if about_the_run(record) != about_the_run(run.record):
                    raise folder.error(f"was replaced while its {kind} was being made. Give the command again.")
                owned = _ownership(run)
                owned.check_free([*new, RECORD])
                old = {name: value for name in (*new, RECORD) if (value := owned.present(name))}
                added = {name: {"kind": kind, "options": _recordable(options)} for name in new}
                record["additions"] = record.get("additions", {}) | added
                write_record(stage, record, new)
                if folder.is_local:  # to make and Snakemake, the run is no newer than it was
                    written = Path(folder.path, RECORD).stat()
                    os.utime(stage / RECORD, ns=(written.st_atime_ns, written.st_mtime_ns))
                new[RECORD] = record["checksums"][RECORD]
                with delivered(claim, stage, list(new)) as waiting:
                    publish(claim, waiting, old, new, clear=False)
            run.record = record


def _ownership(run: SavedRun) -> Ownership:
    owned = Ownership(run.place)
    owned.allow_recorded()
    return owned


def _recordable(options: dict[str, Any]) -> dict[str, Any] | None:
    """The options with absolute paths, or None if one is an object that a record cannot hold."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, PathLike) or (isinstance(value, str) and Path(value).is_file()):
            return str(Path(value).absolute())
        if value is None or isinstance(value, str | int | float):
            return value
        raise TypeError

    try:
        return {name: plain(value) for name, value in options.items()}
    except TypeError:
        return None
