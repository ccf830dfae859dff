"""Whether the samples are of both sexes, from chrX and chrY."""

import re
from dataclasses import dataclass

import numpy as np

from gpudss.checks.excerpt import ENOUGH, Excerpt, Floats, Mask, take_excerpt
from gpudss.data.counts import Counts
from gpudss.stats.pooled import ratio

# With the accessions of the human and mouse references.
_X = re.compile(r"(chr)?x|nc_0000(23|86)\.\d+", re.IGNORECASE)
_Y = re.compile(r"(chr)?y|nc_0000(24|87)\.\d+", re.IGNORECASE)
# The least gaps between the sexes. Reads of females stray to chrY, and some genes escape the silencing of one X.
_Y_GAP, _X_GAP, _ISLAND_GAP = np.log(3), np.log(1.4), 0.08
_LEAST_READS, _LEAST_WINDOWS = 200, 10


@dataclass(frozen=True, eq=False)
class Sexes:
    chromosomes: Mask  # which are X or Y
    female: Floats  # 1 or 0 for each sample, and NaN where it has too few reads to tell

    @property
    def labels(self) -> list[str]:
        return [{1.0: "F", 0.0: "M"}.get(value, "") for value in self.female.tolist()]


def infer_sexes(counts: Counts, genome: Excerpt) -> Sexes | None:
    """None unless the samples fall in two clear sets by chrX's depth, its islands' methylation, or chrY's depth.

    Each sign that parts them has a vote, and the first decides a tie: tumours and old men often lose their Y.
    """
    on_x, on_y = (np.array([bool(n.fullmatch(name)) for name in counts.sites.chromosomes], bool) for n in (_X, _Y))
    if not (on_x | on_y).any():
        return None
    autosomes = genome.windows(~(on_x | on_y)[genome.chromosome])
    x, y = (take_excerpt(counts, which, share=0.25) for which in (on_x, on_y))
    votes = [
        _higher(_relative_depth(x, genome), _X_GAP) if len(autosomes.chromosome) else None,
        _higher(_island_excess(x) - np.nan_to_num(_island_excess(autosomes)), _ISLAND_GAP),
        _higher(-_relative_depth(y, genome), _Y_GAP),
    ]
    if not (cast := [vote for vote in votes if vote is not None]):
        return None
    tally = np.nansum([(vote - 0.5) * (1 - 0.1 * k) for k, vote in enumerate(cast)], axis=0)
    female = np.where(tally == 0, np.nan, tally > 0)
    return Sexes(on_x | on_y, female) if {0.0, 1.0} <= set(female.tolist()) else None


def _relative_depth(part: Excerpt, genome: Excerpt) -> Floats:
    """The log of a sample's share of reads on a chromosome, against the greatest share. All under a tenth are alike."""
    shares = ratio(part.reads, genome.reads)
    most = shares[genome.reads >= np.median(genome.reads) / 10].max()
    known = most * genome.reads >= _LEAST_READS
    return np.where(known, np.log(np.maximum(ratio(shares, most), 0.1)), np.nan)


def _island_excess(part: Excerpt) -> Floats:
    """How far each sample lies above the mean in the less methylated windows. A silenced X has methylated islands."""
    mean = ratio((part.level * part.weight).sum(0), part.weight.sum(0))
    used = (part.weight >= ENOUGH) & (mean < 0.5)
    return np.where(used.sum(1) >= _LEAST_WINDOWS, ratio(((part.level - mean) * used).sum(1), used.sum(1)), np.nan)


def _higher(values: Floats, least_gap: float) -> Floats | None:
    """1 in the higher of two sets and 0 in the lower, where the sets' middles lie well apart for their spread."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 2:
        return None
    # The cut that leaves the least variance within the sets.
    below, sums = np.arange(1, len(known)), np.cumsum(known - known.mean())[:-1]
    low, high = np.split(known, [1 + np.argmax(sums**2 / (below * below[::-1]))])
    spread = np.sqrt((low.var() * len(low) + high.var() * len(high)) / max(len(known) - 2, 1))
    if high.mean() - low.mean() < max(least_gap, 5 * spread):
        return None
    return np.where(np.isnan(values), np.nan, values >= high[0])
