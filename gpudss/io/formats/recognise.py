"""Which format a file has, and where its columns are."""

import math
import re
from contextlib import closing
from dataclasses import replace
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpudss.errors import InputError
from gpudss.io.fields import THOUSANDS, shown, to_number
from gpudss.io.formats.catalogue import DNMTOOLS_TABLE, DSS, FORMATS, NAMES, NOT_COUNTS, PATTERNS, UNITED, Format
from gpudss.io.formats.head import Head, read_head
from gpudss.io.formats.layout import FileLayout
from gpudss.io.formats.named import by_column_names, dnmtools_table
from gpudss.io.text import LineError, TextFile

_TRACK_CONTEXT = re.compile(r"^track.* (CpG|CHG|CHH) (merged )?methylation levels", re.IGNORECASE)
_RENAME = "name its columns chr, pos (1-based), N (all reads) and X (methylated reads) in a header"


def peek(path: str | PathLike[str], format: str | None = None) -> FileLayout:
    """The layout of a file, from its first lines. A pipe could not be read again."""
    try:
        with closing(TextFile(path).blocks(1 << 16)) as blocks:
            return recognise(read_head(path, blocks)[0], format)
    except LineError as error:
        raise InputError.at(path, None, error.problem) from None


def recognise(head: Head, name: str | None = None) -> FileLayout:
    """The layout of a file, within the format `name` if one is given. What cannot be decided is refused."""
    if name in (None, DNMTOOLS_TABLE.name) and head.packed:
        return dnmtools_table(head)
    if name in (None, DSS.name, UNITED.name) and (named := by_column_names(head, trust_start=name is not None)):
        return named
    formats = [format for format in FORMATS if name in (None, format.name)] + list(NOT_COUNTS)
    layouts = [layout for format in formats if (layout := _placed(format, head))]
    scores = _fitting_rows(layouts, head)
    best = [layout for layout, score in zip(layouts, scores, strict=True) if score == max(scores)]
    fits = 2 * max(scores, default=0) >= len(head.rows)  # a few bad rows get errors of their own, later
    if fits and (refused := next((layout.format for layout in best if layout.format.refusal), None)):
        raise head.error(f"this is {refused.title}: {refused.refusal}")
    if not fits and (grouped := [text for row in head.rows for text in row[1:3] if re.match(THOUSANDS, text)]):
        raise head.error(f"{shown(grouped[0])} seems to have thousands separators. Save numbers as plain digits.")
    if name is not None:
        layout = _given(name, best if fits else [layout for layout in layouts if layout.format.name], fits, head)
        return _with_track_context(_with_right_scale(layout, head), head)
    if not fits:
        raise head.error(
            f"the format is not recognised from {shown(head.first_row)}. "
            f"Give a methylation caller's own output, or {_RENAME}, or give --format: {', '.join(NAMES)}."
        )
    layout = _with_right_scale(_decided(best, head), head)
    _check_share(layout, head)
    if layout.format.caveat:
        layout.notes.append(layout.format.caveat)
    return _with_track_context(layout, head)


def _given(name: str, best: list[FileLayout], fits: bool, head: Head) -> FileLayout:
    if not best:
        raise head.error(f"{shown(head.first_row)} has not the columns of {name}. Check --format, or leave it out.")
    if not fits:
        loose = [replace(layout, format=replace(layout.format, widths=())) for layout in best]
        best = [
            own for own, count in zip(loose, _fitting_rows(loose, head), strict=True) if 2 * count >= len(head.rows)
        ]
        if not best:
            raise head.error(f"{shown(head.first_row)} is not a row of {name}. Check --format, or leave it out.")
        best[0].notes.append(f"Its intervals are not as wide as those of {name}, so check that --format is right.")
    return best[0]


