"""The places to leave out: a BED file's regions, or the cytosines that a VCF file's variants disturb."""

import logging
import re
from collections.abc import Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path

from gpudss.data.intervals import Intervals
from gpudss.data.sites import MAX_POSITION
from gpudss.errors import InputError
from gpudss.io.bed import Batch, Lines, gather, read_bed
from gpudss.io.fields import shown
from gpudss.io.text import TextFile
from gpudss.runtime.budget import Budget

logger = logging.getLogger(__name__)

_BATCH = 1 << 13  # variants
_HEADER = re.compile(r"##fileformat=VCF|#?CHROM\s+POS\s+ID\s+REF\s+ALT")
_RECORD = re.compile(r"([^\s#]\S*)\s+(\d{1,10})\s+\S+\s+([A-Za-z]+)\s+(\S+)")  # CHROM, POS, REF and ALT
_NO_VARIANT = frozenset((".", "<NON_REF>", "<*>", "<X>"))  # as in gVCF files, and BISCUIT's row for every cytosine

_Path = str | PathLike[str]


def read_mask(path: _Path, *, budget: Budget | None = None) -> Intervals:
    """The regions of a BED file, or those around the variants of a VCF file, whichever the file's first line shows."""
    if Path(path).suffix.lower() == ".bcf":
        raise InputError.at(path, None, "is BCF. Make it a VCF with: bcftools view -Oz -o variants.vcf.gz")
    lines = (pair for pair in TextFile(path).lines() if pair[1] and not pair[1].isspace())
    first = list(islice(lines, 1))
    named = ".vcf" in [suffix.lower() for suffix in Path(path).suffixes[-2:]] and ".bed" not in Path(path).suffixes
    if first and (named or _HEADER.match(first[0][1])):
        return _read_vcf(path, chain(first, lines), budget)
    return read_bed(path, chain(first, lines), budget=budget)


def _read_vcf(path: _Path, lines: Lines, budget: Budget | None) -> Intervals:
    variants = _variants(path, lines)
    batches = iter(lambda: list(islice(variants, _BATCH)), [])
    mask = gather(path, (Batch(*zip(*batch, strict=True)) for batch in batches), budget)
    if not len(mask):
        logger.warning(f"{path} lists no variant, so it leaves out no site.")
    return mask


def _variants(path: _Path, lines: Lines) -> Iterator[tuple[str, int, int]]:
    """Each variant's reference bases, with the base before a G and the base after a C.

    A change to either base of a CpG spoils the calls on both strands, and merged strands sit on the C.
    """
    structural = 0
    for number, line in lines:
        if (record := _RECORD.match(line)) is None:
            if line.startswith("#") or _HEADER.match(line):
                continue
            problem = f"{shown(line)} is not a variant. A VCF row begins with CHROM, POS, ID, REF and ALT."
            raise InputError.at(path, number, problem)
        chromosome, position, reference, alternative = record.groups()
        if alternative in _NO_VARIANT:
            continue
        structural += alternative[0] == "<"
        start = int(position)
        end = start + len(reference) - (reference[-1] not in "Cc")
        if end > MAX_POSITION:
            raise InputError.at(path, number, f"{position} is not a position. The limit is {MAX_POSITION:,}.")
        yield chromosome, start - (reference[0] in "Gg"), end
    if structural:
        logger.warning(
            f"{path} has {structural:,} structural variants, such as <DEL>, of which only the first base is left out. "
            "To leave out their whole length, give them as a BED file."
        )
