"""One writer at a time in a folder, on any kind of storage, and telling whose leftovers can go.

A writer puts down a lock file with a name of its own, and then looks for others. The name says which process it is,
so on that machine a killed writer is known at once. Elsewhere it is known because its file stops changing.
"""

import logging
import os
import random
import re
import socket
import threading
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpudss.io.place import Place
from gpudss.runtime.stopping import tidying

LOCK_PREFIX = ".gpudss-lock-"
BEAT_SECONDS, SILENCE_SECONDS = 3.0, 20.0
_log = logging.getLogger(__name__)
_TRIES = 4  # two that start together both step back, and try again


def new_owner() -> str:
    """A name that tells the machine, the process and the time."""
    return f"{_machine()}-{os.getpid()}-{int(time.time())}-{uuid.uuid4().hex[:8]}"


def _machine() -> str:
    containers = Path("/proc/self/ns/pid")  # they may share a host's name, and not its process numbers
    name = f"{socket.gethostname()} {containers.readlink() if containers.is_symlink() else ''}"
    return f"{zlib.crc32(name.encode()):08x}"


def is_running(owner: str) -> bool | None:
    """None where that cannot be told from here."""
    if not (parts := re.fullmatch(rf"{_machine()}-(\d+)-(\d+)-\w+", owner)):
        return None
    import psutil

    try:
        process = psutil.Process(int(parts[1]))
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        return process.create_time() <= int(parts[2]) + 2 or None  # the number may have been given out again
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return None


class Claim:
    """The right to write in `folder`. `ended` names the owners who held it and are gone."""

    def __init__(self, folder: Place, owner: str | None) -> None:
        self.folder, self.owner = folder, owner or new_owner()
        self.ended: list[str] = []
        self._lock = folder / f"{LOCK_PREFIX}{self.owner}"
        self._released, self._beating = threading.Event(), threading.Lock()
        self._held = False

    def confirm(self) -> None:
        if not self._lock.exists():
            raise self.folder.error("was removed, or taken by another command while this one stood still. Run again.")

    def _take(self, patience: float) -> None:
        deadline, tries = time.monotonic() + patience, 0
        while True:
            if not self._rivals():
                self._lock.write(b"0")
                self._held = True
                if not self._rivals():
                    break
                self._lock.remove()
            tries, now = tries + 1, time.monotonic()
            if now > deadline and (tries >= _TRIES or now > deadline + BEAT_SECONDS):
                raise self.folder.error("another gpudss command is writing here. Wait for it, or choose another --out.")
            time.sleep(random.uniform(0.01, 0.1))
        threading.Thread(target=self._beat, daemon=True).start()

    def _rivals(self) -> bool:
        for name in self.folder.names():
            if name.startswith(LOCK_PREFIX) and (owner := name.removeprefix(LOCK_PREFIX)) != self.owner:
                running = is_running(owner)
                if running or (running is None and _changes(self.folder / name)):
                    return True
                for inner in (self.folder / other for other in self.folder.names()):  # its tests' folders
                    with suppress(OSError):
                        if (inner / name).exists():
                            (inner / name).remove()
                            inner.remove_if_empty()
                (self.folder / name).remove()
                self.ended.append(owner)
        return False

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with self._beating, suppress(OSError):
                if not self._released.is_set() and self._lock.exists():
                    self._lock.write(str(time.time()).encode())

    def _release(self) -> None:
        self._released.set()
        with self._beating, suppress(OSError):
            if self._held or self.folder.is_local:  # do not wait a second time for a server that did not answer
                self._lock.remove()


def _changes(lock: Place) -> bool:
    """Whether a lock's owner shows life. No two clocks are compared."""
    _log.info("%s is held from another machine. Watching for up to %.0f s whether that goes on.", lock, SILENCE_SECONDS)
    try:
        first, deadline = lock.read(), time.monotonic() + SILENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 6)
            if lock.read() != first:
                return True
    except FileNotFoundError:
        return True  # it has just stepped back or finished: look again
    return False


@contextmanager
def claimed(folder: Place, *, patience: float = 0, owner: str | None = None) -> Iterator[Claim]:
    """Hold a folder, waiting `patience` seconds for another writer. A folder made for nothing is removed again."""
    claim = Claim(folder, owner)
    with made_if_used(folder), tidying(claim._release):
        claim._take(patience)
        yield claim


@contextmanager
def made_if_used(folder: Place) -> Iterator[None]:
    """Remove those of a local folder and its parents that the block makes and leaves empty."""
    paths = (Path(folder.path), *Path(folder.path).parents) if folder.is_local else ()
    with ExitStack() as new:
        for path in reversed([path for path in paths if not path.exists()]):
            new.enter_context(tidying(Place(str(path), str(path)).remove_if_empty))
        yield