@lru_cache(maxsize=512)  # a study's files have one header
def _places_by_name(patterns: str, names: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(place for own in patterns.split() for place, name in enumerate(names) if re.fullmatch(own, name))


def _placed(format: Format, head: Head) -> FileLayout | None:
    """Where the format's columns would be in the file, if it has the right number of them."""
    by_name, count = _places_by_name(format.header, head.names), len(format.kinds)
    if len(by_name) == count:
        return FileLayout(format, by_name, named=True)
    first = int(head.names[:1] == ("",))  # row names
    if count <= head.used - first <= count + format.more:
        return FileLayout(format, tuple(range(first, first + count)))
    return None


def _fitting_rows(layouts: list[FileLayout], head: Head) -> list[int]:
    """How many of the first rows fit each layout. Most layouts share most of their tests."""
    rows = head.whole_rows

    @cache
    def of_kind(place: int, kind: str) -> set[int]:
        return {number for number, row in enumerate(rows) if PATTERNS[kind].fullmatch(row[place])}

    @cache
    def widths(start: int, end: int) -> list[float]:
        return [to_number(row[end]) - to_number(row[start]) for row in rows]

    def count(layout: FileLayout) -> int:
        fitting, format = set(range(len(rows))), layout.format
        for place, kind in zip(layout.places, format.kinds, strict=True):
            fitting = fitting and fitting & of_kind(place, kind)
        if format.widths and fitting:
            found = widths(layout.columns["pos"], layout.columns["end"])
            return sum(found[number] in format.widths for number in fitting)
        return len(fitting)

    return list(map(count, layouts))


def _decided(layouts: list[FileLayout], head: Head) -> FileLayout:
    """One of the layouts that fit equally well."""
    if layouts[0].format is DSS:
        names = f"the header {', '.join(head.header)}" if head.header else "no header"
        raise head.error(
            f"it has four columns and {names}, so their meaning is not certain. "
            f"If they are chr, pos, N, X in that order, give --format dss. Otherwise {_RENAME}."
        )
    layouts = [layout for layout in layouts if layout.named] or layouts
    tools = [layout.format.name for layout in layouts]
    layouts = [layouts[tools.index(name)] for name in dict.fromkeys(tools)]
    at_zero = [layout for layout in layouts if any(row[layout.columns["pos"]] == "0" for row in head.whole_rows)]
    layouts = [layout for layout in layouts if layout.format.zero_based or layout not in at_zero] or layouts
    track = [" ".join(line.replace('"', " ").split()) for line in head.preamble]
    for clues in (track, [Path(head.path).name]):
        signed = [layout for layout in layouts if any(_has_sign(layout.format, clue, clues is track) for clue in clues)]
        if signed and _read_alike(signed):
            return signed[-1]
    if not _read_alike(layouts):
        choices = {
            layout.format.name: f"{layout.format.name} ({'0' if layout.format.zero_based else '1'}-based)"
            for layout in layouts
        }
        raise head.error(
            "neither its rows nor its name show which format it has, and a wrong guess would misread every site. "
            f"Give --format, or a format column in the sample sheet: {', '.join(choices.values())}."
        )
    return layouts[0]


def _has_sign(format: Format, clue: str, is_line: bool) -> bool:
    """Whether a file's name, or a line above its rows, is this format's. Only a sign's anchored part fits a line."""
    if format.sign is None or (is_line and not clue.lower().startswith(("track", "#dnmtools"))):
        return False
    return bool((re.match if is_line else re.search)(format.sign, clue, re.IGNORECASE))


def _read_alike(layouts: list[FileLayout]) -> bool:
    return all(
        (layout.columns, layout.format.zero_based) == (layouts[0].columns, layouts[0].format.zero_based)
        for layout in layouts
    )


def _check_share(layout: FileLayout, head: Head) -> None:
    """Where a row has both counts and their ratio, they must agree: other tables have the same shape."""
    columns = layout.columns
    share = columns.get("percent", columns.get("fraction"))
    if share is None or "methylated" not in columns:
        return
    places = (share, columns["methylated"], columns.get("unmethylated", columns.get("total", 0)))
    numbers = ([to_number(row[place]) for place in places] for row in head.whole_rows)
    values = [(ratio, a, b) for ratio, a, b in numbers if not math.isnan(ratio) and a > 0 and b > 0 and a != b]
    scale = 100 if "percent" in columns else 1

    def agreeing(parts: list[tuple[float, float, float]]) -> int:
        return sum(abs(ratio / scale - part / whole) < 0.0101 for ratio, part, whole in parts)

    readings = {
        "methylated and unmethylated": agreeing([(ratio, a, a + b) for ratio, a, b in values]),
        "unmethylated and methylated": agreeing([(ratio, b, a + b) for ratio, a, b in values]),
        "methylated and total": agreeing([(ratio, a, b) for ratio, a, b in values]),
        "total and methylated": agreeing([(ratio, b, a) for ratio, a, b in values]),
    }
    expected = "methylated and unmethylated" if "unmethylated" in columns else "methylated and total"
    if 2 * readings[expected] >= len(values):
        return
    which = f"columns {places[1] + 1} and {places[2] + 1}"
    for reading, count in readings.items():
        if count == len(values):
            raise head.error(
                f"it looks like {layout.format.title}, but by column {share + 1}, {which} are {reading} reads. "
                f"To read it, {_RENAME}."
            )
    layout.notes.append(f"Column {share + 1} does not agree with the counts in {which}; the counts are used.")


def _with_right_scale(layout: FileLayout, head: Head) -> FileLayout:
    """Where the methylated count is rebuilt from a percentage, fractions in its place would give a hundredth of it."""
    columns = layout.columns
    if "percent" not in columns or "methylated" in columns:
        return layout

    def numbers(role: str) -> NDArray[np.float64]:
        return np.array([to_number(row[columns[role]]) for row in head.whole_rows])

    shares, totals = numbers("percent"), numbers("total")
    if np.any(shares > 1):
        return layout
    if "remainder" in columns:
        if np.mean(abs(shares + numbers("remainder") - 1) < 0.02) <= 0.5:
            return layout
        format = replace(layout.format, columns=layout.format.columns.replace("percent", "fraction"))
        return replace(layout, format=format, notes=[*layout.notes, "Its shares add up to 1, so they are fractions."])
    # A percentage that is not 0 stands for a whole number of reads, and for one at least.
    reads = shares * totals / 100
    uneven = (abs(reads - np.rint(reads)) > totals / 2000 + 0.01)[(shares > 0) & (shares < 1)]
    if np.any((reads > 0) & (reads < 0.5)) or 4 * np.count_nonzero(uneven) > len(uneven):
        raise head.error(
            f"it looks like {layout.format.title}, but column {columns['percent'] + 1} holds fractions, not "
            f"percentages. Multiply it by 100, or {_RENAME}."
        )
    return layout


def _with_track_context(layout: FileLayout, head: Head) -> FileLayout:
    for line in head.preamble:
        if match := _TRACK_CONTEXT.match(line):
            return replace(layout, format=replace(layout.format, context=match[1].upper().replace("P", "")))
    return layout
