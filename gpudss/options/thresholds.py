"""What turns a test into loci and regions. A caller takes those that it has fields for, and gives their defaults."""

from dataclasses import dataclass

from gpudss.options import Options, option

FDR, DELTA = 0.05, 0.05
_SHARE, _LENGTH = (0, 1), (0, 2**32)


# fmt: off
@dataclass(frozen=True, kw_only=True)
class LocusThresholds(Options):
    fdr: float | None = option(
        None, "The false discovery rate of loci and regions (calibrated).", "Q", shown=FDR, within=_SHARE)
    p_threshold: float | None = option(
        None, "The p-value under which a site counts (dss).", "P", shown=1e-5, within=_SHARE)
    delta: float | None = option(
        None, "The least difference in methylation, from 0 to 1.", "DIFF",
        shown=f"{DELTA} for regions and 0 for loci; for dss, 0 and 0.1", within=_SHARE)


@dataclass(frozen=True, kw_only=True)
class Thresholds(LocusThresholds):
    min_len: int | None = option(None, "A region's least length.", "BP", shown="0; 50 for dss", within=_LENGTH)
    min_cg: int | None = option(None, "A region's least number of sites.", "N", shown=3, within=_LENGTH)
    dis_merge: int | None = option(
        None, "Regions this close are merged.", "BP", shown="0; 100 for dss", within=_LENGTH)
    pct_sig: float | None = option(
        None, "The share of a region's sites that must count (dss).", "SHARE", shown=0.5, within=_SHARE)
