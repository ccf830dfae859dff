"""Writes simulated reads as gzipped Bismark coverage files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from isal import isal_zlib
from pyarrow import csv

from gpudss.simulation.methylome import Methylome, Stretch

_GZIP = 31  # zlib's window size that selects the gzip container
_PLAIN_ROWS = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none", batch_size=8192)


class CoverageFiles:
    """One gzip stream for each sample. Files are open only while they are appended to, so there may be any number."""

    def __init__(self, paths: Sequence[Path], chromosomes: Sequence[str]) -> None:
        self._paths, self._chromosomes = paths, pa.array(chromosomes)
        self._streams = [isal_zlib.compressobj(wbits=_GZIP) for _ in paths]
        for path in paths:
            path.write_bytes(b"")

    def site_columns(self, stretch: Stretch) -> pa.Table:
        """The stretch's chromosomes and positions as text, formatted once for all samples."""
        return pa.table(
            {"chr": self._chromosomes.take(stretch.chromosome), "pos": pa.array(stretch.pos).cast("string")}
        )

    def append(self, sites: pa.Table, methylome: Methylome, row: int) -> None:
        at, methylated, total = methylome.reads(row)
        chromosome, pos = sites.take(at).columns
        # Formatting a float is slow, and few percentages are distinct.
        percent = pa.array(np.round(100 * methylated / total, 13)).dictionary_encode()
        columns = [chromosome, pos, pos, percent.dictionary.cast("string").take(percent.indices), methylated]
        text = pa.BufferOutputStream()
        csv.write_csv(pa.table([*columns, total - methylated], names=list("csepmu")), text, _PLAIN_ROWS)
        self._add(row, self._streams[row].compress(text.getvalue()))

    def finish(self) -> None:
        for row, stream in enumerate(self._streams):
            self._add(row, stream.flush())

    def _add(self, row: int, data: bytes) -> None:
        with self._paths[row].open("ab") as file:
            file.write(data)
