"""Options, each declared once with its type, meaning and range, for the command and the library alike.

A group of options is a frozen dataclass that checks itself. A function takes whole groups, and `takes_options` turns
each group into keywords. Nothing heavy is imported here, so that `gpudss --help` is quick.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from typing import Any, Self, TypeVar

from gpudss.errors import InputError

_Returned = TypeVar("_Returned")


def option(default: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    """One field of a group.

    Args:
        metavar: What the command's help calls the value.
        details: Any of `shown` (the default in words), `within` (the least and the greatest number), `convert` (a
            function from what was given to what is kept), `repeats` (the command takes it many times), and
            `command=False` (only the library has it).
    """
    return field(default=default, metadata={"help": help, "metavar": metavar, **details})


def names(given: str | Iterable[Any]) -> tuple[str, ...]:
    """Names from a list, or from text with commas between them."""
    parts = given.split(",") if isinstance(given, str) else map(str, given)
    return tuple(name for name in map(str.strip, parts) if name)


def flag(name: str) -> str:
    """An option's name as the command has it."""
    return f"--{name.replace('_', '-')}"


def spelled(name: str) -> str:
    """An option's name in a message: as the command has it, then as the library does if that differs."""
    return f"{flag(name)} ({name})" if "_" in name else flag(name)


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options."""

    def __post_init__(self) -> None:
        for each in fields(self):
            if (value := getattr(self, each.name)) is None:
                continue
            if "convert" in each.metadata:
                object.__setattr__(self, each.name, each.metadata["convert"](value))
            if "within" in each.metadata:
                object.__setattr__(self, each.name, _number(each, value))

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {
            each.name: value for each, value in values if type(value) is not type(each.default) or value != each.default
        }

    @classmethod
    def of(cls, other: "Options") -> Self:
        """This group, with the values of a group that shares some of its options."""
        return cls(**{each.name: getattr(other, each.name) for each in fields(cls) if hasattr(other, each.name)})


def _number(declared: Field[Any], value: Any) -> float:
    (least, most), whole = declared.metadata["within"], declared.type in (int, int | None)
    is_number = isinstance(value, Real)
    if not is_number or not least <= value <= most or (whole and value != int(value)):
        kind, shown = "a whole number" if whole else "a number", value if is_number else repr(value)
        raise InputError(f"{spelled(declared.name)} is {shown}. Give {kind} from {least:,} to {most:,}.")
    return int(value) if whole else float(value)


def takes_options(
    function: Callable[..., _Returned],
    *,
    without: Collection[str] = (),
    annotate: Callable[[Field[Any]], Any] = lambda each: each.type,
) -> Callable[..., _Returned]:
    """`function` with keywords in place of its groups, but for those `without`, or for which `annotate` gives None."""
    signature = inspect.signature(function)
    groups = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Options)
    }
    taken = {
        name: [f for f in fields(group) if f.name not in without and annotate(f)] for name, group in groups.items()
    }
    every = [each for own in taken.values() for each in own]

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> _Returned:
        values = {
            name: {f.name: keywords.pop(f.name) for f in own if f.name in keywords} for name, own in taken.items()
        }
        return function(*arguments, **{name: groups[name](**own) for name, own in values.items()}, **keywords)

    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = [parameter for name, parameter in signature.parameters.items() if name not in groups]
    parameters += [inspect.Parameter(f.name, kind, default=f.default, annotation=annotate(f)) for f in every]
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    described = "".join(f"\n    {each.name}: {each.metadata['help']}" for each in every)
    call.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{described}"
    return call
