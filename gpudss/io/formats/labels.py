"""What the labels in rows mean: sequence contexts, strands, modification codes and haplotypes."""

import re
from collections.abc import Iterable
from functools import lru_cache

from gpudss.errors import InputError

CONTEXTS = ("CG", "CHG", "CHH")
BISULFITE = "5mC+5hmC"  # what conversion of any usual kind counts as methylated
BOTH_HAPLOTYPES = "total"

# modkit's codes, from the SAM tags specification and ChEBI, by their usual names.
_NAMES = {"m": "5mC", "h": "5hmC", "f": "5fC", "c": "5caC", "21839": "4mC", "C": "modC", "a": "6mA"}
_RNA_NAMES = {"17802": "pseU", "17596": "inosine", "69426": "Am", "19228": "Cm", "19229": "Gm", "19227": "Um"}
_BY_NAME = {name.lower(): name for name in (_NAMES | _RNA_NAMES).values()} | {"m6a": "6mA", "m5c": "5mC"}
_SMOOTH = ("5mC", "5hmC", "5fC", "5caC", "modC")  # in DNA, these vary slowly along the genome
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_HAPLOTYPE = re.compile(r"(?:h|hp|hap|haplotype|phase)?[ _:-]?(\d+)", re.IGNORECASE)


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
    """The context of a label that may be five forward-strand bases around the site."""
    if len(label) != 5:
        return context_of(label)
    return context_of(label[2::-1].upper().translate(_COMPLEMENT) if minus else label[2:])


def motif_context(code: str) -> str | None:
    """The context of a modkit code with a motif, such as m,CG,0. None if no motif shows the base after the site."""
    parts = code.split(",")
    bases = parts[1][int(parts[2]) :] if len(parts) == 3 and parts[2].isdecimal() else ""
    return context_of(bases) if bases[1:2] not in ("", "N") else None


def strand_of(label: str) -> int:
    """1, -1, or 0 for both or unknown: from a sign, methylKit's F and R, or the reference base under the site."""
    return {"+": 1, "F": 1, "C": 1, "-": -1, "R": -1, "G": -1}.get(label.upper(), 0)


def modification(code: str) -> str:
    """The usual name of a modification, such as 5mC, from its name or a row's code."""
    code = code.partition(",")[0].strip()
    return _NAMES.get(code) or _RNA_NAMES.get(code) or _BY_NAME.get(code.lower(), code)


def modification_sum(given: str) -> str:
    """One modification or a sum, as a user may write it, in the usual names and order: h+m is 5mC+5hmC."""
    names = {modification(part) for part in given.split("+")}
    if not all(re.fullmatch(r"\w+", name) for name in names):
        raise InputError(f"--mod {given!r} is not clear. Give a name such as 5mC, a sum such as 5mC+5hmC, or a list.")
    if len({name[-1] for name in names if name not in _RNA_NAMES.values() and not name.isdecimal()}) > 1:
        raise InputError(f"--mod {given} adds up modifications of different bases. Put a comma between them.")
    return "+".join(sorted(names, key=lambda name: (name != "5mC", name)))


def default_modification(names: Iterable[str]) -> str | None:
    """5mC, or else the only modification of cytosine, or else the only one of all; None if there is a choice."""
    present = set(names)
    choices = {"5mC"} & present or set(filter(of_cytosine, present)) or present or {"5mC"}
    return choices.pop() if len(choices) == 1 else None


def of_cytosine(name: str | None) -> bool:
    """Whether a modification has contexts. None stands for a file that does not name its modification."""
    return name is None or name.endswith("C")


def shows_rna(names: Iterable[str]) -> bool:
    return not set(names).isdisjoint(_RNA_NAMES.values())


def is_smooth(name: str | None) -> bool:
    """Whether neighbouring sites of DNA share their level of a modification."""
    return name is None or set(name.split("+")) <= set(_SMOOTH)


def haplotype(label: str | None) -> str | None:
    """hap1 for 1, H1, HP1 and the like; `BOTH_HAPLOTYPES` for no label; None for any other."""
    if (label or "").lower() in ("", "na", "total", "both", "all", "combined"):
        return BOTH_HAPLOTYPES
    match = _HAPLOTYPE.fullmatch(label or "")
    return match and f"hap{int(match[1])}"
