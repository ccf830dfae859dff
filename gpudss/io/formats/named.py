"""Tables that are known by the names of their columns, with one sample or several."""

import re
from collections import Counter
from dataclasses import replace

from gpudss.io.fields import plain_name, split_fields, to_number
from gpudss.io.formats.catalogue import COLUMN_NAMES, DNMTOOLS_TABLE, DSS, UNITED, Format
from gpudss.io.formats.head import Head
from gpudss.io.formats.layout import FileLayout

_COUNTS = {name: role for role in ("total", "methylated", "unmethylated") for name in COLUMN_NAMES[role].split()}
_BREAK = re.compile(r"[-._ ]+|(?<=[A-Za-z])(?=\d+$)")  # between a count's name and its sample's: N_liver, coverage1

_Places = dict[str, int]  # of roles


def by_column_names(head: Head, *, trust_start: bool) -> FileLayout | None:
    """A table whose header names its columns. A `start` is a position if the table shows that it is 1-based."""
    names = head.names
    found = {role: [name for name in usual.split() if name in names] for role, usual in COLUMN_NAMES.items()}
    places = {role: names.index(usual[0]) for role, usual in found.items() if usual}
    start, end = places.pop("start", None), places.pop("end", None)
    if start is not None and (trust_start if end is None else _are_equal(head, start, end)):
        places.setdefault("pos", start)
    if not {"chr", "pos"} <= places.keys():
        return None
    counts = _enough({role: places.pop(role) for role in dict.fromkeys(_COUNTS.values()) if role in places})
    samples = max((_sample_columns(head.header, first) for first in (True, False)), key=len)
    if not counts and not samples:
        return None
    for place in range(head.used):  # contexts must not be mixed just because their column has an unusual name
        if all(row[place].upper() in ("CG", "CPG", "CHG", "CHH") for row in head.whole_rows) and place != places["chr"]:
            places.setdefault("context", place)
    used = [place for columns in (places, counts, *samples.values()) for place in columns.values()]
    times = Counter(head.header)
    twice = [head.header[place] for place in used if times[head.header[place]] > 1 and names[place]]
    twice += [head.header[place] for place in counts.values() if names.count(names[place]) > 1]
    if twice or (counts and any(map(str.isdecimal, samples))):  # R and pandas rename a second N to N.1
        raise head.error(
            f"two columns are named {(twice or [head.header[counts['methylated']]])[0]!r}. "
            "Give each sample a file of its own, or name the columns after their samples: N_liver, X_liver."
        )
    return _table(DSS, places | counts, {}) if counts else _table(UNITED, places, samples)


def dnmtools_table(head: Head) -> FileLayout:
    """The table of `dnmtools merge -t`: all reads, then methylated reads, under one name or under two."""
    width = len(DNMTOOLS_TABLE.kinds)
    for line in reversed(head.preamble):
        names = [name for name in split_fields(line.lstrip("#"), head.delimiter) if name]
        if len(names) == head.used - width and all(name.endswith("_R") for name in names[::2]):
            names = [name.removesuffix("_R") for name in names[::2]]
        if 2 * len(names) == 2 * len(set(names)) == head.used - width:
            break
    else:
        raise head.error(
            "this is a dnmtools table, but no line above it names one sample for every two counts. "
            "Make it with dnmtools merge -t -radmeth."
        )
    samples = {name: {"total": width + 2 * i, "methylated": width + 2 * i + 1} for i, name in enumerate(names)}
    return _table(DNMTOOLS_TABLE, {kind: place for place, kind in enumerate(DNMTOOLS_TABLE.kinds)}, samples)


def _are_equal(head: Head, start: int, end: int) -> bool:
    return all(row[start] == row[end] or to_number(row[start]) == to_number(row[end]) for row in head.whole_rows)


def _enough(counts: _Places) -> _Places:
    """The two counts that are read, or none if they are not there."""
    other = "total" if "total" in counts else "unmethylated"
    return {role: counts[role] for role in (other, "methylated")} if {other, "methylated"} <= counts.keys() else {}


def _sample_columns(header: list[str], count_first: bool) -> dict[str, _Places]:
    """Each sample's counts, where a column's name is a count's and then a sample's, or the other way round."""
    samples: dict[str, _Places] = {}
    for place, name in enumerate(header):
        halves = [(name[: gap.start()], name[gap.end() :]) for gap in _BREAK.finditer(name)]
        for count, sample in halves[::-1] if count_first else [half[::-1] for half in halves]:  # the longest count
            if sample and (role := _COUNTS.get(plain_name(count))):
                samples.setdefault(sample, {}).setdefault(role, place)
                break
    order = sorted(samples, key=int) if all(map(str.isdecimal, samples)) else samples
    return {sample: counts for sample in order if (counts := _enough(samples[sample]))}


def _table(format: Format, shared: _Places, samples: dict[str, _Places]) -> FileLayout:
    places = shared | {
        f"{role}@{number}": place for number, own in enumerate(samples.values(), 1) for role, place in own.items()
    }
    return FileLayout(replace(format, columns=" ".join(places)), tuple(places.values()), samples=tuple(samples))
