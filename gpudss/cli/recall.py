"""The work of the regions command: a run's loci and regions under other thresholds, and what was made from them."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import gpudss
from gpudss.data.result import Result
from gpudss.data.sites import PooledRegions
from gpudss.errors import InputError, MissingExtraError
from gpudss.io.place import Place, checksum, place_of
from gpudss.io.run.destination import publishing
from gpudss.io.run.dss_table import find_dss_table, read_dss_table
from gpudss.io.run.folder import SavedRun
from gpudss.io.run.record import STATE, about_the_run, read_record
from gpudss.io.run.saving import close_run, stage_run, write_calls, write_checks
from gpudss.methods import caller_for
from gpudss.options.execution import Execution
from gpudss.options.thresholds import LocusThresholds, Thresholds

log = logging.getLogger(__name__)
_WRITERS = {"annotation": "write_annotation", "report": "write_report"}  # of what is made again
_UNAFFECTED = "tracks"


def call_again(
    source: str, out: str | None, thresholds: Thresholds, execution: Execution
) -> tuple[Place, dict[str, Any]]:
    """Write the run in `source` under other thresholds, in place or in `out`. Returns where, and its record."""
    if (table := find_dss_table(source)) is not None:
        if out is None:
            raise InputError.at(table, None, "is a table from R's DSS. Give --out for its regions.")
        with publishing(out, inputs=[table]) as destination:
            stage_run(read_dss_table(table, execution), thresholds, destination.stages[0], destination.places[0], None)
        return destination.places[0], destination.records[0]
    run = SavedRun(source)
    target = run.place if out is None else place_of(out)
    in_place, result = target.path == run.place.path, run.result(execution)
    thresholds = Thresholds(**_kept(run.record, result) | thresholds.given())
    caller = caller_for(result, thresholds)
    added = {name: how for name, how in run.record.get("additions", {}).items() if (run.place / name).exists()}
    again = {how["kind"]: how["options"] for how in added.values() if how["kind"] in _WRITERS}
    tracks = {name: how for name, how in added.items() if how["kind"] == _UNAFFECTED}
    exports = [name for name in (run.table, *tracks) if name and (run.place / name).exists()]
    state = [] if run.is_first_format else [name for name in run.record["files"] if name.startswith(f"{STATE}/")]
    keep = [*exports, *state] if in_place else []
    with publishing(target, files=() if in_place else exports, additions=again, keep=keep) as destination:
        (stage,) = destination.stages
        if read_record(run.place) != run.record:
            raise run.place.error("was changed by another command just now. Give this one again.")
        record = about_the_run(run.record)
        if not in_place:
            record.pop("run", None)  # the copy is not one of several tests
        sums = _carried(run, exports, None if in_place else stage)
        record["additions"] = {name: how for name, how in tracks.items() if name in sums}
        if run.is_first_format:
            entries: dict[str, Any] = {key: record[key] for key in ("versions", "additions", "run") if key in record}
            stage_run(result, thresholds, stage, target, None, entries=entries, known=sums)
        else:
            for name in state:
                place_of(run.file(name)).copy_to(stage / name)
            record["regions"] = write_calls(result, caller, stage) | {"asked": thresholds.given()}
            write_checks(result, stage)
            close_run(stage, target, record, sums | {name: run.record["checksums"][name] for name in state})
        del result
        for kind in (kind for kind in _WRITERS if kind in again):
            _make_again(stage, kind, again[kind])
    if gone := [name for name in added if in_place and not (target / name).exists()]:
        log.warning("Removed, because they showed the earlier regions: %s.", ", ".join(gone))
    return target, destination.records[0]


def _kept(record: Mapping[str, Any], result: Result) -> dict[str, Any]:
    """The run's thresholds: those that were given, and those whose default has changed since."""
    used, today = record["regions"]["settings"], asdict(caller_for(result, Thresholds()))
    group = LocusThresholds if isinstance(result.table.sites, PooledRegions) else Thresholds
    names = [each.name for each in fields(group) if each.name in used and each.name in today]
    asked = record["regions"].get("asked", {"delta": used["delta"]})  # in format 1, loci had the regions' delta
    return {name: used[name] for name in names if used[name] != today[name]} | dict(asked)


def _carried(run: SavedRun, names: list[str], stage: Path | None) -> dict[str, str]:
    """The checksums of files that no threshold affects. Without `stage`, they stay where they are."""
    sums = {}
    for name in names:
        if stage is not None:
            try:
                path = run.file(name)
            except InputError:
                log.warning("%s has changed since the run, so it is not copied.", run.location(name))
                continue
            (stage / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, stage / name)
        sums[name] = run.record.get("checksums", {}).get(name) or checksum((run.place / name).blocks())
    return sums


def _make_again(stage: Path, kind: str, options: Mapping[str, Any] | None) -> None:
    if options is None:
        log.warning("The %s cannot be made again, because it was not made from files.", kind)
        return
    try:
        getattr(gpudss, _WRITERS[kind])(stage, **options)
    except (InputError, MissingExtraError) as error:
        log.warning("The %s cannot be made again. %s", kind, error)
