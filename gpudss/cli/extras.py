"""What `gpudss run` may add to each test: annotation, tracks and the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpudss

if TYPE_CHECKING:
    from gpudss.data.counts import Counts


@dataclass(frozen=True)
class Extras:
    genes: Path | None
    tracks: bool
    report: bool

    @property
    def kinds(self) -> list[str]:
        asked = {"annotation": self.genes, "tracks": self.tracks, "report": self.report}
        return [kind for kind, wanted in asked.items() if wanted]

    def check(self) -> Any:
        """The genes, if any. A bad file or a missing extra stops the run before it starts."""
        if self.genes is None:
            return None
        from gpudss.report.annotation import require_bioframe

        require_bioframe()
        return gpudss.read_genes(self.genes)

    def check_against(self, genes: Any, counts: "Counts") -> None:
        """Genes on other chromosomes than the counts' stop the run before any site is tested."""
        if genes is not None:
            genes.check_chromosomes(counts.sites.chromosomes)

    def write(self, run: Path, genes: Any) -> None:
        if genes is not None:
            gpudss.write_annotation(run, genes)
        if self.tracks:
            gpudss.write_tracks(run)
        if self.report:
            gpudss.write_report(run, genes=genes)
