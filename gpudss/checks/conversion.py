"""Each sample's failed conversion, from contigs that are known to have no methylation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpudss.checks.excerpt import Floats, Mask, take_excerpt
from gpudss.checks.wording import percent
from gpudss.data.counts import Counts
from gpudss.data.sites import Sites
from gpudss.errors import InputError, listed
from gpudss.stats.pooled import ratio

# Phage lambda, pUC19 and chloroplasts, by their names and accessions in the usual references.
_USUAL = re.compile(
    r"(chr_?)?(c|l|pt|cp|pltd)|.*(lambda|puc19|chloroplast|plastid).*"
    r"|(.*\|)?(j02459|nc_001416|m77789|l09137|nc_000932|ap000423)(\.\d+)?\|?",
    re.IGNORECASE,
)
_LONGEST = 1_000_000  # bp; a longer contig is a chromosome, whatever its name
METHYLATED = 0.2  # a contig above this level in every sample is no control
_UNUSABLE = 0.5  # a sample's rate above this is not corrected for: its control may be methylated
LEAST_READS = 100


@dataclass(frozen=True, eq=False)
class Conversion:
    controls: Mask  # for each chromosome
    names: tuple[str, ...]
    failure: Floats  # each sample's share of the controls' reads that are methylated; NaN with too few reads
    reads: Floats

    def correction(self) -> Floats | None:
        """The rates to correct for, or None where none is known.

        Each rate is drawn towards the mean by as much as its few reads leave in doubt, since an error in it would shift
        the sample's whole genome. A sample without a usable rate gets the mean.
        """
        known = self.failure <= _UNUSABLE
        if not known.any():
            return None
        rates, mean = self.failure[known], self.failure[known].mean()
        noise = mean * (1 - mean) / self.reads[known]
        spread = max(np.square(rates - mean).sum() / max(len(rates) - 1, 1) - noise.mean(), 0)
        correction = np.full(len(known), mean)
        correction[known] += (rates - mean) * ratio(spread, spread + noise)
        return correction

    def describe(self) -> str:
        """Such as "0.3% to 1.5% of the cytosines of lambda"."""
        rates = self.failure[~np.isnan(self.failure)]
        ends = dict.fromkeys(percent(rate) for rate in (rates.min(), rates.max()))
        return f"{' to '.join(ends)} of the cytosines of {listed(self.names)}"


def measure_conversion(counts: Counts, control: Sequence[str] | None) -> Conversion:
    """From the contigs in `control` or, where that is None, the usual controls that are not methylated here."""
    sites, samples = counts.sites, len(counts.samples)
    controls, (methylated, reads) = np.zeros(len(sites.chromosomes), bool), np.zeros((2, samples))
    for number in _usual(sites) if control is None else _named(sites, control):
        found = take_excerpt(counts, np.arange(len(controls)) == number, share=0.5)
        # Judged by the samples with enough reads or, failing those, by all reads together.
        levels = ratio(found.methylated, found.reads)[found.reads >= LEAST_READS]
        lowest = levels.min() if len(levels) else float(ratio(found.methylated.sum(), found.reads.sum()))
        if lowest <= METHYLATED:
            controls[number], methylated, reads = True, methylated + found.methylated, reads + found.reads
        elif control is not None:
            raise InputError(
                f"{sites.chromosomes[number]} is at least {percent(lowest)} methylated in every sample, so it cannot "
                "show failed conversion. Give --control (control) a contig that has no methylation."
            )
    if controls.any() and not np.diff(sites.offsets)[~controls].any():
        if control is not None:
            raise InputError("Every site lies on a control, so none is left to test. Give --control none.")
        return measure_conversion(counts, ())
    failure = np.where(reads >= LEAST_READS, ratio(methylated, reads), np.nan)
    return Conversion(controls, tuple(sites.chromosomes[k] for k in np.flatnonzero(controls)), failure, reads)


def _usual(sites: Sites) -> list[int]:
    named = [number for number, name in enumerate(sites.chromosomes) if _USUAL.fullmatch(name)]
    spans = ((number, sites.pos[sites.offsets[number] : sites.offsets[number + 1]]) for number in named)
    return [number for number, pos in spans if len(pos) and pos[-1] - pos[0] < _LONGEST]


def _named(sites: Sites, control: Sequence[str]) -> list[int]:
    if tuple(control) == ("none",):
        return []
    if unknown := [name for name in control if name not in sites.numbers]:
        raise InputError(
            f"--control (control) names {unknown[0]!r}, which has no sites. The contigs that were read are "
            f"{listed(sites.chromosomes[::-1])}. Give one of them, and keep it if you choose chromosomes or regions."
        )
    return sorted({sites.numbers[name] for name in control})
