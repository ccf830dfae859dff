"""Numbers for chromosome names, shared by the threads that read samples."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class Chromosomes:
    """Gives each name the next number when it is first seen."""

    def __init__(self) -> None:
        self._numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        self._lock = threading.Lock()

    def numbers(self, names: Sequence[str]) -> NDArray[np.int64]:
        with self._lock:
            return np.fromiter(map(self._numbers.__getitem__, names), np.int64, len(names))

    @property
    def names(self) -> list[str]:
        """The names, by number."""
        with self._lock:
            return list(self._numbers)


def common_name(name: str) -> str:
    """A name without what differs between conventions: chr1, Chr1 and 1 are the same, as are chrM and MT."""
    bare = name.lower().removeprefix("chr")
    return "mt" if bare == "m" else bare
