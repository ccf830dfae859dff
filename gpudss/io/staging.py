"""Outputs that appear whole or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from gpudss.io.claim import is_running, made_if_used, new_owner
from gpudss.io.place import Place, place_of
from gpudss.runtime.stopping import tidying

STAGE_PREFIX = ".gpudss-partial-"
JOURNAL = "gpudss-unfinished.json"  # while a folder has one, a stage in it holds files that are yet to be moved
_STREAMS = Path("/dev"), Path("/dev/fd")


def remove_leftovers(folder: Place, ended: Sequence[str] = ()) -> None:
    """Remove the stages of commands that were killed: those on this machine, and those of the owners in `ended`.

    At a URL only the holder of the folder makes a stage, and only the holder calls this, so there they all go.
    """
    with suppress(OSError):
        names = folder.names()
        for name in () if JOURNAL in names else names:
            owner = name.removeprefix(STAGE_PREFIX)
            if name.startswith(STAGE_PREFIX) and (not folder.is_local or owner in ended or is_running(owner) is False):
                (folder / name).remove_tree()


@contextmanager
def staging_folder(folder: Path, owner: str | None = None) -> Iterator[Path]:
    """A hidden folder inside `folder`, so on its file system, that is removed with all that is left in it."""
    outer = place_of(folder)
    remove_leftovers(outer)
    stage = outer / f"{STAGE_PREFIX}{owner or new_owner()}"
    with made_if_used(outer), tidying(lambda: discard(stage)):
        Path(stage.path).mkdir(0o700, parents=True)
        yield Path(stage.path)


def discard(stage: Place) -> None:
    """Remove a stage, unless the journal beside it still needs it."""
    with suppress(OSError):
        journal = stage.parent / JOURNAL
        if not (journal.exists() and Path(stage.path).name.encode() in journal.read()):
            stage.remove_tree()


@contextmanager
def staged_file(path: str | PathLike[str]) -> Iterator[Path]:
    """A temporary path of the same name, which replaces `path` if the block ends without an error.

    A pipe or a device is written to, never replaced. /dev/stdout is one even when it leads to a file.
    """
    place = place_of(path)
    if not place.is_local:
        raise place.error("this file cannot be written to a URL. Give a local path.")
    given, final = Path(path), Path(place.path).resolve()
    if given.parent in _STREAMS or (given.exists() and not given.is_file() and not given.is_dir()):
        yield given
        return
    with place.writing(), staging_folder(final.parent) as stage:
        yield stage / final.name
        (stage / final.name).replace(final)
