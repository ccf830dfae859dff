"""How count files are read, and which samples and sites are kept."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from gpudss.options import Options, names, option


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    samples: tuple[str, ...] | None = option(None, "The samples to use.", "A,B,...", shown="all", convert=names)
    covariates: Any = option(None, "A sheet of further or changed covariates, matched by its sample column.", "SHEET")
    format: str | None = option(
        None, "The files' format, such as bismark_cov, bismark_zero_cov, modkit or dss. An unknown name lists them "
        "all.", "NAME", shown="recognised from each file")
    context: str | None = option(
        None, "The sequence context to keep.", "CG|CHG|CHH|all", shown="CG where rows carry one")
    mod: str | None = option(
        None, "The modification to count in a bedMethyl file, such as 5mC, 5hmC or a modkit code.", "NAME",
        shown="5mC, or the only cytosine code")
    merge_strands: bool = option(False, "Sum the two cytosines of a CpG onto the first.")
    min_depth: int | None = option(None, "Leave out a sample's counts at a site with fewer reads.", "N")
    max_depth: int | None = option(None, "Leave out a sample's counts at a site with more reads.", "N")
    min_samples: int | None = option(None, "Leave out sites at which fewer samples have reads.", "N")
    chromosomes: tuple[str, ...] | None = option(
        None, "The chromosomes to keep.", "A,B,...", shown="all", convert=names)
    include: str | PathLike[str] | None = option(None, "Keep only the sites in these regions.", "BED")
    exclude: str | PathLike[str] | None = option(None, "Leave out the sites in these regions.", "BED")
