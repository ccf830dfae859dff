"""The count files in a folder, such as a pipeline's results, as the rows of a sample sheet."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gpudss.data.sites import natural_order
from gpudss.errors import InputError, listed
from gpudss.io.formats.catalogue import NAMES
from gpudss.io.formats.recognise import peek
from gpudss.io.sheet import file_identity, file_stem, sample_names

logger = logging.getLogger(__name__)

_NOT_CALLS = re.compile(
    r"\.(bam|cram|bai|crai|csi|tbi|fai|fq|fastq|fa|fasta|fna|vcf|gtf|gff3?|html|zip|pdf|png|svg|json|ya?ml|log|bw|bigwig"
    r"|pod5|fast5|m-bias\.txt)(\.gz)?$|^sample(s|.?sheet)\.",
    re.IGNORECASE,
)
# What trimming, alignment and calling add to a sample's name, at its end.
_STEPS = re.compile(
    r"((_R?1)?(_001)?_val_1|([._](trimmed|bismark|bt2|hisat2|mm2|pe|dedup|deduplicated|sorted|markdups?|bam|wf_mods"
    r"|pileup|modkit|cpg_report|merged_cpg_evidence|combined)))+$",
    re.IGNORECASE,
)
_KIND = re.compile(r"[._](CpG|CHG|CHH|5mC|5hmC|6mA)$")
_HAPLOTYPE = re.compile(r"(^|[._])((hap|hp)[12]|[12]|ungrouped)$", re.IGNORECASE)
_LANE = re.compile(r"[._-](L(?:00)?[1-8]|lane\d)(_R1)?(_001)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Discovered:
    """A count file, or one sample's columns in it."""

    sample: str
    path: Path
    format: str
    lane: str = ""
    column: str = ""
    kind: str = ""  # the context or modification in its name


def find_samples(folder: Path, kinds: Collection[str]) -> list[Discovered]:
    """Each sample's files below `folder`, such that no read counts twice.

    Files that are named for a context or a modification are kept only if it is among `kinds`.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the caller's files.")
    found, refusals = [], []
    for path in {file_identity(path): path for path in reversed(list(_files(folder)))}.values():
        try:
            layout = peek(path)
        except InputError as error:
            refusals.append((path, error))
            continue
        found += [
            Discovered(name or _bare(file_stem(path)), path, layout.format.name, column=str(number) if name else "")
            for number, name in enumerate(layout.samples or [""], 1)
        ]
    if not found:
        example = f" For example, {refusals[0][1]}" if refusals else ""
        raise InputError(f"{folder} holds no count file of a known format.{example}")
    endings = {tuple(file.path.suffixes[-2:]) for file in found if file.path.suffix}
    for path, refusal in refusals:
        if tuple(path.suffixes[-2:]) in endings and any(file.path.parent == path.parent for file in found):
            logger.warning(f"Left out {refusal}")
    found = _one_format(_with_lanes(_whole_samples(_named_apart(_of_kinds(found, kinds)))))
    place = {name: row for row, name in enumerate(natural_order({file.sample for file in found}))}
    return sorted(found, key=lambda file: (place[file.sample], file.lane, file.path))


def _files(folder: Path) -> Iterator[Path]:
    """The files that could be calls, outside hidden folders, Nextflow's work folder, stores and earlier results."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        again = (real := os.path.realpath(parent)) in visited
        visited.add(real)
        if again or not {"run.json", "zarr.json", ".command.sh"}.isdisjoint(names):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (
            Path(parent, name) for name in sorted(names) if not name.startswith(".") and not _NOT_CALLS.search(name)
        )
        yield from filter(Path.is_file, paths)


def _bare(name: str) -> str:
    return _STEPS.sub("", name) or name


def _leave_out(files: list[Discovered], why: str) -> None:
    if files:
        logger.info(f"Left out {listed([file.path.name for file in files], 2)}: {why}.")


