"""Counts from a BSseq object of R's bsseq package, saved in an .rds or .rda file."""

import logging
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.sites import Sites, end_to_end, natural_order, pack_keys
from gpudss.data.storage import MAX_DEPTH, ArrayStorage, compact_dtype
from gpudss.errors import GpudssError, InputError, MissingExtraError, listed
from gpudss.io.join.merge import second_of_pairs, starts_of, summed
from gpudss.io.join.rows import SampleRows
from gpudss.runtime.resources import memory_budget

if TYPE_CHECKING:
    from gpudss.io.r_data import RValue

logger = logging.getLogger(__name__)

_SLAB = 1 << 22  # cells that are read from HDF5 at once
_REALISE = (
    "In R, write it again with its counts in memory: for (a in c('M', 'Cov')) assay(x, a) <- as.matrix(assay(x, a))"
)
_Matrix = NDArray[Any]  # (samples, sites), which is how R lays out its (sites, samples)


def is_r_object(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".rds", ".rda", ".rdata")


def read_bsseq(path: str | PathLike[str], *, merge_strands: bool = False, budget: int | None = None) -> Counts:
    """The counts and sample data of the file's one BSseq object. Sites with no reads stay, as in DSS."""
    from gpudss.io.r_data import read_r_data

    path, budget = Path(path), (budget or memory_budget(None)) // 3  # sorting or merging them needs a copy
    study, neighbours = _find_study(path, read_r_data(path, budget))
    try:
        chromosomes, numbers, pos, strands = _places(study["rowRanges"])
        methylated, total = (_matrix(_assays(study["assays"])[name], path, budget) for name in ("M", "Cov"))
        samples = _sample_names(study["colData"], len(total), path)
        covariates = _covariates(study["colData"]["listData"], len(samples))
        if not methylated.shape == total.shape == (len(samples), len(pos)) or len(numbers) != len(pos):
            raise ValueError("its parts differ in size")
    except GpudssError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        problem = f"holds a BSseq object of a form that is not known ({error}). In R, save updateObject(x) instead."
        raise InputError.at(path, None, problem) from error
    if not total.size:
        raise InputError.at(path, None, "holds a BSseq object with no sites or no samples. Save one that has both.")
    for sample, x, n in zip(samples, methylated, total, strict=True):
        if (x > n).any():
            raise InputError.at(
                path, None, f"M exceeds Cov in sample {sample}. Cov counts all reads, methylated or not."
            )
    notes = [f"Read {len(samples)} samples from the BSseq object in {path.name}."]
    if merge_strands:
        pos = pos - _is_second(numbers, pos, strands)
    sites, cells = _in_order(chromosomes, numbers, pos, methylated, total, path)
    if len(sites) < len(pos):
        cause = "merged strands or repeated positions" if merge_strands else "repeated positions"
        notes.append(f"Summed the reads of {cause}: {len(pos) - len(sites):,} rows.")
    for note in notes:
        logger.info(note)
    if not covariates and (design := _design_beside(neighbours, samples)):
        covariates, note = design
        logger.warning(note)
        notes.append(note)
    inputs = [
        {"sample": sample, "path": str(path), "format": "bsseq", "rows": len(pos), "left_out": {}}
        | {"empty_rows": len(n) - int(np.count_nonzero(n))}
        for sample, n in zip(samples, total, strict=True)
    ]
    return Counts.of(sites, cells, samples, covariates, {"inputs": inputs, "left_out": {}, "notes": notes})


def _find_study(path: Path, top: "RValue") -> tuple["RValue", dict[str, "RValue"]]:
    """The one BSseq object, and all that is saved beside it in a workspace or a list."""
    if "BSseq" in top.classes:
        return top, {}
    objects = {} if top.classes else top.members()
    studies = [name for name, value in objects.items() if "BSseq" in value.classes]
    if len(studies) == 1:
        return objects[studies[0]], objects
    if studies:
        problem = f"holds several BSseq objects: {listed(studies)}. In R, save the one to test: saveRDS(x, 'x.rds')."
    else:
        kinds = dict.fromkeys(str(value.classes[0]) for value in (top, *objects.values()) if value.classes)
        found = f", only {listed(list(kinds))}" if kinds else ""
        problem = f"holds no BSseq object{found}. In R, make one with bsseq's BSseq() or DSS's makeBSseqData()."
    raise InputError.at(path, None, problem)


