"""run.json and tests.json: which files gpudss wrote in a folder, and what they held."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from gpudss.io.place import Place, checksum, place_of, read_json

FORMAT_VERSION = 2
RECORD, INDEX, SIMULATION, STATE = "run.json", "tests.json", "simulation.json", "state"
CHECKS = "samples_checked.tsv"
REGIONS, LOCI, BED, SAMPLES = "dmrs.tsv", "dmls.tsv", "dmrs.bed", "dmr_samples.tsv"
STATE_FILES = tuple(f"{STATE}/{name}" for name in ("names.json", "arrays.npz", "pos.npy", "counts.npy", "column*.npy"))
# What can be added to a run, with patterns for the names of its files.
ADDITIONS = {
    "annotation": ("dmrs.annotated.tsv", "background.bed"),
    "tracks": ("tracks/level[0-9]*.*.bw", "tracks/diff.bw", "tracks/stat.bw"),
    "report": ("report.html",),
}


def checksums(folder: Path, known: Iterable[str] = ()) -> dict[str, str]:
    """Those of every file under a folder, apart from `known` and from hidden ones."""
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - set(known)
    return {name: checksum((place_of(folder) / name).blocks()) for name in sorted(names) if not name.startswith(".")}


def is_inside(name: Any) -> bool:
    """Whether a name from a record stays within the record's folder."""
    paths = (PurePosixPath(name), PureWindowsPath(name)) if isinstance(name, str) else ()
    return bool(paths) and all(path.parts and not path.anchor and ".." not in path.parts for path in paths)


def read_record(folder: Place, name: str = RECORD) -> dict[str, Any]:
    """A folder's record, or nothing if it has none that gpudss wrote."""
    record = read_json(folder / name)
    if not isinstance(version := record.get("format_version"), int) or "files" not in record:
        return {}
    if version > FORMAT_VERSION:
        raise folder.error("was written by a newer gpudss. Upgrade gpudss to read or replace it.")
    files = record["files"]
    return record if isinstance(files, list) and name in files and all(map(is_inside, files)) else {}


def write_record(folder: Path, record: dict[str, Any], sums: Mapping[str, str], name: str = RECORD) -> None:
    """Write `record`, after entering in it the files in `sums`, beside those that it lists already, and itself."""
    record.setdefault("format_version", FORMAT_VERSION)
    record["files"] = sorted({*record.get("files", ()), *sums, name})
    record["checksums"] = dict(sorted({**record.get("checksums", {}), **sums}.items()))
    record["checksums"][name] = own_checksum(record, name)
    text = json.dumps(record, indent=1, ensure_ascii=False, default=plain) + "\n"
    (folder / name).write_bytes(text.encode(errors="backslashreplace"))


def about_the_run(record: Mapping[str, Any]) -> dict[str, Any]:
    """What a record says, apart from which files there are."""
    return {key: value for key, value in record.items() if key not in ("files", "checksums", "additions")}


def plain(value: Any) -> Any:
    """What JSON holds in place of an array, a NumPy number or a path."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def own_checksum(record: Mapping[str, Any], name: str) -> str:
    """A record's checksum covers all that it says, apart from that checksum."""
    others = {file: value for file, value in record.get("checksums", {}).items() if file != name}
    return checksum([json.dumps({**record, "checksums": others}, default=plain).encode()])
