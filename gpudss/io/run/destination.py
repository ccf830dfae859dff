"""Where a run goes: a folder or URL that is claimed and checked at the start, and receives the run whole."""

import logging
import re
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from gpudss.errors import GpudssError
from gpudss.io.claim import Claim, claimed
from gpudss.io.multiqc import MULTIQC_FILE
from gpudss.io.place import Place, place_of
from gpudss.io.run.journal import delivered, mend, publish, read_journal, stage_for, unfinished
from gpudss.io.run.ownership import Ownership, tests_in
from gpudss.io.run.record import (
    ADDITIONS,
    BED,
    CHECKS,
    INDEX,
    LOCI,
    RECORD,
    REGIONS,
    SAMPLES,
    STATE,
    STATE_FILES,
    read_record,
    write_record,
)
from gpudss.io.staging import JOURNAL, remove_leftovers

_ALWAYS = RECORD, REGIONS, LOCI, BED, SAMPLES, CHECKS, MULTIQC_FILE
_log = logging.getLogger("gpudss")


@dataclass
class Destination:
    """Each test is written in its local stage, and goes to its place. Afterwards, `records` has each one's record."""

    stages: list[Path]
    places: list[Place]
    entries: dict[str, str]  # for each test's record: several have a name in common
    scratch: Path  # hidden, for files that may become part of a stage
    records: list[dict[str, Any]] = field(default_factory=list)


@contextmanager
def publishing(
    out: str | PathLike[str] | Place,
    *,
    tests: Sequence[str] = ("",),
    files: Iterable[str | None] = (),
    additions: Iterable[str] = (),
    inputs: Iterable[Any] = (),
    keep: Collection[str] = (),
) -> Iterator[Destination]:
    """Claim `out`. If the block ends well, the runs that it wrote in the stages replace the earlier run, all at once.

    A test with no name goes in `out` itself, and others in a folder each. What could not be written is refused on
    entry: the usual tables, `files`, and the files of the kinds in `additions`. The paths in `inputs` are never
    replaced or removed. The files in `keep` pass from the earlier run to the new one as they are.
    """
    root, folders = place_of(out), [""] if list(tests) == [""] else _folder_names(tests)
    with ExitStack() as held:
        with root.writing():
            claim = _claim(held, root, folders)
            earlier = _Earlier(root, folders, inputs, keep)
            earlier.check_planned([*_ALWAYS, *filter(None, files)], additions)
        stage = held.enter_context(stage_for(root, claim.owner))
        entries = {"run": uuid.uuid4().hex} if any(folders) else {}
        stages, places = [stage / test for test in folders], [root / test for test in folders]
        for folder in stages:
            folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=stage) as scratch:
            yield (destination := Destination(stages, places, entries, Path(scratch)))
        with _sparing(stage, root):
            claim.confirm()
        records, new = _close_records(stage, folders, entries)
        new = {name: value for name, value in new.items() if name not in keep}
        with _sparing(stage, root), delivered(claim, stage, list(new)) as waiting:
            old = earlier.to_replace(new)
            publish(claim, waiting, old, new, clear=True)
        destination.records = records
        remove_leftovers(root, claim.ended)
        earlier.name_what_stays(old, new)


def _claim(held: ExitStack, root: Place, folders: Sequence[str]) -> Claim:
    """Hold the folder and those of its tests, old and new, and finish whatever a killed command left in them."""
    if root.is_file():
        raise NotADirectoryError("it is a file")
    claim = held.enter_context(claimed(root))
    if (above := unfinished(root)) not in (None, root):
        with claimed(above) as outer:
            mend(outer)
    mend(claim)
    for test in sorted({*folders, *tests_in(root)} - {""}):
        if not (root / test).is_file():
            held.callback((root / test).remove_if_empty)
            mend(held.enter_context(claimed(root / test, owner=claim.owner)))
    return claim


