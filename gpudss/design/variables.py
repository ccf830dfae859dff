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
_MISSING = {"", "NA", "NaN", "nan"}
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


def level_index(column: str, levels: Sequence[str], level: object) -> int:
    """The place of a level. A number may be spelled in any way."""
    text = str(level)
    if text in levels:
        return levels.index(text)
    if _NUMBER.fullmatch(text):
        same = [i for i, name in enumerate(levels) if _NUMBER.fullmatch(name) and float(name) == float(text)]
        if len(same) == 1:
            return same[0]
    raise InputError(f"{column} has no level {text!r}. Its levels are {', '.join(levels)}.")


def _polynomial(values: NDArray[np.float64], degree: float = 1) -> NDArray[np.float64]:
    from formulaic.transforms import poly

    if degree not in range(1, len(np.unique(values))):
        raise InputError(f"poly() cannot have degree {degree:g}. Give a whole number under that of distinct values.")
    return np.asarray(poly(values - values.mean(), int(degree)))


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


class Sheet:
    """The covariates of some samples, with the user's choice of factors and reference levels."""

    def __init__(
        self,
        samples: Sequence[str],
        covariates: Mapping[str, Covariate],
        reference: Mapping[str, str],
        factors: Collection[str],
    ) -> None:
        self.names = Names(covariates, "covariate")
        for name in (*reference, *factors):
            self.names.index(name)
        self._samples, self._covariates, self._reference = samples, covariates, reference
        self._factors = {*factors, *reference}

    def variable(self, hidden: str) -> Variable:
        """The variable that one part of a formula stands for, given with stand-ins for its names."""
        label, used = self.names.show(hidden), self.names.within(hidden)
        if re.fullmatch(r"(factor|C)\(\w+\)", hidden) and used:
            return self._factor(used[0])
        if hidden.isidentifier() and self._is_factor(label):
            return self._factor(label)
        if not used:
            raise InputError(f"{label} in the design uses no covariate. Remove it.")
        basis = self.names.evaluate(hidden, self._numbers, _FUNCTIONS).reshape(len(self._samples), -1)
        if not (finite := np.isfinite(basis).all(axis=1)).all():
            raise InputError(f"{label} is not finite for sample {self._samples[finite.argmin()]}. Correct its value.")
        return Variable(basis, tuple(str(k + 1) for k in range(basis.shape[1])) if basis.shape[1] > 1 else ("",), used)

    def _values(self, name: str) -> list[str]:
        values, declared = self._covariates[name]
        missing = {None, *_MISSING} - {*(declared or ())}
        if absent := [sample for sample, value in zip(self._samples, values, strict=True) if value in missing]:
            raise InputError(
                f"{name} is missing for {', '.join(absent)}. Fill it in, or leave out those samples or that covariate."
            )
        return [str(value) for value in values]

    def _is_factor(self, name: str) -> bool:
        declared = name in self._factors or self._covariates[name].levels is not None
        return declared or not all(map(_NUMBER.fullmatch, self._values(name)))

    def _numbers(self, name: str) -> NDArray[np.float64]:
        if self._is_factor(name):
            raise InputError(f"The design does arithmetic on {name}, which is a factor. Use it by its bare name.")
        return np.array([float(value) for value in self._values(name)])

    def _factor(self, name: str) -> Variable:
        values = self._values(name)
        levels = [level for level in self._covariates[name].levels or sorted_levels(values) if level in values]
        if len(levels) < 2:
            raise InputError(f"{name} is {values[0]!r} in every sample. Remove it from the design.")
        if name in self._reference:
            levels.insert(0, levels.pop(level_index(name, levels, self._reference[name])))
        basis = np.eye(len(levels))[[levels.index(value) for value in values]]
        shown = [level.removesuffix(".0") for level in levels]  # R prints a whole number without its point
        whole = all(map(_NUMBER.fullmatch, levels)) and len(set(shown)) == len(levels)
        return Variable(basis, tuple(shown if whole else levels), (name,), is_factor=True)
