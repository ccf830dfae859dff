"""What is at a store's place now, and how a new store takes that place whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gpudss.io.claim import LOCK_PREFIX, claimed
from gpudss.io.place import Place, place_of, read_json
from gpudss.io.staging import staging_folder
from gpudss.runtime.stopping import tidying, uninterrupted

FORMAT_VERSION = 1
FORMAT_KEY = "gpudss_format"
METADATA = "zarr.json"  # the root's is written last: without it no program takes the folder for a store
UNFINISHED = "gpudss-unfinished"
_ARRAYS = "methylated", "total", "pos", "chr", "chromosome", "chromosome_sites", "sample", "covariate", "covariates"
_IN_AN_ARRAY = re.compile(r"zarr\.json|c(\.\d+)+")


def attributes(node: Place) -> dict[str, Any]:
    """The attributes of the root or of an array, as they are now; none where there is no such metadata."""
    found = read_json(node / METADATA).get("attributes")
    return found if isinstance(found, dict) else {}


def header(store: Place) -> dict[str, Any]:
    """The root's attributes, if this is a whole store of a format that can be read."""
    found = attributes(store)
    if isinstance(version := found.get(FORMAT_KEY), int):
        if version > FORMAT_VERSION:
            raise store.error(
                f"the store has format {version}, and this gpudss reads up to {FORMAT_VERSION}. Upgrade gpudss."
            )
        return found
    if (store / UNFINISHED).exists():
        raise store.error("the import into this store has not finished. If it was interrupted, run it again.")
    problem = "this is not a gpudss store" if store.exists() else "there is no such store"
    raise store.error(f"{problem}. Make one with: gpudss import samples.tsv --out counts.zarr")


def _members(folder: Place) -> list[str]:
    return [name for name in folder.names() if name != ".DS_Store" and not name.startswith(LOCK_PREFIX)]


def check_writable(store: Place) -> None:
    """Raise unless the place is empty, an unfinished import, or a local store that holds nothing else."""
    names = [] if store.is_file() else _members(store)
    whole = bool(names) and FORMAT_KEY in attributes(store)
    if store.is_file() or (names and not whole and UNFINISHED not in names):
        raise store.error("this exists and is not a gpudss store, so it is left alone. Choose another name.")
    if whole:
        header(store)
    foreign = [name for name in names if name not in (METADATA, UNFINISHED, *_ARRAYS)]
    for array in set(names) & set(_ARRAYS):
        foreign += [f"{array}/{name}" for name in _members(store / array) if not _IN_AN_ARRAY.fullmatch(name)]
    if foreign:
        raise store.error(f"replacing the store would delete {foreign[0]!r}. Move that, or choose another name.")
    if whole and not store.is_local:
        raise store.error("a store at a URL cannot be replaced in one step. Choose another name, or delete it first.")


@contextmanager
def replacing(store: Place) -> Iterator[Place]:
    """Where to write a store's arrays and then its root. If the block fails, the place is as it was."""
    with store.writing():
        check_writable(store)
        with _beside(store) if store.is_local else _in_place(store) as draft:
            yield draft


@contextmanager
def _beside(store: Place) -> Iterator[Place]:
    final = Path(store.path)
    with staging_folder(final.parent) as stage:
        # Outside the stage, so that after a kill it is seen, and never removed as a leftover.
        draft, previous = stage / "new", final.with_name(f"{final.name}.previous-{stage.name[-8:]}")
        yield place_of(draft)
        check_writable(store)  # the import may have taken hours
        with uninterrupted():
            try:
                if final.exists():
                    final.rename(previous)
                draft.rename(final)
            finally:
                if previous.exists():
                    previous.rename(stage / "previous" if final.exists() else final)


@contextmanager
def _in_place(store: Place) -> Iterator[Place]:
    """Object stores cannot rename. A marker says whose the files are until the root makes them a store."""
    marker, whole = store / UNFINISHED, False

    def clear() -> None:
        (store / METADATA).remove()
        for name in _ARRAYS:
            (store / name).remove_tree()

    def finish() -> None:
        with suppress(OSError):
            claim.confirm()
            if not whole:
                clear()
            marker.remove()

    with claimed(store) as claim:
        check_writable(store)
        with tidying(finish):
            marker.write(b"gpudss import has not finished writing this store.\n")
            clear()
            yield store
            whole = True
