"""Which files in a folder gpudss may remove or replace: those that its records list, unchanged."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from gpudss.io.place import Place, checksum, read_json
from gpudss.io.run.record import INDEX, RECORD, SIMULATION, STATE, is_inside, own_checksum, read_record

ANYTHING = "*"  # in place of a checksum
_COPYING_SECONDS = 2


def is_record(name: str) -> bool:
    return PurePosixPath(name).name in (RECORD, INDEX, SIMULATION)


def tests_in(folder: Place) -> list[str]:
    """The folders that a run of several tests made here, and that no other run has taken since."""
    index = read_record(folder, INDEX)
    names = filter(is_inside, index.get("tests", ()))
    return [name for name in names if read_record(folder / name).get("run") == index.get("run")]


class Ownership:
    """`listed` has, for each file under `folder` that gpudss wrote, the checksums that it may have."""

    def __init__(self, folder: Place) -> None:
        self.folder = folder
        self.listed: dict[str, set[str]] = {}
        self._seen: dict[tuple[str, Any], str] = {}

    def allow(self, entries: Iterable[tuple[str, str]]) -> None:
        for name, value in entries:
            if is_inside(name):
                self.listed.setdefault(name, set()).add(value)

    def allow_recorded(self, test: str = "", name: str = RECORD) -> None:
        """Take in the files of the record in the folder, or in one of its tests' folders."""
        record = read_record(self.folder / test, name)
        for file in record.get("files", ()):
            value = record.get("checksums", {}).get(file)
            # Nobody edits the state, and running again must mend it.
            if file.startswith(f"{STATE}/") or (value is None and self._no_later(test, file)):
                value = ANYTHING
            self.allow([(PurePosixPath(test, file).as_posix(), value or "")])

    def _no_later(self, test: str, file: str) -> bool:
        """Format 1 kept no checksums. Its record was written last, so a later file has been changed."""
        if not self.folder.is_local or not (self.folder / test / file).is_file():
            return True
        written, recorded = (Path(self.folder.path, test, name).stat().st_mtime for name in (file, RECORD))
        return written <= recorded + _COPYING_SECONDS

    def present(self, name: str) -> str | None:
        """A listed file's checksum, if it is there as gpudss wrote it."""
        file = self.folder / name
        if name not in self.listed or not file.is_file():
            return None
        if ANYTHING in self.listed[name] and STATE in PurePosixPath(name).parts[:-1]:
            return ANYTHING
        if (key := (name, file.stamp())) not in self._seen:
            own = own_checksum(read_json(file), PurePosixPath(name).name) if is_record(name) else None
            self._seen[key] = own or checksum(file.blocks())
        return self._seen[key] if self.listed[name] & {ANYTHING, self._seen[key]} else None

    def matching(self, pattern: str) -> list[str]:
        """The names in the folder that match a pattern, whose wildcards are in its last part."""
        inner, _, last = pattern.rpartition("/")
        found = [name for name in (self.folder / inner).names() if fnmatchcase(name, last)]
        return [PurePosixPath(inner, name).as_posix() for name in found]

    def check_folders(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            if (self.folder / name).is_file():
                raise (self.folder / name).error("is a file, and gpudss needs its name for a folder. Move it.")

    def check_free(self, names: Collection[str]) -> None:
        """Raise if writing one of these files would destroy something that gpudss does not own."""
        self.check_folders({parent.as_posix() for name in names for parent in PurePosixPath(name).parents[:-1]})
        for name in names:
            if (self.folder / name).exists() and self.present(name) is None:
                why = "has changed since gpudss wrote it"
                if name not in self.listed:
                    why = "was not written by gpudss, as far as its records show"
                raise (self.folder / name).error(f"{why}, so it is left alone. Move it, rename it or delete it.")
