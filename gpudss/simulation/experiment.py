"""Realistic counts with known regions, for trying the package and for checking its error rates."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.data.sites import Sites
from gpudss.data.storage import ArrayStorage, compact_dtype
from gpudss.runtime.resources import thread_count
from gpudss.runtime.threads import Progress
from gpudss.simulation.methylome import STRETCH, Methylome, Stretch
from gpudss.simulation.scenario import Scenario

if TYPE_CHECKING:
    import pandas as pd


def simulate(
    *,
    sites: int = 100_000,
    groups: Sequence[int] = (3, 3),
    depth: float = 20,
    seed: int = 0,
    mode: str = "wgbs",
    chromosomes: int | None = None,
    missing: float = 0.05,
    region_share: float = 0.05,
    effect: tuple[float, float] = (0.15, 0.5),
    follow: str = "group",
    dispersion: tuple[float, float] = (-2.5, 1.0),
    shared: float = 0.5,
    group_variance: Sequence[float] | None = None,
    paired: bool = False,
    pair_effect: float = 0.3,
    batches: int = 1,
    batch_effect: float = 0.3,
    age: bool = False,
    age_effect: float = 0.0,
) -> "Simulation":
    """A seeded experiment with known regions. Nothing is drawn until its counts, truth or files are asked for.

    Args:
        sites: The number of sites. Each has reads in at least one sample.
        groups: The size of each group. The `group` covariate calls them A, B, C..., and samples are A1, A2...
        depth: The mean reads at a site that a sample does not miss. It varies between sites and between samples.
        mode: "wgbs" (CpG islands in a sparse sea, about 100 bp apart), "rrbs" (clusters about 15 kb apart) or "chh"
            (dense, barely methylated).
        chromosomes: How many share the sites equally; by default at least two, of human length at most.
        missing: The share of sites that a sample lacks, whatever the depth.
        region_share: The share of sites in true regions, each of 5 to 50 sites; 0 is the null.
        effect: The least and the most that a region shifts methylation.
        follow: "group": an effect is A minus B, and further groups lie evenly between those two. "age": it is the
            oldest sample minus the youngest, and the groups do not differ.
        dispersion: The mean and standard deviation of the sites' log beta-binomial dispersion.
        shared: The share of a sample's biological variance that sites within about 400 bp have in common. At 0 the
            counts are exactly beta-binomial.
        group_variance: A factor on the dispersion for each group.
        paired: Whether the groups' first samples form a `pair`, their second samples another, and so on.
        batches: How many levels `batch` has. Each group's samples take them in turn.
        age: Whether there is an `age` covariate even though nothing depends on it.
        pair_effect, batch_effect, age_effect: The standard deviation over sites, on the probit scale, of one pair's or
            batch's effect, or of the oldest sample minus the youngest. 0.3 moves a level of 0.5 by about 0.12.
    """
    return Simulation(Scenario(**locals()))


class Simulation:
    """A simulated experiment. Its counts, truth and files all describe the same draw."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._chromosomes = tuple(f"chr{number + 1}" for number in range(scenario.chromosome_count))

    def __repr__(self) -> str:
        return f"<Simulation: {self.scenario.sites:,} sites, groups of {', '.join(map(str, self.scenario.groups))}>"

    def _stretches(self) -> Iterator[Stretch]:
        after = 0
        for number in range(-(-self.scenario.sites // STRETCH)):
            yield (stretch := Stretch(self.scenario, number, after))
            after = int(stretch.pos[-1])

    @cached_property
    def counts(self) -> Counts:
        """The counts, in memory, with their covariates."""
        size, samples, chromosomes = self.scenario.sites, self.scenario.samples, len(self._chromosomes)
        pos = np.empty(size, np.uint32)
        x: NDArray[Any] = np.zeros((len(samples), size), np.uint8)
        n = np.zeros(x.shape, x.dtype)
        with ThreadPoolExecutor(thread_count(None)) as pool:
            for stretch in self._stretches():
                pos[stretch.start : stretch.stop] = stretch.pos
                for row, (at, methylated, total) in enumerate(pool.map(Methylome(stretch).reads, range(len(samples)))):
                    wide = np.promote_types(n.dtype, compact_dtype(total.max(initial=0)))
                    x, n = x.astype(wide, copy=False), n.astype(wide, copy=False)
                    x[row, stretch.start :][at], n[row, stretch.start :][at] = methylated, total
        sites = Sites(self._chromosomes, -(-np.arange(chromosomes + 1, dtype=np.int64) * size // chromosomes), pos)
        return Counts.of(sites, ArrayStorage(x, n), [sample.name for sample in samples], self.scenario.covariates)

    @cached_property
    def truth(self) -> NDArray[np.bool_]:
        """Whether each site lies in a true region."""
        truth = np.zeros(self.scenario.sites, bool)
        for stretch in self._stretches():
            truth[stretch.start + stretch.changed] = True
        return truth

    @cached_property
    def regions(self) -> "pd.DataFrame":
        """The true regions: chr, the first and last site as start and end, and the effect."""
        import pandas as pd

        parts = [
            (part.chromosome[first], part.pos[first], part.pos[stop - 1], effect)
            for part in self._stretches()
            for first, stop, effect in [part.regions]
        ]
        number, start, end, effect = map(np.concatenate, zip(*parts, strict=True))
        return pd.DataFrame({"chr": np.array(self._chromosomes)[number], "start": start, "end": end, "effect": effect})

    def write(
        self,
        folder: str | PathLike[str],
        *,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Path:
        """Write samples.tsv, a Bismark <sample>.cov.gz each, truth.tsv and simulation.json; return the sheet's path.

        Memory does not grow with the number of sites. Only an earlier simulation's files are replaced. `progress` is
        called as `progress(stage, done, total)`.
        """
        from gpudss.io.run.simulated import replacing_simulation
        from gpudss.simulation.coverage_files import CoverageFiles

        samples, covariates = self.scenario.samples, self.scenario.covariates
        names = [f"{sample.name}.cov.gz" for sample in samples]
        rows = [["sample", "path", *covariates]]
        rows += [[s.name, names[j], *(str(c.values[j]) for c in covariates.values())] for j, s in enumerate(samples)]
        record = {"gpudss simulation": asdict(self.scenario)}
        with (
            replacing_simulation(Path(folder), ["samples.tsv", "truth.tsv", *names], record) as stage,
            ThreadPoolExecutor(thread_count(threads)) as pool,
        ):
            files = CoverageFiles([stage / name for name in names], self._chromosomes)
            for stretch in self._stretches():
                append = partial(files.append, stretch, Methylome(stretch))
                list(pool.map(append, range(len(samples))))
                if progress:
                    progress("Simulating", stretch.stop, self.scenario.sites)
            files.finish()
            self.regions.to_csv(stage / "truth.tsv", sep="\t", index=False, float_format="%.6f")
            (stage / "samples.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
        return Path(folder, "samples.tsv")
