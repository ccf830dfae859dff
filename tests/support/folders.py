"""Looking into output folders, and stand-ins for runs, for the tests of publishing."""

import json
from pathlib import Path

from gpudss.io.run.destination import publishing
from gpudss.io.run.record import checksums, write_record


def contents(folder, *, hidden=True):
    """Every file under a folder, with its bytes."""
    names = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in names.items() if hidden or ".gpudss-" not in name}


def record_of(folder):
    return json.loads((folder / "run.json").read_text())


def fill(stage, text, names=("dmrs.tsv", "sites.tsv", "state/pos.npy"), entries=None):
    """A run in which every file, and the record's `test`, says `text`."""
    for name in names:
        (stage / name).parent.mkdir(exist_ok=True)
        (stage / name).write_text(text)
    write_record(stage, {"test": text, **(entries or {})}, checksums(stage))


def publish(out, text, *, tests=("",), names=("dmrs.tsv", "sites.tsv", "state/pos.npy"), **options):
    with publishing(out, tests=tests, files=names, **options) as destination:
        for stage in destination.stages:
            fill(stage, text, names, destination.entries)
    return destination.records
