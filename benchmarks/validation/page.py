"""Markdown tables, and their places in the page."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.support.measures import MOST_INFLATION, Floats

Tables = dict[str, str]


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def marked(text: str, missed: object) -> str:
    return f"**{text} (miss)**" if missed else text


def inflation_cell(inflation: Floats, *, judged: bool = True) -> str:
    text = " / ".join(
        f"{value:,.{0 if value >= 100 else 1 if value >= 10 else digits}f}"
        for value, digits in zip(inflation, (2, 2, 1), strict=True)
    )
    return marked(text, judged and (inflation > MOST_INFLATION).any())


def fill(page: Path, tables: Mapping[str, str]) -> None:
    """Put each table between the page's `<!-- name -->` and the next `<!-- end -->`."""
    text = page.read_text()
    for name, body in tables.items():
        if not (place := re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)):
            raise LookupError(f"{page} has no place for the table {name!r}.")
        text = f"{text[: place.start(1)]}\n{body}\n\n{text[place.end(1) :]}"
    page.write_text(text)