def _of_kinds(found: list[Discovered], kinds: Collection[str]) -> list[Discovered]:
    """MethylDackel writes a file for each context, and MethBat for each modification."""
    kept: list[Discovered] = []
    others: list[Discovered] = []
    for file in found:
        named = None if file.column else _KIND.search(file.sample)
        if file.sample.endswith(".targeted") or (named and named[1].replace("p", "") not in kinds):
            others.append(file)
        else:
            kept.append(replace(file, sample=_bare(file.sample[: named.start()]), kind=named[1]) if named else file)
    if not kept:
        problem = f"The count files, such as {others[0].path}, are not named for {' or '.join(kinds)}."
        raise InputError(f"{problem} Choose theirs with --context or --mod.")
    _leave_out(others, "they hold another context or modification, or only the targets")
    return kept


def _named_apart(found: list[Discovered]) -> list[Discovered]:
    """Files of one format and name, as in a folder for each sample, are told apart by their paths."""
    formats: dict[tuple[str, str], list[Discovered]] = defaultdict(list)
    for file in found:
        formats[file.format, file.kind].append(file)
    named = []
    for files in formats.values():
        stems = Counter(file.sample for file in files)
        if max(stems.values()) == 1:
            named += files
            continue
        names = sample_names([file.path for file in files], [file.sample for file in files])
        named += [replace(file, sample=name) for file, name in zip(files, names, strict=True)]
        if len(stems) > 1:
            logger.warning(
                f"Several files are named for {listed([stem for stem in stems if stems[stem] > 1], 3)}, and are listed "
                "as different samples. If they are runs of one sample, give them one name. If one is a copy, remove it."
            )
    return named


def _whole_samples(found: list[Discovered]) -> list[Discovered]:
    """A sample's file of all reads, in place of its haplotypes; without one, the haplotypes and the unphased rest."""
    wholes = {(file.sample, file.format) for file in found}
    parts = {file: _HAPLOTYPE.search(file.sample) for file in found}
    bases = {file: _bare(file.sample[: part.start()]) for file, part in parts.items() if part}
    split = {base for file, base in bases.items() if file.sample.endswith("ungrouped")}
    kept: list[Discovered] = []
    others: list[Discovered] = []
    for file, part in parts.items():
        if not part or (part[2].isdecimal() and bases[file] not in split):  # A_1 and A_2 alone are replicates
            kept.append(replace(file, sample=file.sample.removesuffix("_combined")))
        elif wholes & {(name, file.format) for name in (bases[file], f"{bases[file]}_combined".lstrip("_"))}:
            others.append(file)
        else:
            kept.append(replace(file, sample=bases[file] or "sample") if bases[file] in split else file)
    _leave_out(others, "their reads are also in the file of both haplotypes")
    return kept


def _with_lanes(found: list[Discovered]) -> list[Discovered]:
    lanes = {file: lane for file in found if not file.column and (lane := _LANE.search(file.sample)) and lane.start()}
    sizes = Counter((file.sample[: lane.start()], file.format, file.kind) for file, lane in lanes.items())
    wholes = {(file.sample, file.format, file.kind) for file in found}
    kept: list[Discovered] = []
    others: list[Discovered] = []
    for file in found:
        lane = lanes.get(file)
        if not lane or sizes[whole := (file.sample[: lane.start()], file.format, file.kind)] == 1:
            kept.append(file)
        else:
            (others if whole in wholes else kept).append(replace(file, sample=whole[0], lane=lane[1]))
    _leave_out(others, "they seem to be lanes of a sample that has a file of its own")
    if summed := natural_order({file.sample for file in kept if file.lane}):
        logger.warning(
            f"The files of {listed(summed, 3)} seem to be lanes, so each sample's share one name and will be summed. "
            "If they are different samples, name them apart."
        )
    return kept


def _one_format(found: list[Discovered]) -> list[Discovered]:
    """Each sample in one format, the commonest that it has."""
    samples = Counter(format for _, format in {(file.sample, file.format) for file in found})
    kept: list[Discovered] = []
    others: list[Discovered] = []
    for format in sorted(samples, key=lambda name: (-samples[name], list(NAMES).index(name))):
        taken = {file.sample for file in kept}
        for file in (file for file in found if file.format == format):
            starts = {file.sample[: mark.start()] for mark in re.finditer(r"\.|$", file.sample)}
            (others if starts & taken else kept).append(file)
    _leave_out(others, "they hold the same samples in another format")
    return kept
