"""A sheet's text as the factors and numbers of a formula."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.covariates import Covariate
from gpudss.design.expressions import Names
from gpudss.design.model import Variable
from gpudss.errors import InputError

_NUMBER = re.compile(r"\s*[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)\s*", re.IGNORECASE)
_MISSING = {None, "", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL"}
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"  # in the order of Unicode collation, which R follows


def sorted_levels(values: Collection[str]) -> list[str]:
    """Distinct values as R's `factor` orders them: numbers by size, and words by letter before accent and case."""
    if all(map(_NUMBER.fullmatch, values)):
        return sorted(set(values), key=lambda value: (float(value), value))

    def collated(value: str) -> tuple[list[int], str, str]:
        accented = unicodedata.normalize("NFD", value.casefold())
        plain = (c for c in accented if not unicodedata.combining(c))
        ranks = [_PUNCTUATION.index(c) - len(_PUNCTUATION) if c in _PUNCTUATION else ord(c) for c in plain]
        return ranks, accented, value.swapcase()

    return sorted(set(values), key=collated)


def level_index(column: str, levels: Sequence[str], level: object, advice: str = "Its levels are") -> int:
    """The place of a level. A number may be spelled in any way."""
    text = str(level)
    if text in levels:
        return levels.index(text)
    if _NUMBER.fullmatch(text):
        same = [i for i, name in enumerate(levels) if _NUMBER.fullmatch(name) and float(name) == float(text)]
        if len(same) == 1:
            return same[0]
    raise InputError(f"{column} has no level {text!r}. {advice} {', '.join(levels)}.")


def comparison_parts(compare: Sequence[object]) -> tuple[str, Sequence[object]]:
    if isinstance(compare, str) or len(compare) != 3:
        raise InputError(f"compare is {compare!r}. Give a column and two of its levels: ('group', 'A', 'B').")
    return str(compare[0]), compare[1:]


def compared_levels(column: str, levels: Sequence[str], asked: Sequence[object]) -> tuple[int, int]:
    """The places of the two levels that a comparison names."""
    first, second = (level_index(column, levels, level, "Choose two of:") for level in asked)
    if first == second:
        raise InputError(f"The comparison names {asked[0]!r} twice. Give two different levels of {column}.")
    for chosen in (levels[first], levels[second]):
        for other in {*levels} - {levels[first], levels[second]}:
            if other.casefold() == chosen.casefold():
                raise InputError(
                    f"{column} has the level {other!r}, which differs from the compared {chosen!r} only in case. "
                    "Spell them alike, or give it a clearly different name."
                )
    return first, second


def _polynomial(values: NDArray[np.float64], degree: float = 1) -> NDArray[np.float64]:
    if degree not in range(1, len(np.unique(values))):
        raise InputError(f"poly() cannot have degree {degree:g}. Give a whole number under that of distinct values.")
    basis, triangle = np.linalg.qr(np.vander(values - values.mean(), int(degree) + 1, increasing=True))
    return np.asarray(basis * np.sign(np.diag(triangle)))[:, 1:]


_FUNCTIONS: dict[str, Any] = {
    "I": lambda x: x,
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "log2": lambda x: np.log2(x),  # a bare ufunc would take a second argument as its output
    "log10": lambda x: np.log10(x),
    "sqrt": lambda x: np.sqrt(x),
    "exp": lambda x: np.exp(x),
    "scale": lambda x: (x - np.mean(x)) / np.std(x, ddof=1),
    "poly": _polynomial,
}


class Variables:
    """The covariates of some samples, with the user's choice of factors and reference levels.

    Columns are named in any case, because spreadsheets' headers are saved in any.
    """

    def __init__(
        self,
        samples: Sequence[str],
        covariates: Mapping[str, Covariate],
        reference: Mapping[str, str] | None = None,
        factors: Collection[str] = (),
    ) -> None:
        self.names = Names(covariates, "covariate", any_case=True)
        self.reference = {self.names.find(name): level for name, level in (reference or {}).items()}
        self._samples, self._covariates = samples, covariates
        self._factors = {*map(self.names.find, factors), *self.reference}

    def variable(self, hidden: str) -> Variable:
        """The variable that one part of a formula stands for, given with stand-ins for its names."""
        label, used = self.names.show(hidden), self.names.within(hidden)
        if re.fullmatch(r"(factor|C)\(\w+\)", hidden) and used:
            return self.factor(used[0])
        if hidden.isidentifier() and self._is_factor(label):
            return self.factor(label)
        if not used:
            raise InputError(f"{label} in the design uses no covariate. Remove it.")
        basis = self.names.evaluate(hidden, self._numbers, _FUNCTIONS).reshape(len(self._samples), -1)
        if not (finite := np.isfinite(basis).all(axis=1)).all():
            raise InputError(f"{label} is not finite for sample {self._samples[finite.argmin()]}. Correct its value.")
        return Variable(basis, tuple(str(k + 1) for k in range(basis.shape[1])) if basis.shape[1] > 1 else ("",), used)

    def factor(self, name: str) -> Variable:
        """A column as a factor, whatever it holds."""
        values, levels = self.labels(name)
        if len(levels) < 2:
            raise InputError(f"{name} is {values[0]!r} in every sample. Remove it from the design.")
        basis = np.eye(len(levels))[[levels.index(value) for value in values]]
        return Variable(basis, tuple(levels), (name,), is_factor=True)

    def labels(self, name: str) -> tuple[list[str], list[str]]:
        """Each sample's level, and the levels, the reference first."""
        values, declared = self._values(name), list(self._covariates[name].levels or ())
        if all(map(_NUMBER.fullmatch, values)):  # 1.0 is 1, as R prints it
            values, declared = ([text.removesuffix(".0") for text in texts] for texts in (values, declared))
        levels = [level for level in dict.fromkeys(declared) or sorted_levels(values) if level in values]
        if name in self.reference:
            levels.insert(0, levels.pop(level_index(name, levels, self.reference[name])))
        return values, levels

    def amounts(self, name: str) -> NDArray[np.float64]:
        """A column of numbers, with NaN where one is missing."""
        values = ["nan" if value in _MISSING else str(value) for value in self._covariates[name].values]
        for sample, value in zip(self._samples, values, strict=True):
            if value != "nan" and not _NUMBER.fullmatch(value):
                raise InputError(f"{name} is {value!r} for sample {sample}, which is not a number. Correct it.")
        return np.array(list(map(float, values)))

    def _values(self, name: str) -> list[str]:
        values, declared = self._covariates[name]
        missing = _MISSING - {*(declared or ())}
        if absent := [sample for sample, value in zip(self._samples, values, strict=True) if value in missing]:
            raise InputError(
                f"{name} is missing for {', '.join(absent)}. Fill it in, or leave out those samples or that covariate."
            )
        return [str(value) for value in values]

    def _is_factor(self, name: str) -> bool:
        if name in self._factors or self._covariates[name].levels is not None:
            return True
        values = self._values(name)
        words = [j for j, value in enumerate(values) if not _NUMBER.fullmatch(value)]
        if words and 2 * len(words) < len(values):
            raise InputError(
                f"{name} is mostly numbers, but it is {values[words[0]]!r} for sample {self._samples[words[0]]}. "
                f"Correct that, or leave the sample out. If the values are labels, write factor({name})."
            )
        return bool(words)

    def _numbers(self, name: str) -> NDArray[np.float64]:
        if self._is_factor(name):
            raise InputError(f"The design does arithmetic on {name}, which is a factor. Use it by its bare name.")
        return self.amounts(name)
