"""Lines of a table split into fields."""

import csv
import re

# In order of preference. A space stands for any run of spaces and tabs.
DELIMITERS = ("\t", ";", ",", "|", " ")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
# Patterns that both Python and Polars can read. 1.234 counts as grouped digits: nothing shows that it is not.
THOUSANDS = "^[1-9][0-9]{0,2}([., '\u00a0\u202f][0-9]{3})+$"
# awk rounds to six digits and spreadsheets to what a cell shows. R's 1e+05 and 1.2e+07 are exact.
MAYBE_ROUNDED = r"[.,]([0-9]{4,8}e|[0-9]{1,8}E)"

_WORD = re.compile(r'"([^"]*)"|(\S+)')
_MAX_FIELD = 100_000  # within the csv module's own limit


def split_fields(line: str, delimiter: str) -> list[str]:
    """A line's fields, without their quotes and surrounding spaces."""
    if '"' not in line or len(line) > _MAX_FIELD:
        return line.split() if delimiter == " " else [field.strip() for field in line.split(delimiter)]
    if delimiter == " ":
        return [quoted or bare for quoted, bare in _WORD.findall(line)]
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def filled(fields: list[str]) -> list[str]:
    """The fields up to the last that is not empty."""
    end = len(fields)
    while end and not fields[end - 1]:
        end -= 1
    return fields[:end]


def to_number(field: str) -> float:
    """A field's value, with a decimal point or comma; NaN if it is not a number."""
    return float(field.replace(",", ".")) if NUMBER.fullmatch(field) else float("nan")


def has_lost_digits(number: str) -> bool:
    """Whether a large number in scientific notation has fewer digits than it stands for."""
    if not re.search(MAYBE_ROUNDED, number):
        return False
    decimals, exponent = re.split("[.,eE]", number)[1:]
    return int(exponent) > max(len(decimals), 4)


def plain_name(name: str) -> str:
    """A column's name without case or punctuation, so that 'Sample ID' and 'sample_id' are the same."""
    return re.sub(r"[\W_]+", "", name.casefold())


def shown(text: str, limit: int = 60) -> str:
    """A piece of a file, quoted and short enough for a message."""
    return repr(text if len(text) <= limit else text[:limit] + "...")
