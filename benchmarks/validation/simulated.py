"""Both methods in many designs: false positives, the ranking of sites, and regions."""

from pathlib import Path

import gpudss
from benchmarks.validation import plots
from benchmarks.validation.page import Tables, inflation_cell, marked, table
from gpudss.simulation.truth import region_recovery
from tests.support.measures import MOST_FALSE, inflation, p_values, true_shares
from tests.support.settings import METHODS, SETTINGS, SPANS

NULL_SITES, POWER_SITES = 500_000, 200_000


def null_sites(images: Path) -> Tables:
    rows, curves = [], {}
    for name, setting in SETTINGS.items():
        counts, judged = setting.null(NULL_SITES), setting.has_error_target
        row = [name + " (no target)" * (not judged)]
        for method, span in ("calibrated", 500), ("calibrated", 0), ("calibrated", None), ("dss", 500):
            options = {"tiles": 500} if span is None else {"span": span, "relabel": False}
            p = p_values(setting.test(counts, method, **options))
            row.append(inflation_cell(inflation(p), judged=judged and method == "calibrated"))
            if span is not None:
                curves[name, span, method] = plots.qq_curve(p)
        rows.append(row)
    plots.draw_qq(curves, images / "validation-qq.png")
    return {"null": table(["Setting", "Smoothed", "Span 0", "500 bp tiles", "`dss`, smoothed"], rows)}


def power() -> Tables:
    rows = []
    for name, setting in SETTINGS.items():
        simulation, regions, ranking = setting.simulate(POWER_SITES), [], []
        for span in SPANS:
            results = [setting.test(simulation.counts, method, span=span, relabel=bool(span)) for method in METHODS]
            shares = (true_shares(result, simulation.truth)[simulation.truth.sum() - 1] for result in results)
            ranking.append(" / ".join(f"{100 * share:.0f}" for share in shares))
            for result in results if span else ():
                found, false = region_recovery(simulation.regions, gpudss.call_dmr(result))
                missed = result.method == "calibrated" and false > MOST_FALSE
                regions.append(marked(f"{100 * found:.0f} / {100 * false:.0f}", missed))
        rows.append([name, *regions, *ranking])
    return {"power": table(["Setting", "Regions", "Regions, `dss`", "Top sites, smoothed", "Top sites, span 0"], rows)}
