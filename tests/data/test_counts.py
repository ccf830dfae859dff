"""Counts from arrays and tables, and the limits that a process runs under."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpudss
from gpudss.data.sites import KEY_SHIFT, Sites
from gpudss.runtime import resources
from tests.support.runs import stored_dtype


def test_unsorted_rows_are_sorted_with_their_counts():
    counts = gpudss.Counts(["chr10", "chr2", "chr2"], [5, 9, 3], [[1], [2], [3]], [[4], [5], [6]])
    assert counts.positions().to_numpy().tolist() == [["chr2", 3], ["chr2", 9], ["chr10", 5]]
    assert (counts.methylated.ravel().tolist(), counts.total.ravel().tolist()) == ([3, 2, 1], [6, 5, 4])


@pytest.mark.parametrize(("depth", "dtype"), [(255, np.uint8), (256, np.uint16), (65_536, np.uint32)])
@pytest.mark.parametrize("method", ["dss", "calibrated"])
def test_deep_counts_widen_and_never_wrap(depth, dtype, method):
    total = np.full((30, 4), depth)
    counts = gpudss.Counts("chr1", np.arange(30) * 9 + 1, total * [9, 9, 1, 1] // 10, total, samples="abcd")
    assert stored_dtype(counts) == dtype and counts.total.dtype == np.int64
    np.testing.assert_allclose(gpudss.dml_test(counts, ["a", "b"], ["c", "d"], method=method)["diff"], 0.8, atol=0.01)


@pytest.mark.parametrize(
    ("pos", "x", "n", "message"),
    [
        ([1, 2], [[1], [5]], [[2], [4]], "methylated exceeds total in row 1"),
        ([1, 2], [[1], [-1]], [[2], [4]], "out of range in row 1"),
        ([1, 2], [[0.5], [1]], [[2], [4]], "not whole in row 0"),
        ([1, 2], [[np.nan], [1]], [[2], [4]], "missing"),
        ([0, 2], [[1], [1]], [[2], [4]], "pos is out of range"),
        ([2, 2], [[1], [1]], [[2], [4]], "chr1:2 is listed twice"),
        ([1, 2], [[1, 1]], [[2, 4]], r"must be \(2 sites, samples\)"),
    ],
)
def test_bad_arrays_are_refused(pos, x, n, message):
    with pytest.raises(gpudss.InputError, match=message):
        gpudss.Counts("chr1", pos, x, n)


def test_frames_are_joined_by_site_and_covariates_by_name():
    a = pd.DataFrame({"chr": "1", "pos": [7, 3, 7], "N": [4, 2, 5], "X": [1, 2, 3]})
    b = pd.DataFrame({"chr": ["1", "X"], "pos": [3, 1], "N": [6, 1], "X": [0, 1]})
    counts = gpudss.Counts.from_frames({"a": a, "b": b}, covariates={"sample": ["b", "a"], "group": ["y", "x"]})
    assert counts.total.tolist() == [[2, 6], [9, 0], [0, 1]]
    assert counts.covariates["group"].values == ("x", "y")


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ((["a", "b"], ["b"]), "in both groups"),
        ((["a"], []), "empty"),
        ((["a"], ["z"]), "no sample 'z'"),
        ((), "Give group1"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(gpudss.InputError, match=message):
        gpudss.dml_test(gpudss.Counts("c", [1], [[1, 1]], [[2, 2]], samples="ab"), *groups)


def test_a_result_shows_itself_as_text_and_shares_no_memory_with_its_frames():
    counts = gpudss.simulate(sites=500).counts
    counts = counts.with_covariates({"sample": counts.samples, "group": ["<b>"] * 3 + ["c"] * 3})
    result = gpudss.dml_test(counts, compare=("group", "<b>", "c"))
    assert "&lt;b&gt; minus c" in result._repr_html_() and "<b>" not in result._repr_html_()
    frame = result.to_frame()
    frame.loc[:, "pval"] = 0.0
    assert result["pval"].max() > 0.9


@settings(derandomize=True, deadline=None)
@given(*[st.lists(st.tuples(st.integers(0, 3), st.integers(1, 30)), max_size=40, unique=True)] * 2)
def test_counting_sites_below_keys_is_a_sorted_search(have, ask):
    keys, asked = (np.array([c << KEY_SHIFT | p for c, p in sorted(rows)], np.int64) for rows in (have, ask))
    for each in asked, np.sort(asked).repeat(200):  # mixed, and in long runs of one chromosome
        assert Sites.from_keys("abcd", keys).count_below(each).tolist() == np.searchsorted(keys, each).tolist()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step\n",
            {"job/cpu.max": "100000 100000", "job/memory.max": "700000000", "job/step/cpu.max": "max 100000"},
        ),
        (
            "4:memory:/job\n3:cpu,cpuacct:/\n",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "700000000",
            },
        ),
    ],
)
def test_container_limits_bound_threads_and_memory(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    assert (resources.thread_count(None), resources.memory_budget(None)) == (1, 560_000_000)


@pytest.fixture(scope="module")
def simulated():
    return gpudss.simulate(sites=600, groups=(2, 2), missing=0, age=True).counts


def test_arithmetic_on_the_arrays_does_not_wrap(simulated):
    x, n = simulated.methylated, simulated.total
    assert stored_dtype(simulated) == np.uint8 and simulated.shape == n.shape == (600, 4)
    np.testing.assert_array_equal(100 * x, 100.0 * x)
    assert (x - n).min() < 0
    n[:] = 0
    assert simulated.total.any()


@pytest.mark.parametrize(
    "sites", [slice(250, 350), slice(None, None, 7), np.arange(600) % 3 == 0, [3, 310, 599], [], -1]
)
@pytest.mark.parametrize(("samples", "columns"), [(slice(None), [0, 1, 2, 3]), (["B1", "A2"], [2, 1]), (1, [1])])
def test_counts_are_cut_as_arrays_are(simulated, sites, samples, columns):
    cut, rows = simulated[sites, samples], np.atleast_1d(np.arange(600)[sites])
    np.testing.assert_array_equal(cut.total, simulated.total[rows][:, columns])
    pd.testing.assert_frame_equal(cut.positions(), simulated.positions().iloc[rows].reset_index(drop=True))
    assert list(cut.covariates["group"].values) == [name[0] for name in cut.samples]


def test_counts_are_cut_by_region(simulated):
    places = simulated.positions()
    start, end = places.query("chr == 'chr2'")["pos"].iloc[[10, 19]]
    row = pd.DataFrame({"chr": ["chr2"], "start": start, "end": end})
    for region in (f"chr2:{start:,}-{end:,}", ("chr2", start, end), row, row.iloc[0], next(row.itertuples())):
        np.testing.assert_array_equal(simulated.region(region).total, simulated.total[310:320])
    assert len(simulated["chr2"]) == 300
    assert len(gpudss.dml_test(simulated["chr2"], compare=("group", "A", "B"))) == 300
    with pytest.raises(gpudss.InputError, match="no chromosome 'chr9'"):
        simulated["chr9:1-5"]
    with pytest.raises(gpudss.InputError, match="start before end"):
        simulated["chr2:9-5"]


def test_covariates_go_back_in_by_name(simulated):
    backwards = simulated.select(simulated.samples[::-1])
    assert backwards.with_covariates(simulated.covariates).covariates == backwards.covariates
    frame = simulated.covariates.to_frame().assign(dose=[1, 2, 3, 4])
    assert backwards.with_covariates(frame).covariates["dose"].values == ("4", "3", "2", "1")