class _Earlier(Ownership):
    """The run that a new one replaces."""

    def __init__(self, root: Place, folders: Sequence[str], inputs: Iterable[Any], keep: Collection[str]) -> None:
        super().__init__(root)
        self._folders, self._keep = folders, keep
        self._inputs = {Path(path).resolve() for path in inputs if isinstance(path, str | PathLike)}
        self._first_format = [test for test in {"", *folders} if read_record(root / test).get("format_version") == 1]
        self._read()

    def _read(self) -> None:
        self.allow_recorded(name=INDEX)
        for test in {"", *self._folders, *tests_in(self.folder)}:
            self.allow_recorded(test)
            if journal := read_journal(self.folder / test):  # it could not be mended
                entries = [*journal["old"].items(), *journal["new"].items()]
                self.allow((_inside(test, name), value) for name, value in entries)
        if (self.folder / JOURNAL).exists() and not read_journal(self.folder):
            self.check_free([JOURNAL])

    def _is_input(self, name: str) -> bool:
        return self.folder.is_local and Path(self.folder.path, name).resolve() in self._inputs

    def check_free(self, names: Collection[str]) -> None:
        if used := next(filter(self._is_input, names), None):
            raise (self.folder / used).error("is an input of this run, which would replace it. Choose another --out.")
        super().check_free(names)

    def check_planned(self, names: Sequence[str], additions: Iterable[str]) -> None:
        patterns = [*STATE_FILES, *(pattern for kind in additions for pattern in ADDITIONS[kind])]
        inner = {f"{pattern.partition('/')[0]}/" for pattern in patterns if "/" in pattern}
        for test in self._folders:
            found = [name for pattern in patterns for name in self.matching(_inside(test, pattern))]
            self.check_free([*(_inside(test, name) for name in names), *found])
            self.check_folders([_inside(test, name) for name in inner])
        self.check_free([INDEX] * any(self._folders))

    def to_replace(self, new: Collection[str]) -> dict[str, str]:
        """The files that go, with their checksums. The run may have taken hours, so everything is checked again."""
        self.check_free(new)
        names = [name for name in self.listed if name not in self._keep and not self._is_input(name)]
        return {name: value for name in names if (value := self.present(name))}

    def name_what_stays(self, old: Collection[str], new: Collection[str]) -> None:
        """Warn of files that a user could take for part of the new run."""
        stay = [name for name in self.listed if name not in old and not self._is_input(name)]
        patterns = [_inside(test, p) for test in self._first_format for kind in ADDITIONS.values() for p in kind]
        stay += [name for pattern in patterns for name in self.matching(pattern)]
        stay = [name for name in stay if name not in (*new, *self._keep) and (self.folder / name).exists()]
        if any(self._folders):
            others = [name for name in self.folder.names() if name not in self._folders]
            stay += [name for name in others if (self.folder / name / RECORD).exists()]
        if stay:
            _log.warning(
                "Left in %s, but not part of this run: %s. gpudss removes only what it recorded and nobody changed.",
                self.folder, ", ".join(sorted(set(stay))),
            )  # fmt: skip


def _close_records(
    stage: Path, folders: Sequence[str], entries: dict[str, str]
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The tests' records, and every staged file's checksum. Several tests get an index."""
    records = [read_record(place_of(stage / test)) for test in folders]
    new: dict[str, str] = {}
    if any(folders):
        index: dict[str, Any] = {**entries, "tests": list(folders)}
        write_record(stage, index, {}, INDEX)
        new |= index["checksums"]
    for test, record in zip(folders, records, strict=True):
        new |= {_inside(test, name): value for name, value in record["checksums"].items()}
    return records, new


@contextmanager
def _sparing(stage: Path, root: Place) -> Iterator[None]:
    """A finished run that cannot be published is kept, under a name that the error gives."""
    try:
        with root.writing():
            yield
    except GpudssError as error:
        if not stage.is_dir() or (stage.parent / JOURNAL).exists():
            raise
        kept = stage.rename(stage.with_name(f"gpudss-unpublished-{stage.name[-8:]}"))
        raise type(error)(f"{error} The new results are kept in {kept}.") from error


def _inside(test: str, name: str) -> str:
    return PurePosixPath(test, name).as_posix()


def _folder_names(names: Sequence[str]) -> list[str]:
    """Names that are distinct and safe on any file system."""
    reserved = {STATE, "tracks", "plots", RECORD, INDEX}
    taken: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"[^\w.+-]+", "_", name.replace(" - ", "_vs_")).strip("_.-")[:80] or "test"
        tries = (plain if k == 1 else f"{plain}_{k}" for k in count(1))
        free = next(option for option in tries if option.lower() not in {*taken, *reserved})
        taken[free.lower()] = free
    return list(taken.values())
