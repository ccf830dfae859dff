"""Samples and their figures in a sentence."""

from collections.abc import Sequence

_MOST_NAMED = 8


def listed(items: Sequence[str]) -> str:
    """Such as "a, b and c". A long list ends with how many more there are."""
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"
