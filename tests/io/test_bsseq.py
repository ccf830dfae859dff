"""BSseq objects that R saved. tests/fixtures/bsseq/make.R made them."""

import gzip
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpudss.errors import InputError, MissingExtraError, ResourceError
from gpudss.io import r_data
from gpudss.io.bsseq import read_bsseq
from gpudss.io.read import read_counts
from tests.support.runs import command

FOLDER = Path(__file__).parents[1] / "fixtures" / "bsseq"
SAMPLES = ("T1", "T2", "T3", "N1", "N2", "N3")
TABLE = pd.read_csv(FOLDER / "counts.tsv.gz", sep="\t").sort_values(["chr", "pos"], ascending=[False, True])


def assert_holds(counts, table=TABLE, samples=SAMPLES):
    assert counts.samples == samples
    assert counts.positions().to_numpy().tolist() == table[["chr", "pos"]].to_numpy().tolist()
    np.testing.assert_array_equal(counts.methylated, table[[f"M.{name}" for name in samples]])
    np.testing.assert_array_equal(counts.total, table[[f"Cov.{name}" for name in samples]])


@pytest.mark.parametrize("slab", [r_data._SLAB, 64], ids=["short", "long"])
@pytest.mark.parametrize("name", ["plain.rds", "workspace.rda", "combined.rds", "compiled.rds", "hdf5.rds"])
def test_an_object_gives_the_counts_that_r_put_in_it(name, slab, monkeypatch):
    monkeypatch.setattr(r_data, "_SLAB", slab)
    assert_holds(read_bsseq(FOLDER / name))


def test_subsets_and_bindings_that_r_put_off():
    counts = read_bsseq(FOLDER / "delayed.rds")
    assert_holds(counts, TABLE[TABLE["chr"] == "chr2"], ("N1", "T1", "N3"))
    assert counts.covariates["age"].values == ("40", "61.5", "72")


def test_strands_stay_apart_unless_they_are_merged():
    assert len(read_bsseq(FOLDER / "stranded.rds")) == 400
    for name in ("stranded.rds", "unstranded.rds", "plain.rds"):
        assert_holds(read_counts(FOLDER / name, merge_strands=True))


def test_contexts_are_not_pooled_unasked():
    with pytest.raises(InputError, match=r"all_contexts.rds: seems to hold every cytosine"):
        read_counts(FOLDER / "all_contexts.rds")
    assert len(read_counts(FOLDER / "all_contexts.rds", context="all")) == 1000


def test_the_commands_take_an_object(tmp_path):
    store = tmp_path / "counts.zarr"
    assert command("import", FOLDER / "workspace.rda", "--out", store) == 0
    assert_holds(read_counts(store))
    for source, out in ((FOLDER / "workspace.rda", tmp_path / "object"), (store, tmp_path / "store")):
        assert command("run", source, "--compare", "state", "tumour", "normal", "--out", out) == 0
        (region,) = pd.read_csv(out / "dmrs.tsv", sep="\t").to_dict("records")
        assert (region["chr"], region["direction"]) == ("chr2", "higher in normal")
        assert region["start"] < TABLE.loc[145, "pos"] < region["end"]


def test_sample_data_become_covariates():
    covariates = read_bsseq(FOLDER / "plain.rds").covariates
    assert covariates["state"].levels == ("tumour", "normal")
    assert {name: column.values for name, column in covariates.items()} == {
        "state": ("tumour",) * 3 + ("normal",) * 3,
        "age": ("61.5", "58", None, "40", "100000", "72"),
        "batch": ("1", "2", None, "1", "2", "1"),
        "smoker": ("TRUE", "FALSE", None, "TRUE", "TRUE", "FALSE"),
        "site": ("Zürich", "Zürich", None, "NA", "Bern", "Bern"),
        "taken": ("2020-02-28", "2020-02-29", "2020-03-01", "2020-03-02", "2020-03-03", "2020-03-04"),
    }


@pytest.mark.parametrize(("name", "note"), [("in_order", "in the samples' order"), ("by_name", "matched by name")])
def test_a_design_beside_an_object_without_sample_data(name, note, caplog):
    assert read_bsseq(FOLDER / f"design_{name}.rda").covariates["state"].values == ("tumour",) * 3 + ("normal",) * 3
    assert note in caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("two.rda", "several BSseq objects: study and other"),
        ("table.rds", "no BSseq object, only data.frame"),
        ("computed.rds", "only R can work out"),
        ("counts.tsv.gz", "is not R data"),
        ("absent.rds", "cannot be read"),
    ],
)
def test_what_cannot_be_read(name, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_bsseq(FOLDER / name)


def test_a_file_that_is_cut_short(tmp_path):
    zipped = (FOLDER / "plain.rds").read_bytes()
    for whole in (zipped, gzip.decompress(zipped)):
        for size in range(50, len(whole) - 20, len(whole) // 15):
            (tmp_path / "cut.rds").write_bytes(whole[:size])
            with pytest.raises(InputError, match="cut short"):
                read_bsseq(tmp_path / "cut.rds")


def test_counts_in_hdf5_need_their_file_and_h5py(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"HDF5 file .*assays.h5, which is not there"):
        read_bsseq(shutil.copy(FOLDER / "hdf5.rds", tmp_path))
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(MissingExtraError, match=r"\[hdf5\]"):
        read_bsseq(FOLDER / "hdf5.rds")


@pytest.mark.parametrize("name", ["plain.rds", "hdf5.rds"])
def test_an_object_too_large_for_the_budget_is_refused(name, monkeypatch):
    monkeypatch.setattr(r_data, "_SLAB", 64)
    with pytest.raises(ResourceError, match="Raise --memory"):
        read_bsseq(FOLDER / name, budget=9000)
