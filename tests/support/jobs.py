"""Small whole analyses that between them use every pass and every kernel."""

import functools

import pandas as pd

import gpudss
from gpudss.checks.doctor import CLOSED_FORM, ORACLE, SEARCHED, largest_difference

AB = ("group", "A", "B")


@functools.cache
def counts(sites=2_500, chromosomes=3):
    return gpudss.simulate(
        sites=sites, groups=(3, 3, 3), age=True, missing=0.2, region_share=0.15, chromosomes=chromosomes, seed=1
    ).counts


def tables(result):
    by_place = ["chr", "pos" if "pos" in result.columns else "start"]
    return [
        result.to_frame(),
        gpudss.call_dml(result).sort_values(by_place),
        gpudss.call_dmr(result).sort_values(["chr", "start"]),
    ]


def two_groups(**options):
    return lambda data, **more: tables(gpudss.dml_test(data, compare=AB, **options, **more))


def general(question, design="~ group + age", **options):
    return lambda data, **more: tables(gpudss.dml_fit(data, design, **options, **more).test(**question))


def estimates(**options):
    def job(data, **more):
        fit = gpudss.dml_fit(data, "~ age", **options, **more)
        return [fit.coefficients(), fit.standard_errors(), fit.fitted()]

    return job


def dss_delta(data, **more):
    result = gpudss.dml_test(data, ["A1"], ["B1"], method="dss", **more)
    return [result.to_frame(), gpudss.call_dmr(result, delta=0.1, p_threshold=0.01).sort_values(["chr", "start"])]


JOBS = {
    "dss two groups": (SEARCHED, two_groups(method="dss")),
    "dss unsmoothed, equal dispersion": (SEARCHED, two_groups(method="dss", span=0, equal_disp=True)),
    "dss one against one, delta": (SEARCHED, dss_delta),
    "dss coefficient": (CLOSED_FORM, general({"coef": "groupB"}, method="dss")),
    "dss term, unsmoothed": (CLOSED_FORM, general({"term": "group"}, method="dss", span=0)),
    "dss estimates": (CLOSED_FORM, estimates(method="dss")),
    "calibrated two groups": (SEARCHED, two_groups()),
    "calibrated unsmoothed": (CLOSED_FORM, two_groups(span=0)),
    "calibrated term": (SEARCHED, general({"term": "group"}, "~ group")),
    "calibrated slope": (SEARCHED, general({"coef": "age"})),
    "calibrated tiles": (CLOSED_FORM, two_groups(tiles=1_000)),
    "calibrated estimates": (SEARCHED, estimates()),
}


@functools.cache
def expected(name):
    return JOBS[name][1](counts(), device=ORACLE)


def assert_same(found, wanted, tolerance):
    for got, want in zip(found, wanted, strict=True):
        pd.testing.assert_series_equal(got.dtypes, want.dtypes)
        for name in want:
            difference = largest_difference({name: got[name].to_numpy()}, {name: want[name].to_numpy()})
            assert difference <= tolerance, f"{name} differs by {difference}"


def check(name, data=None, **execution):
    """Run a job, and compare its tables with those of plain NumPy."""
    tolerance, job = JOBS[name]
    assert_same(job(counts() if data is None else data, **execution), expected(name), tolerance)
