"""A format as one file has it."""

from dataclasses import dataclass, field
from functools import cached_property

from gpudss.io.formats.catalogue import Format


@dataclass(frozen=True)
class FileLayout:
    format: Format
    places: tuple[int, ...]  # where each of the format's columns is in the file
    notes: list[str] = field(default_factory=list)
    named: bool = False  # whether the header has the format's own column names
    samples: tuple[str, ...] = ()  # the names in a table of several samples, whose parts are their numbers from 1

    @cached_property
    def parts(self) -> dict[str, dict[str, int]]:
        """The place of each role, for each haplotype, modification or sample with columns of its own; "" for all."""
        parts: dict[str, dict[str, int]] = {}
        for role, part, place in zip(self.format.roles, self.format.parts, self.places, strict=True):
            if role != "other":
                parts.setdefault(part, {})[role] = place
        return parts

    @property
    def columns(self) -> dict[str, int]:
        return self.parts[""]
