"""Methylated and total reads for samples at sites."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, is_device_array, namespace, near, to_host
from gpudss.data.covariates import Covariate, Covariates, match_covariates
from gpudss.data.intervals import one_region
from gpudss.data.sites import MAX_POSITION, Sites, natural_order, pack_keys, unpack_keys
from gpudss.data.storage import MAX_DEPTH, ArrayStorage, CountStorage, SiteSubset, compact_dtype
from gpudss.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class Counts:
    """Read counts of samples at sorted sites, with the samples' covariates.

    `chr` (one name, or one for each site) and `pos` (1-based) name the sites, in any order. `methylated` and `total`
    are (sites, samples) NumPy or CuPy arrays or DataFrames; CuPy arrays stay on their GPU. `covariates` is a DataFrame
    matched to `samples` by name.
    """

    sites: Sites
    cells: CountStorage
    samples: tuple[str, ...]
    covariates: Covariates
    # How the counts were read, as JSON-ready data for run.json: "inputs" (one entry for each file), "left_out"
    # (sites removed, by reason) and "notes".
    provenance: dict[str, Any]

    def __init__(
        self,
        chr: Any,
        pos: Any,
        methylated: Array,
        total: Array,
        *,
        samples: Sequence[str] | None = None,
        covariates: Any = None,
    ) -> None:
        if hasattr(total, "columns"):
            samples = list(total.columns) if samples is None else samples
            methylated = _same_columns(methylated, total)
        chromosomes, keys = site_keys(chr, pos)
        with near(total):
            keys, self.cells, columns = _sorted_cells(chromosomes, keys, methylated, total)
        self.sites, self.samples = Sites.from_keys(chromosomes, keys), _sample_names(samples, columns)
        self.covariates = Covariates(
            self.samples, {} if covariates is None else match_covariates(covariates, self.samples)
        )
        self.provenance = {}

    @classmethod
    def of(
        cls,
        sites: Sites,
        cells: CountStorage,
        samples: Sequence[str],
        covariates: Mapping[str, Covariate] | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> "Counts":
        """Counts from parts that are already checked and sorted."""
        counts = cls.__new__(cls)
        counts.sites, counts.cells, counts.samples = sites, cells, tuple(samples)
        counts.covariates, counts.provenance = Covariates(samples, covariates), dict(provenance or {})
        return counts

    @classmethod
    def from_frames(cls, frames: Mapping[str, "pd.DataFrame"], *, covariates: Any = None) -> "Counts":
        """Counts from one DataFrame for each sample, with columns chr, pos, N and X. Repeated positions are summed."""
        import pandas as pd

        tables = {}
        for sample, frame in frames.items():
            if absent := [name for name in ("chr", "pos", "N", "X") if name not in frame.columns]:
                raise InputError(f"Sample {sample!r} has no column {absent[0]!r}. It needs chr, pos, N and X.")
            x, n = (_whole_numbers(frame[name], f"{name} of {sample!r}", 0, MAX_DEPTH) for name in "XN")
            _refuse(x > n, f"X of {sample!r} exceeds N", "N counts all reads, methylated or not.")
            reads = frame[["chr", "pos"]].assign(X=x.astype(np.int64), N=n.astype(np.int64))
            tables[sample] = reads.groupby(["chr", "pos"], observed=True, dropna=False).sum()
        if not tables:
            raise InputError("No samples were given. Pass a DataFrame for each sample, by name.")
        joined = pd.concat(tables, axis=1).fillna(0)
        chromosome, pos = (joined.index.get_level_values(level) for level in (0, 1))
        return cls(chromosome, pos, joined.xs("X", axis=1, level=1), joined.xs("N", axis=1, level=1),
                   covariates=covariates)  # fmt: skip

    __iter__ = None  # or Python would iterate by indexing, a site at a time

    def __len__(self) -> int:
        return len(self.sites)

    def __repr__(self) -> str:
        covariates = f"; covariates {', '.join(self.covariates)}" if self.covariates else ""
        return f"<Counts: {len(self):,} sites, {len(self.samples)} samples{covariates}>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.samples)

    @property
    def methylated(self) -> Array:
        """Methylated reads, (sites, samples), as a new array of 64-bit integers."""
        return self._wide(0)

    @property
    def total(self) -> Array:
        """All reads, (sites, samples), as a new array of 64-bit integers."""
        return self._wide(1)

    def _wide(self, which: int) -> Array:
        with near(compact := self.cells.read(0, len(self))[which]):
            xp = namespace(compact)
            return xp.astype(compact, xp.int64).T

    @property
    def most_depth(self) -> int:
        """The most reads that the counts' stored type can hold."""
        empty = self.cells.read(0, 0)[1]
        return int(namespace(empty).iinfo(empty.dtype).max)

    def __getitem__(self, key: Any) -> "Counts":
        """`counts[sites]` or `counts[sites, samples]`, each by a slice, a mask or indices; samples also by name.

        Text for the sites is a region, as for `region`. Sites stay in the genome's order.
        """
        sites, samples = key if isinstance(key, tuple) else (key, slice(None))
        names = [samples] if isinstance(samples, str) else samples
        if not (isinstance(names, Iterable) and all(isinstance(name, str) for name in names)):
            names = [self.samples[row] for row in _indices(samples, len(self.samples))]
        counts = self.select(list(names))
        if isinstance(sites, str):
            return counts.region(sites)
        index = _indices(sites, len(self))
        if (index[1:] <= index[:-1]).any():
            index = np.unique(index)
        cells = SiteSubset(counts.cells, index.astype(np.uint32))
        return Counts.of(self.sites.take(index), cells, counts.samples, counts.covariates, self.provenance)

    def region(self, region: Any) -> "Counts":
        """The sites in "chr1:1,000-2,000" (1-based and inclusive), on "chr1", or in a row of `call_dmr`'s table."""
        chromosome, start, end = one_region(region)
        if chromosome not in self.sites.numbers:
            known = ", ".join(self.sites.chromosomes[:8])
            raise InputError(f"There is no chromosome {chromosome!r}. Give a region as chr1:1-500, on one of {known}.")
        return self[slice(*self.sites.between(self.sites.numbers[chromosome], start, end))]

    def positions(self) -> "pd.DataFrame":
        """The sites, as columns chr and pos."""
        import pandas as pd

        names = pd.Categorical.from_codes(self.sites.chromosome_numbers(0, len(self)), list(self.sites.chromosomes))
        return pd.DataFrame({"chr": names, "pos": self.sites.pos.astype(np.int64)})

    def rows_of(self, samples: Sequence[str]) -> list[int]:
        """The place of each named sample."""
        place = {name: row for row, name in enumerate(self.samples)}
        if unknown := [name for name in samples if name not in place]:
            raise InputError(f"There is no sample {unknown[0]!r}. The samples are {', '.join(self.samples)}.")
        return [place[name] for name in samples]

    def select(self, samples: Sequence[str]) -> "Counts":
        """The named samples, in that order, at the same sites. No count is copied."""
        rows = self.rows_of(_sample_names(samples, len(samples)))
        cells = self.cells if tuple(samples) == self.samples else self.cells.subset(rows)
        covariates = {name: column.take(rows) for name, column in self.covariates.items()}
        return Counts.of(self.sites, cells, samples, covariates, self.provenance)

    def with_covariates(self, covariates: Any) -> "Counts":
        """The same counts with covariates added or replaced, from a DataFrame matched by sample name."""
        merged = self.covariates | match_covariates(covariates, self.samples)
        return Counts.of(self.sites, self.cells, self.samples, merged, self.provenance)


