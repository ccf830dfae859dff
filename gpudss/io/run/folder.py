"""A run's folder: its files, their arrival whole or not at all, and reading it back."""

import contextlib
import json
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpudss.data import schema
from gpudss.data.counts import Counts
from gpudss.data.result import Result
from gpudss.errors import InputError
from gpudss.io.run import format1, state
from gpudss.io.staging import STAGE_PREFIX, staging_folder, writing
from gpudss.io.tables import SITE_FORMATS
from gpudss.options.execution import Execution

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
RECORD, REGIONS, LOCI, BED, SAMPLES = "run.json", "dmrs.tsv", "dmls.tsv", "dmrs.bed", "dmr_samples.tsv"
TABLES = tuple(f"{units}.{kind}" for units in ("sites", "regions") for kind in SITE_FORMATS[:-1])
OVERVIEW = "chr", "pos", "stat", "pval", "diff", "weight"
# What other commands make from a run. It goes when the regions, or the whole run, are replaced.
_FROM_REGIONS = "report.html", "dmrs.annotated.tsv", "background.bed"
_FROM_SITES = ("tracks/*.bw",)


def _earlier_files(folder: Path) -> list[str]:
    """The files that the gpudss run in this folder wrote, if there is one."""
    try:
        listed = json.loads((folder / RECORD).read_bytes())["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    ours = (RECORD, REGIONS, LOCI, BED, SAMPLES, *TABLES)
    return [name for name in listed if name in ours or re.fullmatch(rf"{state.STATE}/\w+\.\w+", name)]


def check_folder(folder: Path, table: str | None) -> None:
    """Raise, before any work, if a run could not write here or would replace a file that is not an earlier run's."""
    earlier = _earlier_files(folder)
    for name in (RECORD, REGIONS, LOCI, BED, SAMPLES, table):
        if name and name not in earlier and (folder / name).exists():
            raise InputError.at(folder / name, None, "was not written by gpudss. Move it, or choose another --out.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with writing(folder), staging_folder(nearest):
        pass


@contextlib.contextmanager
def replacing_run(folder: Path, record: dict[str, Any], *, keep: Sequence[str] = ()) -> Iterator[Path]:
    """A folder in which to write a run. If the block ends well, its files and `record` replace the earlier run's.

    The files named in `keep` stay as they are.
    """
    with writing(folder), staging_folder(folder) as stage:
        yield stage
        written = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
        record |= {
            "format_version": record.get("format_version", FORMAT_VERSION),
            "files": sorted([*written, *keep, RECORD]),
        }
        (stage / RECORD).write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        with ThreadPoolExecutor(1) as beyond_ctrl_c:
            beyond_ctrl_c.submit(_publish, stage, folder, written, keep).result()


def _publish(stage: Path, folder: Path, written: Sequence[str], keep: Sequence[str]) -> None:
    if earlier := _earlier_files(folder):
        made = [path for pattern in _FROM_REGIONS + (() if keep else _FROM_SITES) for path in folder.glob(pattern)]
        for path in made + [folder / name for name in earlier if name not in (*written, *keep, RECORD)]:
            path.unlink(missing_ok=True)
    for name in (*written, RECORD):
        (folder / name).parent.mkdir(exist_ok=True)
        (stage / name).replace(folder / name)
    for abandoned in set(folder.glob(f"{STAGE_PREFIX}*")) - {stage}:  # left by a run that was killed
        shutil.rmtree(abandoned, ignore_errors=True)


class SavedRun:
    """A folder that `gpudss run` wrote. `record` is its run.json."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        if not _earlier_files(self.folder):
            inner = sorted(path.parent.name for path in self.folder.glob(f"*/{RECORD}"))
            remedy = f"Name one of its tests: {', '.join(inner)}." if inner else "Name the --out folder of gpudss run."
            raise InputError.at(folder, None, f"is not a run's folder. {remedy}")
        self.record: dict[str, Any] = json.loads((self.folder / RECORD).read_bytes())
        if self.record["format_version"] > FORMAT_VERSION:
            raise InputError.at(folder, None, "was written by a newer gpudss. Upgrade gpudss to read it.")
        if state.ARRAYS not in self.record["files"]:
            raise InputError.at(folder, None, "holds only regions from a table of R's DSS. Start from the count files.")
        self.table = next((name for name in TABLES if name in self.record["files"]), None)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError.at(self.folder, None, f"is not whole ({error}). Run the test again.") from error

    @property
    def counts(self) -> Counts:
        """The counts of the samples that were tested, read on demand."""
        if self._counts is None:
            raise InputError.at(self.folder, None, "was made from a table of R's DSS. Start from the count files.")
        return self._counts

    @cached_property
    def _counts(self) -> Counts | None:
        own = partial(format1.SavedCells, self.folder / format1.COUNTS) if self.record["format_version"] == 1 else None
        with self._reading():
            return state.read_counts(self.folder, own)

    def result(self, execution: Execution) -> Result:
        with self._reading():
            if self.record["format_version"] > 1:
                return state.read_state(self.folder, self.record, self._counts, execution)
            if self.table is None:
                raise InputError.at(self.folder, None, "has no site table. Run again without --sites-format none.")
            return format1.read_result(self.folder / self.table, self.record, self.counts, execution)

    def regions(self) -> "pd.DataFrame":
        import pandas as pd

        with self._reading():
            names = pd.read_csv(self.folder / REGIONS, sep="\t", nrows=0).columns
            text = {name: str for name in ("chr", "direction", "name", "kind") if name in names}
            missing = {name: ["NA"] for name in names if name not in text}
            numbers = {name: schema.column(name).dtype for name in missing}
            return pd.read_csv(
                self.folder / REGIONS, sep="\t", dtype=text | numbers, keep_default_na=False, na_values=missing
            )

    def overview(self) -> "pd.DataFrame":
        """The strongest tested sites and an even sample of the rest. Each stands for `weight` sites."""
        import pandas as pd

        columns = state.arrays(self.folder, "overview.")
        columns["chr"] = pd.Categorical.from_codes(columns["chr"], list(self.counts.sites.chromosomes))
        return pd.DataFrame({name: columns[name] for name in OVERVIEW if name in columns})

    @property
    def site_columns(self) -> list[str]:
        """The site table's columns; none if the run wrote no table."""
        return list(self.record["columns"]) if self.table else []

    def site_batches(self, columns: Sequence[str]) -> Iterator[Any]:
        import pyarrow as pa

        table = self.result(Execution()).table
        for span in table.spans():
            rows = table.rows(*span, columns)
            yield pa.record_batch(rows | {"chr": np.array(table.sites.chromosomes)[rows["chr"]]})
