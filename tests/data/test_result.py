"""A Result as a NumPy and pandas user expects it, and as plain data."""

import logging
import pickle

import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.runtime import budget

AB = "group", "A", "B"
TESTS = {
    "calibrated": lambda counts, **more: gpudss.dml_test(counts, compare=AB, **more),
    "dss": lambda counts, **more: gpudss.dml_test(counts, compare=AB, method="dss", span=0, **more),
    "dss design": lambda counts, **more: gpudss.dml_fit(counts, "~ group", method="dss", **more).test(coef=1),
    "term": lambda counts, **more: gpudss.dml_fit(counts, "~ group", **more).test(term="group"),
    "tiles": lambda counts, **more: gpudss.dml_test(counts, compare=AB, tiles=1000, **more),
}


@pytest.fixture(scope="module")
def counts():
    return gpudss.simulate(sites=4_000, groups=(3, 3, 2), missing=0.4, region_share=0.2, seed=3).counts


@pytest.fixture(scope="module", params=TESTS)
def result(request, counts):
    return TESTS[request.param](counts)


def assert_same(found, wanted):
    for table in (gpudss.Result.to_frame, gpudss.call_dml, gpudss.call_dmr):
        pd.testing.assert_frame_equal(table(found), table(wanted), check_exact=True)
    assert (found.notes, found.tally) == (wanted.notes, wanted.tally)


def test_it_is_indexed_as_a_frame_is(result):
    frame = result.to_frame()
    assert "stat" in result and "nothing" not in result and list(result) == list(frame)
    assert result.shape == frame.shape
    pd.testing.assert_frame_equal(result[["stat", "chr"]], frame[["stat", "chr"]])
    pd.testing.assert_frame_equal(result[result["stat"] > 2], frame[frame["stat"] > 2])
    pd.testing.assert_frame_equal(result[5:9], frame[5:9])
    with pytest.raises(gpudss.InputError, match="no column 'nothing'"):
        result["nothing"]


def test_its_columns_have_their_declared_types(result):
    assert {name: str(kind) for name, kind in result.to_frame().dtypes.items()} == {
        name: column.dtype for name, column in result.schema.items()
    }


def test_changing_a_frame_leaves_the_result_alone(result):
    before = result["stat"].copy()
    for frame in (result.to_frame(), gpudss.call_dml(result)):
        frame.loc[:, "stat"] = 0.0
    np.testing.assert_array_equal(result["stat"], before)


def test_it_pickles(result):
    assert_same(pickle.loads(pickle.dumps(result)), result)


def test_it_pickles_from_temporary_files_and_with_a_progress_callback(counts, monkeypatch):
    monkeypatch.setattr(budget.Budget, "_take", lambda *_: False)
    spilled = TESTS["calibrated"](counts, progress=lambda *_: None)
    assert not isinstance(spilled.table.columns["stat"], np.ndarray)
    assert_same(pickle.loads(pickle.dumps(spilled)), TESTS["calibrated"](counts))


@pytest.mark.parametrize("sites_format", ["tsv", "none"])
def test_it_is_saved_and_loaded_with_every_digit(result, tmp_path, sites_format):
    gpudss.save(result, tmp_path, sites_format=sites_format)
    assert_same(loaded := gpudss.load(tmp_path), result)
    assert_same(pickle.loads(pickle.dumps(loaded)), result)


def test_a_table_from_r_can_be_saved(counts, tmp_path):
    TESTS["dss"](counts).to_frame().to_csv(tmp_path / "dml.csv")
    gpudss.save(from_r := gpudss.load(tmp_path / "dml.csv"), tmp_path / "run")
    assert_same(gpudss.load(tmp_path / "run"), from_r)


def test_what_a_user_must_know_is_a_warning_and_stays_with_the_result(counts, caplog):
    with caplog.at_level(logging.WARNING, "gpudss"):
        result = gpudss.dml_test(counts, ["A1"], ["B1"])
    assert "no replicates" in caplog.text and any("no replicates" in note for note in result.notes)
