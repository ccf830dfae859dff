"""One sample's counts written as DSS's `chr pos N X` table."""

from pathlib import Path

from gpudss.data.counts import Counts
from gpudss.data.table import Rows
from gpudss.io.staging import staged_file
from gpudss.io.tables import write_table

_BLOCK_SITES = 1 << 20


def write_count_table(counts: Counts, path: Path) -> None:
    """Write the first sample of `counts`, whole or not at all; gzipped if the name ends in .gz."""

    def rows(start: int) -> Rows:
        at = slice(start, min(start + _BLOCK_SITES, len(counts)))
        methylated, total = counts.cells.read(at.start, at.stop)
        return counts.sites.places(at) | {"N": total[0], "X": methylated[0]}

    with staged_file(path) as target:
        starts, suffix = range(0, max(len(counts), 1), _BLOCK_SITES), ".gz" if path.suffix == ".gz" else ".tsv"
        write_table(target, rows, starts, counts.sites.chromosomes, suffix=suffix)