def _places(ranges: "RValue") -> tuple[list[str], NDArray[Any], NDArray[np.uint32], NDArray[Any]]:
    """The chromosomes in natural order, and each site's chromosome number, position and strand."""
    names = [str(name) for name in ranges["seqnames"]["values"]["levels"].strings()]
    chromosomes = natural_order(names)
    rank = {name: number for number, name in enumerate(chromosomes)}
    numbers = _factor_runs(ranges["seqnames"], np.array([rank[name] for name in names], np.int32))
    strands = _factor_runs(ranges["strand"], np.array(ranges["strand"]["values"]["levels"].strings(), "S1"))
    slots = ranges["ranges"].attributes
    if "pos_runs" in slots:  # a GPos object, with neighbouring positions as one range
        starts, widths = (slots["pos_runs"][name].numbers().astype(np.int64) for name in ("start", "width"))
        pos = end_to_end(starts, starts + widths)
    else:
        pos = slots["pos" if "pos" in slots else "start"].numbers()
    if not (pos >= 1).all():
        raise ValueError("a position is missing or below 1")
    return chromosomes, numbers, pos.astype(np.uint32, copy=False), strands


def _factor_runs(runs: "RValue", by_level: NDArray[Any]) -> NDArray[Any]:
    return np.repeat(by_level[runs["values"].numbers().astype(np.int64) - 1], runs["lengths"].numbers())


def _assays(assays: "RValue") -> dict[str, "RValue"]:
    """Until 2019, Bioconductor kept them in an environment."""
    fields = assays.attributes if "data" in assays.attributes else assays[".xData"].members()
    return fields["data" if "data" in fields else ".->data"]["listData"].members()


def _matrix(value: "RValue", path: Path, budget: int) -> _Matrix:
    """An ordinary matrix, or a DelayedArray with the subsets and bindings that R has put off."""
    slots, kind = value.attributes, next(iter(value.classes), "")
    if not kind:
        return _compact(value.numbers(), path).reshape(value["dim"].numbers()[::-1])
    if kind == "HDF5ArraySeed":
        return _from_hdf5(value, path, budget)
    if kind == "DelayedAbind":
        parts = [_matrix(seed, path, budget) for seed in value["seeds"].elements()]
        return np.concatenate(parts, axis=2 - int(value["along"].numbers()[0]))
    plain = ("DelayedMatrix", "HDF5Matrix", "DelayedSubset", "DelayedSetDimnames", "DelayedDimnames")
    if kind not in plain or ("delayed_ops" in slots and slots["delayed_ops"].elements()):
        raise InputError.at(path, None, f"its counts are a {kind}, which only R can work out. {_REALISE}")
    matrix = _matrix(value["seed"], path, budget)
    for axis, index in zip((1, 0), slots["index"].elements() if "index" in slots else (), strict=False):
        if index.node.value is not None:
            matrix = matrix.take(index.numbers().astype(np.int64) - 1, axis=axis)
    return matrix


