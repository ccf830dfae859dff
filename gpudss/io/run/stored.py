"""The counts of a run that points to a store, in place of keeping a copy."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gpudss.data.counts import Counts
from gpudss.data.sites import Sites
from gpudss.data.storage import CountStorage, SiteSubset
from gpudss.errors import InputError
from gpudss.io.place import Place, place_of
from gpudss.io.store import open_store, store_identity

_STEP = 1 << 20


def pointer_to(store: str, counts: Counts, run: Place) -> dict[str, str]:
    """What a run keeps of the store that `counts` are read from."""
    place = place_of(store)
    pointer = {"path": place.path if place.is_local else place.name, "identity": store_identity(store)}
    if place.is_local and run.is_local and Path(place.path).anchor == Path(run.path).anchor:
        pointer["relative"] = os.path.relpath(place.path, run.path)  # for when the two are moved together
    counts.cells.read(0, 0)  # it raises if the store is no longer the one that was opened
    return pointer


def stored_cells(
    pointer: Mapping[str, str] | str, sites: Sites, samples: Sequence[str], run: Place, record: Mapping[str, Any]
) -> CountStorage:
    """Format 1 kept only the store's path, so its store must list the same files for the same samples."""
    path = pointer if isinstance(pointer, str) else pointer["path"]
    if not isinstance(pointer, str) and "relative" in pointer and (run / pointer["relative"]).exists():
        with suppress(InputError):
            if store_identity(beside := os.path.normpath((run / pointer["relative"]).path)) == pointer["identity"]:
                path = beside
    changed = InputError.at(path, None, f"has changed since {run} was made from it. Run the test again.")
    try:
        stored = open_store(path)
    except InputError as error:
        raise run.error(f"needs the store that it was made from. {error}") from error
    if isinstance(pointer, str):
        same = all(entry in stored.provenance.get("inputs", ()) for entry in record.get("inputs", ()))
    else:
        same = store_identity(path) == pointer["identity"]
    if not same or not set(samples) <= set(stored.samples) or stored.sites.chromosomes != sites.chromosomes:
        raise changed
    cells, whole = stored.select(samples).cells, stored.sites
    if np.array_equal(whole.offsets, sites.offsets) and np.array_equal(whole.pos, sites.pos):
        return cells
    index = np.empty(len(sites), np.uint32)  # the run's samples have reads at only some of the store's sites
    for start in range(0, len(sites), _STEP):
        keys = sites.keys(start, min(start + _STEP, len(sites)))
        first, stop = whole.ranges(keys[:1], keys[-1:])[:, 0].tolist()
        known = whole.keys(first, stop)
        at = known.searchsorted(keys)
        if at[-1] >= len(known) or (known[at] != keys).any():
            raise changed
        index[start : start + _STEP] = first + at
    return SiteSubset(cells, index)
