"""How count files are read, and which samples and sites are kept."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any

from gpudss.options import Options, names, option


def _listed(given: str | Iterable[str]) -> tuple[str, ...]:
    """Names from text with commas, or from several such texts."""
    return tuple(name for text in names(given) for name in names(text))


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    samples: tuple[str, ...] | None = option(None, "The samples to use.", "A,B,...", shown="all", convert=names)
    covariates: Any = option(None, "A sheet of further or changed covariates, matched by its sample column.", "SHEET")
    format: str | None = option(
        None, "The files' format, such as bismark_cov, bismark_zero_cov, modkit or dss. An unknown name lists them "
        "all.", "NAME", shown="recognised from each file")
    context: tuple[str, ...] | None = option(
        None, "The sequence context to keep. A list, such as CG,CHG,CHH, gives a result for each.", "CG|CHG|CHH|all",
        shown="CG where rows carry one", convert=_listed, repeats=True)
    mod: tuple[str, ...] | None = option(
        None, "The modification to count, by name or modkit code. 5mC+5hmC tests their sum, and 5mC,5hmC gives a "
        "result for each.", "NAME", shown="5mC, or the only one", convert=_listed, repeats=True)
    genome: str | PathLike[str] | None = option(
        None, "The reference genome. It gives each site its context and strand, and drops what is no cytosine.",
        "FASTA")
    merge_strands: bool = option(False, "Sum the two cytosines of a CpG onto the first.")
    min_depth: int | None = option(None, "Leave out a sample's counts at a site with fewer reads.", "N")
    max_depth: int | None = option(None, "Leave out a sample's counts at a site with more reads.", "N")
    min_samples: int | None = option(None, "Leave out sites at which fewer samples have reads.", "N")
    chromosomes: tuple[str, ...] | None = option(
        None, "The chromosomes to keep.", "A,B,...", shown="all", convert=names)
    include: str | PathLike[str] | None = option(None, "Keep only the sites in these regions.", "BED")
    exclude: str | PathLike[str] | None = option(None, "Leave out the sites in these regions or variants.", "BED|VCF")