def _from_hdf5(seed: "RValue", path: Path, budget: int) -> _Matrix:
    from gpudss.io.r_data import check_fit

    saved, name = (str(seed[slot].strings()[0]) for slot in ("filepath", "name"))
    # The path is relative in a folder from saveHDF5SummarizedExperiment, and else that of the machine that saved it.
    if not (file := path.parent / saved).is_file():
        raise InputError.at(path, None, f"its counts are in the HDF5 file {file}, which is not there. {_REALISE}")
    try:
        import h5py
    except ImportError:
        raise MissingExtraError.of(f"The HDF5 file of {path}", "hdf5") from None
    try:
        with h5py.File(file, "r") as source:
            data = source[name]
            first = seed["first_val"].numbers()[0] if "first_val" in seed.attributes else data[0, 0]
            if data.shape != tuple(seed["dim"].numbers()[::-1]) or data[0, 0] != first:
                raise KeyError(f"{name} has changed")
            step, slabs, held = max(_SLAB // data.shape[0], 1), [], 0
            for start in range(0, data.shape[1], step):
                slabs.append(_compact(data[:, start : start + step], path))
                held = max(held, slabs[-1].itemsize * data.size)
                check_fit(path, 2 * held, budget)
    except (OSError, KeyError) as error:
        raise InputError.at(file, None, f"does not hold the counts of {path} ({error}). Save both again.") from error
    return np.concatenate(slabs, axis=1)


def _compact(reads: NDArray[Any], path: Path) -> NDArray[Any]:
    if reads.dtype.kind == "u":
        return reads
    if not ((reads >= 0) & (reads <= MAX_DEPTH) & (reads == np.floor(reads))).all():
        problem = "M or Cov has values that are missing, negative or not whole. Give counts of reads, 0 for none."
        raise InputError.at(path, None, problem)
    return reads.astype(compact_dtype(reads.max(initial=0)))


def _is_second(numbers: NDArray[Any], pos: NDArray[np.uint32], strands: NDArray[Any]) -> NDArray[np.bool_]:
    """Which sites are the minus-strand cytosine of a CpG. Those with no strand pair up as in a coverage file."""
    second, blind = (strands == b"-") & (pos > 1), strands == b"*"
    keys, site = np.unique(pack_keys(numbers[blind], pos[blind]), return_inverse=True)
    second[blind] = second_of_pairs(keys)[0][site]
    return second


def _in_order(
    chromosomes: list[str], numbers: NDArray[Any], pos: NDArray[np.uint32], x: _Matrix, n: _Matrix, path: Path
) -> tuple[Sites, ArrayStorage]:
    """The sites sorted, with the reads of repeated positions summed."""
    if ((numbers[1:] < numbers[:-1]) | ((numbers[1:] == numbers[:-1]) & (pos[1:] <= pos[:-1]))).any():
        keys = pack_keys(numbers, pos)
        order = np.argsort(keys, kind="stable")
        keys, first = keys[order], order[starts_of(keys[order])]
        samples = (summed(SampleRows(keys, a[order], b[order]), path)[1:] for a, b in zip(x, n, strict=True))
        numbers, pos, x, n = numbers[first], pos[first], *map(np.stack, zip(*samples, strict=True))
    offsets = numbers.searchsorted(np.arange(len(chromosomes) + 1, dtype=numbers.dtype))
    used = np.flatnonzero(np.diff(offsets))
    sites = Sites(tuple(chromosomes[number] for number in used), np.append(offsets[used], len(pos)), pos)
    return sites, ArrayStorage(x.astype(n.dtype, copy=False), n)


def _sample_names(about: "RValue", count: int, path: Path) -> list[str]:
    if "rownames" not in about.attributes:
        return [f"sample{number}" for number in range(1, count + 1)]
    names = [name or "" for name in about["rownames"].strings()]
    if not all(names) or len(set(names)) < len(names):
        raise InputError.at(path, None, "its samples' names are missing or repeated. In R, set sampleNames(x).")
    return names


def _covariates(table: "RValue", rows: int) -> dict[str, Covariate]:
    """The columns that have one plain value for each sample."""
    columns = {name: _covariate(column) for name, column in table.members().items()}
    return {name: column for name, column in columns.items() if column and len(column.values) == rows}


def _covariate(column: "RValue") -> Covariate | None:
    if "Rle" in column.classes:
        runs, lengths = _covariate(column["values"]), column["lengths"].numbers()
        return runs and runs.take(np.repeat(np.arange(len(lengths)), lengths).tolist())
    if column.type.name == "STR":
        return Covariate(tuple(value or None for value in column.strings()))
    if column.type.name not in ("LGL", "INT", "REAL"):
        return None
    numbers = [None if np.isnan(number) else number for number in column.numbers().astype(np.float64).tolist()]
    if "factor" in column.classes:
        levels = column["levels"].strings()
        values = tuple(None if code is None else levels[int(code) - 1] or None for code in numbers)
        return Covariate(values, tuple(level for level in levels if level and level in values))
    if column.type.name == "LGL":
        return Covariate(tuple(None if flag is None else "TRUE" if flag else "FALSE" for flag in numbers))
    if "Date" in column.classes:
        return Covariate(tuple(None if day is None else str(np.datetime64(int(day), "D")) for day in numbers))
    return Covariate(tuple(None if number is None else repr(number).removesuffix(".0") for number in numbers))


def _design_beside(objects: dict[str, "RValue"], samples: list[str]) -> tuple[dict[str, Covariate], str] | None:
    """The one data frame with a row for each sample, which is how DSS takes a design, and a note on its use."""
    frames = {name: value for name, value in objects.items() if "data.frame" in value.classes}
    fitting = {name: columns for name, frame in frames.items() if (columns := _covariates(frame, len(samples)))}
    if len(fitting) != 1:
        return None
    ((name, columns),) = fitting.items()
    note = f"The BSseq object has no sample data, so the covariates come from the data frame {name} beside it"
    labels = frames[name]["row.names"]
    named = [tuple(labels.strings())] if labels.type.name == "STR" else []
    for values in (*named, *(column.values for column in columns.values())):
        if set(values) == set(samples):
            rows = [values.index(sample) for sample in samples]
            return {title: column.take(rows) for title, column in columns.items()}, f"{note}, matched by name."
    if named or any(set(column.values) & set(samples) for column in columns.values()):
        return None  # it names other samples
    return columns, f"{note}. It names no samples, so its rows are taken in the samples' order, as DSS takes them."
