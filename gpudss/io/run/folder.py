"""Reading a run's folder back. Each file is checked against the record before it is used."""

import contextlib
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpudss.data import schema
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.data.table import SiteTable
from gpudss.errors import GpudssError
from gpudss.io.claim import new_owner
from gpudss.io.place import Place, checksum, place_of
from gpudss.io.run import state
from gpudss.io.run.journal import whole_record
from gpudss.io.run.record import RECORD, REGIONS, STATE
from gpudss.io.run.stored import stored_cells
from gpudss.io.staging import STAGE_PREFIX
from gpudss.io.tables import SITE_FORMATS
from gpudss.options.execution import Execution
from gpudss.runtime.stopping import on_stop

if TYPE_CHECKING:
    import pandas as pd

TABLES = tuple(f"{units}.{kind}" for units in ("sites", "regions") for kind in SITE_FORMATS[:-1])
_MAKE_AGAIN = "Move it away; gpudss regions then writes it again."


class SavedRun:
    """A folder or URL that `gpudss run` wrote. `record` is its run.json, and `table` the name of its site table."""

    def __init__(self, folder: str | PathLike[str] | Place) -> None:
        self.place = place = place_of(folder)
        self.record = whole_record(place)
        if not self.record:
            with place.reading():
                inner = [name for name in place.names() if name[0] != "." and (place / name / RECORD).exists()]
            remedy = f"Name one of its tests: {', '.join(inner)}." if inner else "Name the --out folder of gpudss run."
            raise place.error(f"is not a run's folder. {remedy}")
        if state.ARRAYS not in self.record["files"]:
            raise place.error("holds only regions from a table of R's DSS. Start from the count files.")
        self.table = next((name for name in TABLES if name in self.record["files"]), None)
        self.is_first_format = self.record["format_version"] == 1
        self._checked: dict[str, Path] = {}

    def location(self, name: str = "") -> Any:
        """A file of the run as a Path, or as text where the run is at a URL."""
        return (self.place / name).location

    def file(self, name: str) -> Path:
        """A local path to a file of the run, which is as the run wrote it."""
        if name not in self._checked:
            path = Path((self.place / name).path)
            with self._reading():
                if not self.place.is_local:
                    (self.place / name).copy_to(path := self._downloads / name)
                expected = self.record.get("checksums", {}).get(name)
                if expected and checksum(place_of(path).blocks()) != expected:
                    remedy = "Run the test again." if name.startswith(f"{STATE}/") else _MAKE_AGAIN
                    raise (self.place / name).error(f"is damaged, or has changed since the run. {remedy}")
            self._checked[name] = path
        return self._checked[name]

    @cached_property
    def _downloads(self) -> Path:
        folder = Path(tempfile.gettempdir(), f"{STAGE_PREFIX}{new_owner()}")
        folder.mkdir(0o700)
        on_stop(weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True))
        return folder

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except GpudssError:
            raise
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise self.place.error(f"is not whole ({error}). Run the test again.") from error

    @cached_property
    def counts(self) -> Counts | None:
        """The counts of the samples that were tested, read on demand. A table from R's DSS has none."""
        with self._reading():
            names, layout = state.read_names(self.file), self._layout()
            if "samples" not in names:
                return None
            sites = layout.read_sites(self.file, names)
            if names["store"] is None:
                cells = layout.read_cells(self.file, sites)
            else:
                cells = stored_cells(names["store"], sites, names["samples"], self.place, self.record)
            return state.named_counts(sites, cells, names, self.record)

    def result(self, execution: Execution | None = None, *, partial: bool = False) -> Result:
        """A run of format 1 with no site table is tested again or, with `partial`, gives a table of no columns."""
        if partial and self.is_first_format and self.table is None and (counts := self.counts) is not None:
            details = [name for name in self.record if name in ("settings", "design", "priors", "relabellings")]
            return state.recorded_result(self.record, details, SiteTable(counts.sites, {}), counts)
        with self._reading():
            return self._layout().read_result(self.file, self.record, self.counts, execution or Execution())

    def _layout(self) -> Any:
        """The module that reads this format's state."""
        if not self.is_first_format:
            return state
        from gpudss.io.run import format1

        return format1

    def regions(self) -> "pd.DataFrame":
        import pandas as pd

        with self._reading():
            names = pd.read_csv(path := self.file(REGIONS), sep="\t", nrows=0).columns
            text = {name: str for name in names if schema.column(name).dtype in ("str", "category")}
            missing = {name: ["NA"] for name in names if name not in text}
            numbers = {name: schema.column(name).dtype for name in missing}
            return pd.read_csv(path, sep="\t", dtype=text | numbers, keep_default_na=False, na_values=missing)
