"""Functions as commands: their annotated parameters, and the library's groups of options, become Click's."""

import inspect
from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

import click

from gpudss.options import flag, takes_options


class Option(dict[str, Any]):
    """What Click is told of a parameter, beside its name, type and default."""


class Argument(Option):
    """The same for one that is given by its place."""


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
    shown = str(details["shown"]) if "shown" in details else True
    option = Option(metavar=details["metavar"], help=details["help"], show_default=shown)
    return Annotated[list[str] | None if details.get("repeats") else kind, option]


def for_click(function: Callable[..., None]) -> click.Command:
    parameters = list(map(_parameter, inspect.signature(function).parameters.values()))
    name, text = function.__name__.removesuffix("_counts"), function.__doc__
    return click.Command(name, callback=function, params=parameters, help=text, short_help=text)


def _parameter(declared: inspect.Parameter) -> click.Parameter:
    kind, details = get_args(declared.annotation)
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    given: dict[str, Any] = {"required": True} if declared.default is declared.empty else {"default": declared.default}
    if get_origin(kind) is list:
        (kind,), given = get_args(kind), {"multiple": True, "callback": lambda *call: list(call[-1]) or None}
    given["type"] = click.Path(path_type=Path, readable=False) if kind is Path else get_args(kind) or kind
    if isinstance(details, Argument):
        return click.Argument([declared.name], **given | details)
    given |= {"is_flag": True} if kind is bool else {"show_default": True}
    return click.Option([flag(declared.name)], **given | details)
