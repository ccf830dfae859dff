"""A simulation's folder, which is replaced under the same rules as a run's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from gpudss.io.claim import claimed
from gpudss.io.place import place_of
from gpudss.io.run.journal import delivered, mend, publish, stage_for
from gpudss.io.run.ownership import Ownership
from gpudss.io.run.record import SIMULATION, checksums, write_record


@contextmanager
def replacing_simulation(out: str | PathLike[str], names: Sequence[str], record: dict[str, Any]) -> Iterator[Path]:
    """A folder in which to write the files in `names`. If the block ends well, they replace an earlier simulation."""
    folder = place_of(out)
    with folder.writing(), claimed(folder) as claim:
        owned = Ownership(folder)
        mend(claim)
        owned.allow_recorded(name=SIMULATION)
        owned.check_free([*names, SIMULATION])
        with stage_for(folder, claim.owner) as stage:
            yield stage
            write_record(stage, record, checksums(stage), SIMULATION)
            owned.check_free(new := record["checksums"])
            old = {name: value for name in owned.listed if (value := owned.present(name))}
            with delivered(claim, stage, list(new)) as waiting:
                publish(claim, waiting, old, new, clear=True)