def _indices(key: Any, size: int) -> NDArray[np.int64]:
    """The places that a NumPy index chooses along an axis."""
    if isinstance(key, slice):
        return np.arange(*key.indices(size))
    return np.atleast_1d(np.arange(size)[to_host(key) if np.size(key) else slice(0)])


def _sorted_cells(
    chromosomes: list[str], keys: NDArray[np.int64], methylated: Array, total: Array
) -> tuple[NDArray[np.int64], CountStorage, int]:
    """The keys in order, their checked counts, and the number of samples."""
    x, n = _whole_numbers(methylated, "methylated", 0, MAX_DEPTH), _whole_numbers(total, "total", 0, MAX_DEPTH)
    if n.ndim != 2 or x.shape != n.shape or n.shape[0] != len(keys):
        raise InputError(f"methylated is {x.shape} and total is {n.shape}. Both must be ({len(keys)} sites, samples).")
    _refuse(x > n, "methylated exceeds total", "Total counts all reads, methylated or not.")
    if np.any(keys[1:] <= keys[:-1]):
        order = np.argsort(keys, kind="stable")
        keys, (x, n) = keys[order], (namespace(a).take(a, beside(order, a), axis=0) for a in (x, n))
        _refuse_repeats(chromosomes, keys)
    return keys, _compact(x, n), n.shape[1]


