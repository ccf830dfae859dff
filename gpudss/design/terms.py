"""R's formula operators: text to terms. Each variable stays text, with stand-ins for its names."""

import ast
import re
from typing import NamedTuple

from gpudss.errors import InputError

MOST_POWER, MOST_TERMS = 10, 1_000

Term = frozenset[str]
_ONE, _ZERO = Term(), Term({"0"})
_GROUPING = re.compile(r"\(\s*1\s*\|\s*(\w+)\s*\)")
_TOKEN = re.compile(r"\s*(\*\*|%in%|[-+*/:()]|\|?\w+)")
_PRECEDENCE = ("+", "-"), ("*", "/"), ("%in%",), (":",), ("**",)


class FormulaTerms(NamedTuple):
    intercept: bool
    fixed: list[tuple[str, ...]]  # each term's variables, both in R's order
    grouping: str | None


def parse_terms(text: str) -> FormulaTerms:
    """The terms of a formula's right side. Text that is no formula raises SyntaxError."""
    text = _GROUPING.sub(r"(|\1)", text)
    parser = _Parser(text) if text.count("|") == text.count("(|") <= 1 else None
    terms = parser.whole() if parser else []
    grouped = [term for term in terms if any(part.startswith("|") for part in term)]
    if parser is None or any(len(term) > 1 for term in grouped):
        raise InputError(
            "A design takes one grouping, as a term of its own: '~ group + (1|person)'. Of nested groupings, "
            "such as visits of persons in families, give the widest. There are no random slopes."
        )
    fixed = sorted((term for term in terms if term not in (_ONE, _ZERO, *grouped)), key=len)
    ordered = [tuple(sorted(term, key=parser.variables.index)) for term in fixed]
    return FormulaTerms(_ONE in terms, ordered, min(grouped[0])[1:] if grouped else None)


class _Parser:
    def __init__(self, text: str) -> None:
        self._rest = ("1 " if text.lstrip().startswith(("+", "-")) else "1 + ") + text
        self.variables: list[str] = []

    def whole(self) -> list[Term]:
        terms = self._joined(0)
        if self._rest.strip():
            raise SyntaxError(self._rest)
        return terms

    def _next(self, *wanted: str) -> str | None:
        """Takes the next token, if it is among those wanted or none are named."""
        match = _TOKEN.match(self._rest)
        if not match or (wanted and match[1] not in wanted):
            return None
        self._rest = self._rest[match.end() :]
        return match[1]

    def _joined(self, level: int) -> list[Term]:
        if level == len(_PRECEDENCE):
            return self._operand()
        terms = self._joined(level + 1)
        while operator := self._next(*_PRECEDENCE[level]):
            right = _power(terms, self._next()) if operator == "**" else self._joined(level + 1)
            terms = _distinct(right if operator == "**" else _combined(terms, operator, right))
        return terms

    def _operand(self) -> list[Term]:
        token = self._next()
        if token == "(":
            terms = self._joined(0)
            if not self._next(")"):
                raise SyntaxError(self._rest)
            return terms
        if token is None or not token.lstrip("|").replace("_", "").isalnum():
            raise SyntaxError(self._rest)
        if token in ("0", "1"):
            return [_ZERO if token == "0" else _ONE]
        if self._rest.lstrip().startswith("("):
            token = ast.unparse(ast.parse(token + self._arguments(), mode="eval"))
        self.variables.append(token)
        return [Term({token})]

    def _arguments(self) -> str:
        depth = 0
        for bracket in re.finditer("[()]", self._rest):
            depth += 1 if bracket[0] == "(" else -1
            if not depth:
                arguments, self._rest = self._rest[: bracket.end()], self._rest[bracket.end() :]
                return arguments
        raise SyntaxError(self._rest)


def _combined(left: list[Term], operator: str, right: list[Term]) -> list[Term]:
    match operator:
        case "+":
            return [term for term in left if term != _ONE or _ZERO not in right] + right
        case "-":
            return [term for term in left if term not in right] + [_ONE] * (_ZERO in right)
        case "*":
            return left + right + _crossed(left, right)
        case "/":
            return left + _crossed([Term().union(*left)], right)
        case "%in%":
            return _crossed(left, [Term().union(*right)])
    return _crossed(left, right)


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return [a | b for a in left for b in right]


def _power(terms: list[Term], power: str | None) -> list[Term]:
    if power is None or not power.isdecimal() or not int(power):
        raise SyntaxError(power)
    if int(power) > MOST_POWER:
        raise InputError(
            f"The design raises terms to the power {power}, and the limit is {MOST_POWER}. "
            "'(a + b + c)^2' means all interactions of two; for a covariate's square write 'I(age^2)'."
        )
    crossed = terms
    for _ in range(int(power) - 1):
        crossed = _distinct(_crossed(terms, crossed))
    return crossed


def _distinct(terms: list[Term]) -> list[Term]:
    terms = list(dict.fromkeys(terms))
    if len(terms) > MOST_TERMS:
        raise InputError(f"The design has over {MOST_TERMS:,} terms, which is the limit. Cross fewer covariates.")
    return terms
