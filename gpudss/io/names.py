"""Users' names for samples, groups, genes and chromosomes, made short enough for a file or a figure."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile


def file_name(name: str) -> str:
    """A name that is one plain part of a path on any system."""
    return re.sub(r"[^\w.+-]+", "_", shorten(name, 60)).lstrip(".")


def shorten(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"


def short_names(names: Sequence[str], most: int = 20) -> list[str]:
    """Names of about `most` characters that still differ: long ones lose what they share."""
    short = _differing(names, most)
    alike = defaultdict(list)
    for k, name in enumerate(short):
        alike[name].append(k)
    for name, places in alike.items():
        if len(places) > 1:
            inner = _differing([names[k] for k in places], most)
            for k, part in zip(places, inner, strict=True):
                short[k] = f"{name.lstrip('…')[:6]}…{part.lstrip('…')}"
    return short if len(set(short)) == len(short) else [f"{k}. {name}" for k, name in enumerate(short, 1)]


def _shared(words: list[list[str]]) -> int:
    """How many words all the lists start with."""
    return len(list(takewhile(lambda nth: len(set(nth)) == 1, zip(*words, strict=False))))


def _differing(names: Sequence[str], most: int) -> list[str]:
    """The long names without the words with which they all start and end."""
    words = [re.findall(r"[^\W_]{1,12}|[\W_]", name) for name in names if len(name) > most]
    start = end = 0
    if len(words) > 1:
        start = _shared(words)
        end = _shared([each[start:][::-1] for each in words])
    cut = iter("…" * bool(start) + "".join(each[start : len(each) - end]) + "…" * bool(end) for each in words)
    return [name if len(name) <= most else shorten(next(cut), most) for name in names]
