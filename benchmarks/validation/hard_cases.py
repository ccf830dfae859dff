"""Where the calibrated method is most likely to fail: small inputs, uneven depth, and sites' effects."""

import numpy as np

import gpudss
from benchmarks.validation.page import Tables, inflation_cell, table
from tests.support.measures import column, inflation, p_values
from tests.support.settings import METHODS, SETTINGS, SPANS, Setting, thinned


def small_inputs() -> Tables:
    rows, setting = [], SETTINGS["3 v 3"]
    for sites, draws in (100, 100), (1_000, 100), (10_000, 40):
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
        for size in 3, 40:
            setting = Setting(f"{size} v {size}, {context}", {"groups": (size, size), "mode": mode, "depth": 30})
            counts, row = thinned(setting.null(min(400_000, 3_000_000 // size)), 1 / 6), [setting.name]
            for span in SPANS:
                result = setting.test(counts, span=span)
                row += [inflation_cell(inflation(p_values(result))), str(len(gpudss.call_dmr(result)))]
                row.append(f"{np.nanmean(column(result, 'diff')):+.4f}")
            rows.append(row)
    return {"depth": table(["Setting", "Smoothed", "Regions", "Mean diff", "Span 0", "Regions", "Mean diff"], rows)}


def effect_sizes() -> Tables:
    rows = []
    for name in "1 v 1, 30x, independent", "2 v 2, 5x", "3 v 3", "10 v 10, 10x":
        setting = SETTINGS[name]
        simulation = setting.simulate(100_000, chromosomes=1)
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
