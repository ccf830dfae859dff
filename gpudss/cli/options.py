"""The library's groups of options, as a command's."""

from collections.abc import Callable
from dataclasses import Field
from typing import Annotated, Any

from typer import Option

from gpudss.options import flag, takes_options


def command(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator that gives a command the options of the groups that it takes, but for those named."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        expanded = takes_options(function, without=without, annotate=_annotation)
        expanded.__doc__ = function.__doc__
        return expanded

    return decorate


def _annotation(declared: Field[Any]) -> Any:
    details = declared.metadata
    if not details.get("command", True):
        return None
    kind = declared.type if declared.type in (bool, int | None, float | None) else str | None
    shown = str(details["shown"]) if "shown" in details else bool(declared.default)
    option = Option(flag(declared.name), metavar=details["metavar"], help=details["help"], show_default=shown)
    return Annotated[list[str] | None if details.get("repeats") else kind, option]
