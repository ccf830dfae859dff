"""A file or folder, on this machine or at an fsspec URL. Whatever goes wrong with one is an OSError."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from isal.isal_zlib import crc32

from gpudss.errors import GpudssError, InputError, ResourceError

_ABSENT = FileNotFoundError, NotADirectoryError
_BLOCK_BYTES, _URL_BLOCK_BYTES = 1 << 19, 1 << 24  # the first stays in the processor's cache


def place_of(source: "str | PathLike[str] | Place") -> "Place":
    if isinstance(source, Place):
        return source
    name = os.fspath(source)
    if "://" not in name:
        if scheme := re.match(r"([a-z][a-z0-9]+):/", name):  # what pathlib makes of a URL
            remedy = f"Runs and stores take one as text, such as {scheme[1]}://bucket/name. Other outputs are local."
            raise InputError.at(name, None, f"looks like a URL. {remedy}")
        return Place(name, Path(name).expanduser().resolve().as_posix())
    import fsspec

    try:
        fs, path = fsspec.url_to_fs(name)
    except Exception as error:
        raise InputError.at(name, None, f"{error}. Check the URL, or install its fsspec package.") from error
    if not isinstance(fs.protocol, str) and "file" in fs.protocol:
        return place_of(path)
    return Url(name.rstrip("/"), path.rstrip("/"), fs)


class Place:
    """`name` is how the user wrote it. `path` is absolute, so a pickled copy means the same in any working folder."""

    is_local = True
    remedy = "Choose a writable folder with room."

    def __init__(self, name: str, path: str) -> None:
        self.name, self.path = name, path

    def __str__(self) -> str:
        return self.name

    def __truediv__(self, member: str) -> "Place":
        return Place(str(Path(self.name, member)), Path(self.path, member).as_posix())

    @property
    def parent(self) -> "Place":
        return place_of(Path(self.path).parent)

    @property
    def location(self) -> Path | str:
        """What to hand to a user: a Path, or a URL as text."""
        return Path(self.name)

    def error(self, problem: str) -> InputError:
        return InputError.at(self.name, None, problem)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A failure to write, such as a full disk, becomes a message that a user can act on."""
        try:
            yield
        except OSError as error:
            raise ResourceError(f"Cannot write to {self}: {error.strerror or error}. {self.remedy}") from error

    @contextmanager
    def calling(self) -> Iterator[Any]:
        """Surrounds a library's calls to this place, so that their failures are OSErrors."""
        yield None

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "Check its permissions." if self.is_local else self.remedy
            raise self.error(f"cannot be read: {error.strerror or error}. {remedy}") from error

    def stamp(self) -> Any:
        """Something that changes when the file does; None where there is nothing, not even a broken link."""
        try:
            found = (os.stat if Path(self.path).exists() else os.lstat)(self.path)
        except _ABSENT:
            return None
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def exists(self) -> bool:
        return self.stamp() is not None

    def is_file(self) -> bool:
        return Path(self.path).is_file()

    def names(self) -> list[str]:
        """What a folder holds; nothing if it is no folder."""
        try:
            return sorted(path.name for path in Path(self.path).iterdir())
        except _ABSENT:
            return []

    def read(self) -> bytes:
        return Path(self.path).read_bytes()

    def blocks(self) -> Iterator[Any]:
        """The file's bytes in pieces, each of which holds only until the next."""
        buffer = memoryview(bytearray(_BLOCK_BYTES))
        with Path(self.path).open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                yield buffer[:size]

    def write(self, data: bytes) -> None:
        self._in_a_folder().write_bytes(data)

    def copy_to(self, target: Path) -> None:
        """A second name for a file that nobody edits, or a copy where there can be none."""
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(Path(self.path).resolve())
        except OSError:
            shutil.copyfile(self.path, target)

    def take(self, source: "Place") -> None:
        """Move a file here."""
        shutil.move(source.path, self._in_a_folder())

    def remove(self) -> None:
        Path(self.path).unlink(missing_ok=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            Path(self.path).rmdir()

    def remove_tree(self) -> None:
        for _ in range(3):  # a thread may still be adding a file
            shutil.rmtree(self.path, ignore_errors=True)

    def _in_a_folder(self) -> Path:
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        return Path(self.path)


class Url(Place):
    """Only fsspec's calls for single files are used, because the others read a name with brackets as a pattern."""

    is_local = False
    remedy = "Check the address, the network and your credentials."

    def __init__(self, name: str, path: str, fs: Any) -> None:
        super().__init__(name, path)
        self.fs = fs

    def __truediv__(self, member: str) -> "Url":
        return Url(f"{self.name}/{member}", f"{self.path}/{member}", self.fs) if member else self

    @property
    def parent(self) -> "Url":
        return Url(self.name.rpartition("/")[0], self.path.rpartition("/")[0], self.fs)

    @property
    def location(self) -> str:
        return self.name

    @contextmanager
    def calling(self) -> Iterator[Any]:
        """Each storage library has errors of its own, and listings go stale."""
        try:
            self.fs.invalidate_cache()
            yield self.fs
        except (OSError, MemoryError, GpudssError):
            raise
        except Exception as error:
            raise OSError(str(error) or "this kind of storage does not allow it") from error

    def _info(self) -> dict[str, Any] | None:
        with suppress(*_ABSENT), self.calling() as fs:
            return dict(fs.info(self.path))
        return None

    def stamp(self) -> Any:
        return (info := self._info()) and str(info)

    def is_file(self) -> bool:
        return (self._info() or {}).get("type") == "file"

    def names(self) -> list[str]:
        with suppress(*_ABSENT), self.calling() as fs:
            paths = {path.rstrip("/") for path in fs.ls(self.path, detail=False)} - {self.path}
            return sorted(path.rpartition("/")[2] for path in paths)
        return []

    def read(self) -> bytes:
        with self.calling() as fs:
            return bytes(fs.cat_file(self.path))

    def blocks(self) -> Iterator[Any]:
        with self.calling() as fs, fs.open(self.path, "rb") as file:
            while data := file.read(_URL_BLOCK_BYTES):
                yield data

    def write(self, data: bytes) -> None:
        with self._creating() as fs:
            fs.pipe_file(self.path, data)

    def copy_to(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self.calling() as fs:
            fs.get_file(self.path, str(target))

    def upload(self, source: Path) -> None:
        with self._creating() as fs:
            fs.put_file(str(source), self.path)

    def take(self, source: Place) -> None:
        with self._creating() as fs:
            try:
                fs.cp_file(source.path, self.path)
            except NotImplementedError:  # storage with real folders renames instead
                fs.mv(source.path, self.path)
        source.remove()

    def remove(self) -> None:
        with suppress(*_ABSENT), self.calling() as fs:
            fs.rm_file(self.path)

    def remove_if_empty(self) -> None:
        with suppress(OSError), self.calling() as fs:
            if not fs.async_impl:
                fs.rmdir(self.path)

    def remove_tree(self) -> None:
        for member in [self / name for name in self.names()]:
            member.remove() if member.is_file() else member.remove_tree()
        self.remove_if_empty()

    @contextmanager
    def _creating(self) -> Iterator[Any]:
        with self.calling() as fs:
            if not fs.async_impl:  # object stores have no folders, and asking for one would create a mistyped bucket
                fs.makedirs(self.parent.path, exist_ok=True)
            yield fs


def read_json(file: Place) -> dict[str, Any]:
    """Nothing where there is no such file, or it holds something else."""
    try:
        found = json.loads(file.read())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def checksum(blocks: Iterable[Any]) -> str:
    """The length in bytes and the CRC-32, which reveal accidents and edits at the speed of memory."""
    size = value = 0
    for block in blocks:
        size, value = size + memoryview(block).nbytes, crc32(block, value)
    return f"{size}:{value:08x}"
