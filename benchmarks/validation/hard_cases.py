"""Where the calibrated method is most likely to fail: tiles, small inputs, uneven depth, effects, relabelling."""

from contextlib import nullcontext
from unittest import mock

import numpy as np

import gpudss
from benchmarks.validation.measures import column, inflation, p_values
from benchmarks.validation.page import Tables, inflation_cell, table
from benchmarks.validation.settings import METHODS, SETTINGS, SPANS, Setting, thinned
from gpudss.design import relabel
from gpudss.simulation.truth import region_recovery

_TILED = (
    "1 v 1, 30x, independent", "2 v 2, 30x", "3 v 3", "3 v 3, 10x, independent", "2 v 5, dispersions 3:1", "4 pairs",
    "3 groups of 3", "3 v 3, RRBS", "3 v 3, 10x, CHH",
)  # fmt: skip


def tiles() -> Tables:
    rows = []
    for name in _TILED:
        setting = SETTINGS[name]
        counts = setting.null(2_000_000)
        short, long, dss = (
            p_values(setting.test(counts, method, tiles=length))
            for method, length in [("calibrated", 200), ("calibrated", 1000), ("dss", 1000)]
        )
        cells = [inflation_cell(inflation(p), judged=p is not dss) for p in (short, long, dss)]
        rows.append([name, f"{len(short):,} / {len(long):,}", *cells])
    return {"tiles": table(["Setting", "Tiles", "200 bp: calibrated", "1 kb: calibrated", "1 kb: dss"], rows)}


def small_inputs() -> Tables:
    rows, setting = [], SETTINGS["3 v 3"]
    for sites, draws in (30, 400), (100, 400), (300, 300), (1_000, 200), (10_000, 50):
        inputs, row = [setting.null(sites, draw=draw) for draw in range(draws)], [f"{sites:,}", str(draws)]
        for span in SPANS:
            results = [setting.test(counts, span=span) for counts in inputs]
            row.append(inflation_cell(inflation(np.concatenate([p_values(result) for result in results]))))
            row.append(f"{np.mean([len(gpudss.call_dmr(result)) > 0 for result in results]):.1%}")
        rows.append(row)
    return {"small": table(["Sites", "Inputs", "Smoothed", "With a region", "Span 0", "With a region"], rows)}


def uneven_depth() -> Tables:
    rows = []
    for mode, context in ("wgbs", "CpG"), ("chh", "CHH"):
        for size in 3, 10, 40:
            setting = Setting(f"{size} v {size}, {context}", {"groups": (size, size), "mode": mode, "depth": 30})
            counts, row = thinned(setting.null(min(1_000_000, 10_000_000 // size)), 1 / 6), [setting.name]
            for span in SPANS:
                result = setting.test(counts, span=span)
                row += [inflation_cell(inflation(p_values(result))), str(len(gpudss.call_dmr(result)))]
                row.append(f"{np.nanmean(column(result, 'diff')):+.4f}")
            rows.append(row)
    return {"depth": table(["Setting", "Smoothed", "Regions", "Mean diff", "Span 0", "Regions", "Mean diff"], rows)}


def relabelling_bound() -> Tables:
    """Regions of a term of several columns, under its own bound on relabellings, one column's bound and a wide one."""
    rows = []
    for groups in (2, 2, 2), (3, 3, 3), (5, 5, 5), (3, 3, 3, 3), (4, 4, 4, 4):
        setting = Setting(f"{len(groups)} groups of {groups[0]}", {"groups": groups}, "~ group")
        simulation, row = setting.simulate(300_000), [setting.name]
        for bound in relabel.MAX_CORRELATION, None, 0.95:
            other = mock.patch.multiple(relabel, _limit=mock.Mock(return_value=bound), _WIDER=())
            with other if bound else nullcontext():
                result = setting.test(simulation.counts)
            found, false = region_recovery(simulation.regions, gpudss.call_dmr(result))
            count = result.info["relabellings"]["count"]
            row.append(f"{count}: {100 * found:.0f} / {100 * false:.1f}" if count else "none")
        rows.append(row)
    return {"bound": table(["Setting", "Bound 0.4", "The method's bound", "Bound 0.95"], rows)}


def effect_sizes() -> Tables:
    rows = []
    for name in "1 v 1, 30x, independent", "3 v 3, 5x", "3 v 3", "10 v 10, 10x":
        setting = SETTINGS[name]
        simulation = setting.simulate(200_000, chromosomes=1)
        pos, regions = simulation.counts.positions()["pos"].to_numpy(), simulation.regions
        start, end, effect = (
            regions[part].to_numpy()[np.searchsorted(regions["start"], pos, "right") - 1]
            for part in ("start", "end", "effect")
        )
        inner, row = (pos >= start + 250) & (pos <= end - 250), [name]
        for span in SPANS:
            for method in METHODS:
                result = setting.test(simulation.counts, method, span=span, relabel=False)
                diff, error = column(result, "diff"), column(result, "diff.se")
                at = inner & ~np.isnan(diff)
                recovered = np.sum(diff[at] * np.sign(effect[at])) / np.abs(effect[at]).sum()
                row.append(f"{recovered:.2f} / {np.mean(np.abs(diff - effect)[at] <= 1.96 * error[at]):.0%}")
        rows.append(row)
    header = ["Setting", "Smoothed: calibrated", "Smoothed: dss", "Span 0: calibrated", "Span 0: dss"]
    return {"effects": table(header, rows)}
