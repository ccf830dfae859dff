"""Every statistic on inputs of many shapes, through the library and the command. A cell is one sample at one site."""

import functools
import itertools
import os

import pytest

import gpudss
from gpudss.runtime.resources import usable_cores

AB = "group", "A", "B"
CELLS = 6_000_000
SHAPES = {
    "6 samples": {},
    "2 samples": {"groups": (1, 1)},
    "40 samples": {"groups": (20, 20)},
    "200 samples": {"groups": (100, 100)},
    "depth 3": {"depth": 3},
    "depth 5000": {"depth": 5000},
    "RRBS": {"mode": "rrbs"},
    "CHH": {"mode": "chh"},
    "100000 scaffolds": {"chromosomes": 100_000},
    "no regions": {"region_share": 0},
    "differs everywhere": {"region_share": 0.9},
}
DESIGNS = {
    "6 samples, 4 columns": ({"batches": 2, "age": True}, "~ group + batch + age"),
    "40 samples, 4 columns": ({"groups": (20, 20), "batches": 2, "age": True}, "~ group + batch + age"),
    "200 samples, 12 columns": ({"groups": (100, 100), "batches": 10, "age": True}, "~ group + batch + age"),
    "30 pairs": ({"groups": (30, 30), "paired": True}, "~ pair + group"),
    "100 pairs": ({"groups": (100, 100), "paired": True}, "~ pair + group"),
}
each_method = pytest.mark.parametrize("method", ["calibrated", "dss"])


def sized(settings):
    return {"sites": CELLS // sum(settings.get("groups", (3, 3))), "chromosomes": 24, "seed": 21} | settings


@pytest.fixture(scope="module")
def counts_of(simulated):
    read = functools.lru_cache(1)(gpudss.read_counts)
    return lambda settings: read(simulated(**sized(settings)))


def two_groups(counts, **options):
    return gpudss.dml_test(counts, compare=AB, device="cpu", **options)


@each_method
@pytest.mark.parametrize("shape", SHAPES)
def test_library(timer, counts_of, shape, method):
    counts = counts_of(SHAPES[shape])
    timer.call(
        f"test and regions, {method}", lambda: len(gpudss.call_dmr(two_groups(counts, method=method))), cells=CELLS
    )


@each_method
@pytest.mark.parametrize("shape", SHAPES)
def test_command(timer, simulated, out, shape, method):
    words = "run", simulated(**sized(SHAPES[shape])), "--compare", *AB, "--method", method, "--device", "cpu"
    timer.command(f"files to regions, {method}", *words, "--out", out, cells=CELLS, rounds=1)


@each_method
@pytest.mark.parametrize("design", DESIGNS)
def test_design(timer, counts_of, design, method):
    counts, formula = counts_of(DESIGNS[design][0]), DESIGNS[design][1]
    fit = functools.partial(gpudss.dml_fit, counts, formula, method=method, device="cpu")
    timer.call(f"fit and test, {method}", lambda: fit().test(coef="groupB"), cells=CELLS)


@pytest.mark.parametrize("formula", ["~ group + (1|pair)", "~ group * batch"])
def test_model(timer, counts_of, formula):
    counts = counts_of({"groups": (20, 20), "paired": "pair" in formula, "batches": 1 + ("batch" in formula)})
    fit = functools.partial(gpudss.dml_fit, counts, formula, device="cpu")
    timer.call("fit and test, calibrated", lambda: fit().test(compare=AB), cells=CELLS)


@each_method
@pytest.mark.parametrize("span", [0, 100, 500, 2000, 10_000])
def test_span(timer, counts_of, span, method):
    timer.call(f"spans, {method}", functools.partial(two_groups, counts_of({}), span=span, method=method), cells=CELLS)


@pytest.mark.parametrize("count", [0, 20, 100])
def test_relabellings(timer, counts_of, count):
    counts = counts_of(SHAPES["40 samples"])
    timer.call("relabellings", functools.partial(two_groups, counts, permutations=count), cells=CELLS)


@pytest.mark.parametrize("length", [100, 1000, 100_000])
def test_tiles(timer, counts_of, length):
    timer.call("given regions", functools.partial(two_groups, counts_of({}), tiles=length), cells=CELLS)


@each_method
@pytest.mark.parametrize("threads", sorted({1, usable_cores()}))
def test_threads(timer, counts_of, threads, method):
    run = functools.partial(two_groups, counts_of({}), method=method, threads=threads)
    timer.call(f"threads, {method}", run, rounds=9, baseline=threads == 1)


@each_method
@pytest.mark.parametrize("call", ["call_dml", "call_dmr"])
def test_calling(timer, counts_of, call, method):
    result = two_groups(counts_of({}), method=method)
    timer.call("calling", lambda: len(getattr(gpudss, call)(result)), cells=CELLS)


@pytest.mark.parametrize("kind", ["tsv", "tsv.gz", "parquet", "none"])
def test_writing(timer, counts_of, out, kind):
    timer.call(
        "writing", functools.partial(gpudss.save, two_groups(counts_of({})), out, sites_format=kind), cells=CELLS
    )


@pytest.mark.parametrize("verb", ["import", "run from the store", "run on a local cluster", "regions"])
def test_verbs(timer, simulated, out, verb):
    sheet, store = simulated(**sized({})), out / "counts.zarr"
    gpudss.write_store(counts := gpudss.read_counts(sheet), store)
    gpudss.save(two_groups(counts), out)
    run = ["run", store, "--compare", *AB, "--device", "cpu", "--out", out / "again"]
    words = {
        "import": ["import", sheet, "--out", store],
        "run from the store": run,
        "run on a local cluster": [*run, "--scheduler", "local"],
        "regions": ["regions", out, "--fdr", 0.1],
    }
    timer.command("other verbs", *words[verb], cells=CELLS, rounds=1)


def test_help(timer):
    timer.command("starting", "--help", rounds=7)


@each_method
@pytest.mark.parametrize("sites", [5_000, 1_000_000])
def test_cold_cache(timer, simulated, out, tmp_path, sites, method):
    caches = (os.environ | {"GPUDSS_CACHE_DIR": str(tmp_path / str(k))} for k in itertools.count())
    words = "run", simulated(**sized({"sites": sites})), "--compare", *AB, "--method", method, "--device", "cpu"
    timer.command(
        "starting", *words, "--out", out, warm=False, environment=caches.__next__, rounds=1 + 2 * (sites < 10**6)
    )
