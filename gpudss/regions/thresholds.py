"""DSS's loci and regions: runs of sites under a p-value, merged and filtered by thresholds."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudss.backend.arrays import Array, beside, namespace, to_host
from gpudss.backend.fusion import fused
from gpudss.data.result import Result
from gpudss.data.table import Rows, SiteTable, chosen, joined
from gpudss.kernels.common import chance_within
from gpudss.regions.caller import Caller, Regions, best_first, region_rows, table_engine
from gpudss.regions.sums import column_sums
from gpudss.runtime.chunk import Chunk, Outcome

log = logging.getLogger(__name__)

_GAP = 5_000  # no region crosses a longer gap between tested sites


@dataclass(frozen=True, kw_only=True)
class ThresholdCaller(Caller):
    loci_delta: float = 0.1
    p_threshold: float = 1e-5
    min_len: int = 50
    min_cg: int = 3
    dis_merge: int = 100
    pct_sig: float = 0.5

    def check(self, given: Mapping[str, Any]) -> None:
        if "dis_merge" in given and self.dis_merge > self.min_len:
            log.warning(
                "As DSS does, regions are merged within %d bp (--min-len), not %d.", self.min_len, self.dis_merge
            )

    def _score(self, table: SiteTable, columns: Mapping[str, Array]) -> Array:
        if self.loci_delta:
            return fused(chance_within)(columns["diff"], columns["diff.se"], self.loci_delta)
        return columns[table.pval]

    def significant(self, table: SiteTable, columns: Mapping[str, Array]) -> Array:
        return self._score(table, columns) < self.p_threshold

    def ranked(self, table: SiteTable, loci: Rows) -> tuple[Rows, NDArray[np.float64]]:
        score = self._score(table, loci)
        return loci | ({"postprob.overThreshold": 1.0 - score} if self.loci_delta else {}), score

    def described(self, result: Result, rows: Rows) -> Regions:
        return Regions(best_first(region_rows(rows, rows) | {name: rows[name] for name in rows.keys() & {"name"}}))

    def among_sites(self, result: Result) -> Regions:
        table, engine, distance = result.table, table_engine(result), min(self.dis_merge, self.min_len)
        reads = {name: table.columns[name] for name in ("stat", *(("diff", "diff.se") if self.delta else [table.pval]))}
        find = partial(_runs, caller=replace(self, loci_delta=self.delta), table=table, distance=distance)
        parts = engine.run("regions", find, width=12, reach=_GAP, reads=reads, counts=False)[1]
        # Each chunk counted tested sites and gaps from its own start.
        earlier = np.cumsum([(0, 0), *(totals for _, totals in parts)], axis=0)
        for (runs, _), (tested, gaps) in zip(parts, earlier, strict=False):
            runs |= {"tested_before": runs["tested_before"] + tested, "tested_after": runs["tested_after"] + tested}
            runs["gaps"] = runs["gaps"] + gaps
        runs = _merged(joined([runs for runs, _ in parts]), distance, np)
        count, length = runs["tested_after"] - runs["tested_before"], runs["last_key"] - runs["first_key"] + 1
        kept = (runs["significant"] / count > self.pct_sig) & (length > self.min_len) & (count > self.min_cg)
        runs, count = chosen(runs, kept), count[kept]
        first, last = table.sites.places(runs["first"]), table.sites.places(runs["last"])
        places = {"chr": first["chr"], "start": first["pos"], "end": last["pos"], "nCG": count}
        sums = column_sums(engine, table, np.stack([runs["first"], runs["last"] + 1]))
        return Regions(best_first(region_rows(places, sums, count)))


def _runs(chunk: Chunk, *, caller: Caller, table: SiteTable, distance: int) -> Outcome:
    """The chunk's merged runs, then its numbers of tested sites and of long gaps."""
    xp = namespace(chunk.keys)
    index = xp.nonzero(~xp.isnan(chunk["stat"][: chunk.own.stop]))[0]
    keys, halo = xp.take(chunk.keys, index), int(xp.count_nonzero(index < chunk.own.start))
    after_gap = (keys - xp.concat([beside([-2 * _GAP], keys), keys])[: keys.shape[0]] > _GAP)[halo:]
    gaps, index, keys = xp.nonzero(after_gap)[0], index[halo:], keys[halo:]
    rank = xp.nonzero(xp.take(caller.significant(table, chunk.arrays), index))[0]
    site, key = xp.take(index, rank) + (chunk.start - chunk.own.start), xp.take(keys, rank)
    sites = {
        "first": site, "first_key": key, "tested_before": rank, "gaps": xp.searchsorted(gaps, rank, side="right"),
        "last": site, "last_key": key, "tested_after": rank + 1, "significant": xp.ones_like(rank),
    }  # fmt: skip
    runs = {name: to_host(values) for name, values in _merged(sites, distance, xp).items()}
    return {}, (runs, (index.shape[0], gaps.shape[0]))


def _merged(runs: Mapping[str, Array], distance: int, xp: Any) -> dict[str, Array]:
    """Runs made one where they follow each other or lie within `distance` bp, with no long gap between."""
    if not (count := runs["first"].shape[0]):
        return dict(runs)
    apart = (runs["tested_before"][1:] > runs["tested_after"][:-1]) & (
        runs["first_key"][1:] - runs["last_key"][:-1] > distance
    )
    cuts = xp.nonzero(apart | (runs["gaps"][1:] != runs["gaps"][:-1]))[0] + 1
    first, stop = xp.concat([beside([0], cuts), cuts]), xp.concat([cuts, beside([count], cuts)])
    totals = xp.cumulative_sum(runs["significant"], include_initial=True)
    return (
        {name: xp.take(runs[name], first) for name in ("first", "first_key", "tested_before", "gaps")}
        | {name: xp.take(runs[name], stop - 1) for name in ("last", "last_key", "tested_after")}
        | {"significant": xp.take(totals, stop) - xp.take(totals, first)}
    )
