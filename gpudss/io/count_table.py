"""One sample's counts written as DSS's `chr pos N X` table."""

from contextlib import nullcontext
from pathlib import Path

from gpudss.data.counts import Counts
from gpudss.io.staging import staged_file
from gpudss.io.tables import Encoder

_STREAMS = Path("/dev"), Path("/dev/fd")
_BLOCK_SITES = 1 << 20


def write_count_table(counts: Counts, path: Path) -> None:
    """Write the first sample of `counts`, whole or not at all; gzipped if the name ends in .gz."""
    encode, sites = Encoder(".tsv.gz" if path.suffix == ".gz" else ".tsv", counts.sites.chromosomes), counts.sites
    # A pipe or a device is written to, never replaced. /dev/stdout is one even when it leads to a file.
    is_stream = path.parent in _STREAMS or (path.exists() and not path.is_file())
    with nullcontext(path) if is_stream else staged_file(path.resolve()) as target, target.open("ab") as file:
        for start in range(0, max(len(sites), 1), _BLOCK_SITES):
            stop = min(start + _BLOCK_SITES, len(sites))
            methylated, total = counts.cells.read(start, stop)
            places = {"chr": sites.chromosome_numbers(start, stop), "pos": sites.pos[start:stop]}
            file.write(encode(places | {"N": total[0], "X": methylated[0]}, header=not start))
