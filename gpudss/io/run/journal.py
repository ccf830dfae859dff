"""Moving staged files into a folder, so that a kill at any moment can be recognised and mended.

The journal is written first and removed last. It names the stage, the files that go and those that come.
"""

import json
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from gpudss.errors import GpudssError
from gpudss.io.claim import Claim, claimed
from gpudss.io.place import Place, Url, place_of, read_json
from gpudss.io.run.ownership import Ownership, is_record
from gpudss.io.run.record import INDEX, is_inside, read_record
from gpudss.io.staging import JOURNAL, STAGE_PREFIX, discard, remove_leftovers, staging_folder
from gpudss.runtime.stopping import tidying, uninterrupted

PATIENCE_SECONDS = 15  # for a command that holds the folder only while it moves files
_log = logging.getLogger("gpudss")


@contextmanager
def stage_for(folder: Place, owner: str | None = None) -> Iterator[Path]:
    """A local folder in which to write what `publish` will move."""
    outer = folder if folder.is_local else place_of(tempfile.gettempdir())
    with outer.writing(), staging_folder(Path(outer.path), owner) as stage:
        try:
            yield stage
        except GpudssError as error:  # the stage's name would mean nothing to the user
            error.args = (str(error).replace(str(stage), outer.name),)
            raise


@contextmanager
def delivered(claim: Claim, stage: Path, names: Sequence[str]) -> Iterator[str]:
    """The name of a stage inside the claimed folder that holds these files. For a URL, this uploads them."""
    if not isinstance(claim.folder, Url):
        yield stage.name
        return
    remote = claim.folder / (name := f"{STAGE_PREFIX}{claim.owner}")
    with tidying(lambda: discard(remote)):
        for file in sorted(names, key=_turn):
            (remote / file).upload(stage / file)
        yield name


def publish(claim: Claim, stage: str, old: Mapping[str, str], new: Mapping[str, str], *, clear: bool) -> None:
    """Put the `new` files in place of the `old`; both are given with checksums. With `clear`, all old ones go first."""
    journal = {
        "note": "gpudss has not finished moving a run into this folder. Its next command here will finish that.",
        "stage": stage, "old": dict(old), "new": dict(new),
    }  # fmt: skip
    claim.confirm()
    draft = claim.folder / stage / JOURNAL
    with uninterrupted():
        draft.write(json.dumps(journal, indent=1).encode())
        (claim.folder / JOURNAL).take(draft)
        _move(claim.folder, stage, [name for name in old if clear or name not in new], list(new))


def _turn(name: str) -> tuple[bool, bool, str]:
    """Records come last, and go first."""
    return name == INDEX, is_record(name), name


def _move(folder: Place, stage: str, going: Sequence[str], coming: Sequence[str]) -> None:
    for name in sorted(going, key=_turn, reverse=True):
        (folder / name).remove()
    for name in sorted(coming, key=_turn):
        (folder / name).take(folder / stage / name)
    for inner in sorted({parent for name in going for parent in PurePosixPath(name).parents[:-1]}, reverse=True):
        (folder / inner.as_posix()).remove_if_empty()
    (folder / JOURNAL).remove()


def read_journal(folder: Place) -> dict[str, Any]:
    journal = read_json(folder / JOURNAL)
    stage, old, new = (journal.get(key) for key in ("stage", "old", "new"))
    valid = isinstance(old, dict) and isinstance(new, dict) and all(map(is_inside, [stage, *old, *new]))
    return journal if valid and str(stage).startswith(STAGE_PREFIX) else {}


def unfinished(folder: Place) -> Place | None:
    """The folder whose journal concerns this one: itself or, for one of several tests, the one above."""
    if read_journal(folder):
        return folder
    if not folder.parent.path:  # a bucket has nothing above it
        return None
    with suppress(OSError):  # the user may have no right to look there
        journal, prefix = read_journal(folder.parent), f"{PurePosixPath(folder.path).name}/"
        if journal and any(name.startswith(prefix) for name in (*journal["old"], *journal["new"])):
            return folder.parent
    return None


def mend(claim: Claim) -> bool:
    """Finish what a killed command was moving. False if its stage has lost files, so that only a new run can help."""
    folder = claim.folder
    if journal := read_journal(folder):
        stage, old, new = journal["stage"], journal["old"], journal["new"]
        waiting = [name for name in new if (folder / stage / name).is_file()]
        owned = Ownership(folder)
        owned.allow(new.items())
        if any(name not in waiting and owned.present(name) is None for name in new):
            return False
        owned.allow(old.items())
        owned.check_free(waiting)
        going = [name for name in old if name not in new and owned.present(name)]
        with uninterrupted():
            _move(folder, stage, going, waiting)
            (folder / stage).remove_tree()
        _log.warning("A command was killed while it moved its results into %s. They are now all in place.", folder)
    remove_leftovers(folder, claim.ended)
    return True


def whole_record(folder: Place) -> dict[str, Any]:
    """The record of the run in a folder, once any move into it has ended or been mended; nothing if it has none."""
    with folder.reading():
        record, moving = read_record(folder), unfinished(folder)
        if moving is None:
            return record or read_record(folder)  # a move may have ended between the two looks
    with suppress(OSError), claimed(moving, patience=PATIENCE_SECONDS) as claim:
        if mend(claim):
            return read_record(folder)
    raise folder.error("is unfinished: gpudss was stopped while it moved results here. Run the test again.")