def _refuse(wrong: Array, problem: str, remedy: str) -> None:
    if to_host(namespace(wrong).any(wrong)):
        raise InputError(f"{problem} in row {np.argwhere(to_host(wrong))[0][0]} (counting from 0). {remedy}")


def _whole_numbers(values: Any, name: str, least: int, most: int) -> Array:
    array = values if is_device_array(values) else np.asarray(values)
    if array.dtype == object:  # pandas' nullable columns
        array = np.asarray(values.astype("float64") if hasattr(values, "iloc") else array, dtype=np.float64)
    xp = namespace(array)
    if not xp.isdtype(array.dtype, ("integral", "real floating")):
        raise InputError(f"{name} holds {array.dtype} values. Give whole numbers.")
    if xp.isdtype(array.dtype, "real floating"):
        _refuse(xp.floor(array) != array, f"{name} is missing or not whole", "Give whole numbers; 0 for no reads.")
    if 0 not in array.shape and not least <= to_host(xp.min(array)).item() <= to_host(xp.max(array)).item() <= most:
        wide = xp.astype(array, xp.float64)
        _refuse((wide < least) | (wide > most), f"{name} is out of range", f"Give numbers from {least} to {most:,}.")
    return array


def _same_columns(methylated: Any, total: "pd.DataFrame") -> Any:
    if not hasattr(methylated, "columns"):
        return methylated
    if set(methylated.columns) != set(total.columns) or not methylated.index.equals(total.index):
        raise InputError("methylated and total have different columns or rows. Give both the same labels.")
    return methylated[total.columns]


def site_keys(chr: Any, pos: Any) -> tuple[list[str], NDArray[np.int64]]:
    positions = _whole_numbers(to_host(pos) if is_device_array(pos) else pos, "pos", 1, MAX_POSITION).astype(np.int64)
    if isinstance(chr, str):
        return [chr], positions
    import pandas as pd

    codes, found = pd.factorize(pd.Series(to_host(chr) if is_device_array(chr) else chr))
    if codes.shape != positions.shape:
        raise InputError(f"chr has {len(codes)} values and pos has {positions.size}. Give one of each for every site.")
    _refuse(codes < 0, "chr is missing", "Name every site's chromosome.")
    names = natural_order({str(name) for name in found})
    number = {name: i for i, name in enumerate(names)}
    return names, pack_keys(np.array([number[str(name)] for name in found])[codes], positions)


def _refuse_repeats(chromosomes: list[str], keys: NDArray[np.int64]) -> None:
    if len(repeated := keys[1:][keys[1:] == keys[:-1]]):
        number, pos = unpack_keys(repeated[0])
        raise InputError(f"{chromosomes[number]}:{pos} is listed twice. Sum its rows, or use Counts.from_frames.")


def _sample_names(samples: Sequence[str] | None, count: int) -> tuple[str, ...]:
    names = tuple(f"sample{j + 1}" for j in range(count)) if samples is None else tuple(map(str, samples))
    if len(names) != count:
        raise InputError(f"There are {len(names)} sample names for {count} columns. Give one name for each.")
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"Sample {twice[0]!r} is listed twice. List each sample once.")
    return names


def _compact(x: Array, n: Array) -> ArrayStorage:
    """(sites, samples) counts copied to (samples, sites) rows of the smallest type."""
    xp = namespace(n)
    dtype = getattr(xp, compact_dtype(0 if 0 in n.shape else to_host(xp.max(n)).item()).name)
    rows = (xp.reshape(xp.astype(a, dtype).T, (-1,)) for a in (x, n))  # flattening lays each sample out in one piece
    return ArrayStorage(*(xp.reshape(flat, n.shape[::-1]) for flat in rows))
