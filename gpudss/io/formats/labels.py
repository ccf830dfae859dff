"""What the labels in rows mean: sequence contexts, strands and modification codes."""

from functools import lru_cache

from gpudss.errors import InputError

CONTEXTS = ("CG", "CHG", "CHH")
MINUS = frozenset("-RrGg")  # the sign, methylKit's "reverse", and the reference base under a minus-strand cytosine

# modkit's codes, from the SAM tags specification, by their usual names.
_NAMES = {"m": "5mC", "h": "5hmC", "f": "5fC", "c": "5caC", "21839": "4mC", "C": "modC", "a": "6mA"}
_BY_NAME = {name.lower(): name for name in _NAMES.values()}
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def context_name(given: str) -> str:
    """CG, CHG, CHH or all, as a user may write them."""
    name = {"CPG": "CG", "ALL": "all"}.get(given.strip().upper(), given.strip().upper())
    if name not in (*CONTEXTS, "all"):
        raise InputError(f"The context {given!r} is not known. Give CG, CHG, CHH or all.")
    return name


@lru_cache(maxsize=4096)
def context_of(label: str) -> str:
    """The context of a label or of bases read from the cytosine on; empty if it is none of the three."""
    bases = label.upper()
    if bases.startswith(("CG", "CPG")):
        return "CG"
    if len(bases) < 3 or bases[0] != "C" or bases[1] not in "ACTHXWMY":
        return ""
    return "CHG" if bases[2] == "G" else "CHH" if bases[2] in "ACTHWMY" else ""


@lru_cache(maxsize=8192)
def centred_context(label: str, minus: bool) -> str:
    """The context of BSMAP's label, which may be five forward-strand bases around the site."""
    if len(label) != 5:
        return context_of(label)
    return context_of(label[2::-1].upper().translate(_COMPLEMENT) if minus else label[2:])


def motif_context(code: str) -> str | None:
    """The context of a modkit code with a motif, such as m,CG,0; None if it has no motif."""
    parts = code.split(",")
    return context_of(parts[1][int(parts[2]) :]) if len(parts) == 3 and parts[2].isdecimal() else None


def modification(code: str) -> str:
    """The usual name of a modification, such as 5mC, from its name or its code."""
    code = code.partition(",")[0].strip()
    return _NAMES.get(code) or _BY_NAME.get(code.lower(), code)


def default_modification(codes: list[str]) -> str | None:
    """5mC, or else the only cytosine modification among `codes`; None if there are several others."""
    present = {name for name in map(modification, codes) if name.endswith("C")}
    if "5mC" in present or not present:
        return "5mC"
    return present.pop() if len(present) == 1 else None
