"""The colours and shapes that the page and the region plot share."""

INK, MUTED, FAINT, SHADE = "#1f2933", "#66727f", "#e4e8ec", "#faf4de"
# Okabe and Ito's colours, which stay apart under every common colour blindness. Shapes repeat what they say.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_SHAPES = {  # plotly's name, and matplotlib's
    "circle": "o", "square": "s", "triangle-up": "^", "diamond": "D", "triangle-down": "v", "cross": "P", "x": "X",
    "triangle-left": "<",
}  # fmt: skip


def colour(group: int) -> str:
    """A group's colour. A negative number stands for the samples in no group."""
    return _COLOURS[group % len(_COLOURS)] if group >= 0 else "#98a2ad"


def symbol(group: int) -> str:
    return list(_SHAPES)[group % len(_SHAPES)]


def marker(group: int) -> str:
    return _SHAPES[symbol(group)]
