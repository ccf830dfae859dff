"""Both methods in every setting: false positives, the ranking of sites, and regions."""

from pathlib import Path

import gpudss
from benchmarks.validation import plots
from benchmarks.validation.measures import LEAST_FOUND, LEAST_GAIN, MOST_FALSE, inflation, p_values, true_shares
from benchmarks.validation.page import Tables, inflation_cell, marked, table
from benchmarks.validation.settings import METHODS, SETTINGS, SPANS
from gpudss.simulation.truth import region_recovery

NULL_SITES, POWER_SITES = 1_250_000, 500_000  # over a million null sites are tested even at 1 v 1 and 5x
_HEADER = ["Setting", "Smoothed: calibrated", "Smoothed: dss", "Span 0: calibrated", "Span 0: dss"]


def null_sites(images: Path) -> Tables:
    rows, curves = [], {}
    for name, setting in SETTINGS.items():
        counts, row = setting.null(NULL_SITES), [name + " (no target)" * (not setting.has_error_target)]
        for span in SPANS:
            for method in METHODS:
                p = p_values(setting.test(counts, method, span=span, relabel=False))
                row.append(inflation_cell(inflation(p), judged=method == "calibrated" and setting.has_error_target))
                curves[name, span, method] = plots.qq_curve(p)
        rows.append(row)
    plots.draw_qq(curves, images / "validation-qq.png")
    return {"null": table(_HEADER, rows)}


def power(images: Path) -> Tables:
    ranking, regions, curves = [], [], {}
    for name, setting in SETTINGS.items():
        simulation = setting.simulate(POWER_SITES)
        true = int(simulation.truth.sum())
        ranking.append([name])
        regions.append([name])
        for span in SPANS:
            points = []
            for method in METHODS:
                result = setting.test(simulation.counts, method, span=span)
                shares = true_shares(result, simulation.truth)
                points.append(100 * shares[true - 1])
                curves[name, span, method] = plots.discovery_curve(shares, true)
                found, false = region_recovery(simulation.regions, gpudss.call_dmr(result))
                missed = (setting.replicated and false > MOST_FALSE) or (
                    name == "3 v 3" and span and found < LEAST_FOUND
                )
                regions[-1].append(marked(f"{100 * found:.0f} / {100 * false:.1f}", method == "calibrated" and missed))
            gain = points[0] - points[1]
            ranking[-1] += [f"{points[0]:.1f} / {points[1]:.1f}", marked(f"{gain:+.2f}", gain < LEAST_GAIN[span])]
    plots.draw_discoveries(curves, images / "validation-discoveries.png")
    header = ["Setting", "Smoothed: calibrated / dss", "Gain", "Span 0: calibrated / dss", "Gain"]
    return {"ranking": table(header, ranking), "regions": table(_HEADER, regions)}
