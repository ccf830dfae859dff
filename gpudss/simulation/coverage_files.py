"""Writes simulated reads as gzipped Bismark coverage files."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from isal import isal_zlib

from gpudss.simulation.methylome import Methylome, Stretch

_GZIP = 31  # zlib's window size that selects the gzip container


class CoverageFiles:
    """One gzip stream for each sample. Files are open only while they are appended to, so there may be any number."""

    def __init__(self, paths: Sequence[Path], chromosomes: Sequence[str]) -> None:
        self._paths, self._chromosomes = paths, pl.Series(chromosomes)
        self._streams = [isal_zlib.compressobj(wbits=_GZIP) for _ in paths]
        for path in paths:
            path.write_bytes(b"")

    def append(self, stretch: Stretch, methylome: Methylome, row: int) -> None:
        at, methylated, total = methylome.reads(row)
        chromosome, pos, text = self._chromosomes.gather(stretch.chromosome[at]), stretch.pos[at], io.BytesIO()
        columns = chromosome, pos, pos, np.round(100 * methylated / total, 13), methylated, total - methylated
        rows = pl.DataFrame(dict(zip("csepmu", columns, strict=True)))
        rows.write_csv(text, separator="\t", include_header=False, float_scientific=False)
        self._add(row, self._streams[row].compress(text.getbuffer()))

    def finish(self) -> None:
        for row, stream in enumerate(self._streams):
            self._add(row, stream.flush())

    def _add(self, row: int, data: bytes) -> None:
        with self._paths[row].open("ab") as file:
            file.write(data)
