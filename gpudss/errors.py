"""The errors that a user can act on. The command prints them without a traceback."""

from collections.abc import Sequence
from os import PathLike


def listed(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """Names for a message, such as "a, b and c". A long list ends with how many more there are."""
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [separator.join(names[:-1]), *names[-1:]]))


class GpudssError(Exception):
    """Base of every error that gpudss raises on purpose."""


class InputError(GpudssError, ValueError):
    """A file, array or option cannot be used. The message says what is wrong and what to do."""

    @classmethod
    def at(cls, path: str | PathLike[str], line: int | None, problem: str) -> "InputError":
        """An error about a file and, where there is one, its 1-based line."""
        return cls(f"{path}: {problem}" if line is None else f"{path}, line {line}: {problem}")


class DeviceError(GpudssError, RuntimeError):
    """The requested device cannot be used."""


class ResourceError(GpudssError, RuntimeError):
    """The job does not fit in the memory or on the disk that it may use."""


class MissingExtraError(GpudssError, ImportError):
    """A feature needs an optional dependency."""

    @classmethod
    def of(cls, feature: str, extra: str) -> "MissingExtraError":
        return cls(f"{feature} needs the '{extra}' extra. In the gpudss checkout, run: pip install '.[{extra}]'")
