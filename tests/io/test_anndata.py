import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpudss.data.counts import Counts
from gpudss.design.formula import build_design
from gpudss.errors import InputError, MissingExtraError
from gpudss.io.anndata import from_anndata, to_anndata

anndata = pytest.importorskip("anndata")

SAMPLES = ["s1", "s2", "s3", "s4"]


@pytest.fixture
def counts():
    sheet = {
        "sample": SAMPLES,
        "state": ["Tumor", "ctrl", "Tumor", "ctrl"],
        "age": [31, 45, 52, 70],
        "dose": pd.Categorical(["10", "5", "5", "10"], ["5", "10"]),
        "note": ["thawed", None, None, None],
    }
    x, n = [[1, 0, 2, 3], [300, 0, 0, 1], [4, 4, 4, 4]], [[2, 0, 8, 3], [600, 5, 0, 1], [4, 5, 8, 16]]
    return Counts(["chr10", "chr2", "chr2"], [7, 90, 15], x, n, samples=SAMPLES, covariates=sheet)


def test_samples_are_observations_and_sites_are_variables(counts):
    adata = to_anndata(counts)
    assert list(adata.obs_names) == SAMPLES
    assert list(adata.var_names) == ["chr2:15", "chr2:90", "chr10:7"]
    assert adata.var["pos"].tolist() == [15, 90, 7]
    assert adata.layers["total"][0].tolist() == [4, 600, 2]
    np.testing.assert_allclose(adata.X[1], [0.8, 0, np.nan])
    assert adata.obs["age"].tolist() == [31, 45, 52, 70]
    adata.layers["total"][:] = 0
    assert counts.total.max() == 600


def test_the_layers_are_safe_for_arithmetic():
    layers = to_anndata(Counts("chr1", [5], [[200, 3]], [[250, 4]])).layers
    x, n = layers["methylated"], layers["total"]
    assert (100 * x / n).tolist() == [[80], [75]]
    assert (x - n).tolist() == [[-50], [-1]]


def test_a_saved_anndata_gives_the_same_counts_and_the_same_design(counts, tmp_path):
    to_anndata(counts).write_h5ad(tmp_path / "counts.h5ad")
    back = from_anndata(anndata.read_h5ad(tmp_path / "counts.h5ad"))
    pd.testing.assert_frame_equal(back.positions(), counts.positions())
    np.testing.assert_array_equal(back.methylated, counts.methylated)
    np.testing.assert_array_equal(back.total, counts.total)
    assert {name: c.values for name, c in back.covariates.items()} == {
        name: c.values for name, c in counts.covariates.items()
    }
    for formula, column in {"~ state": "stateTumor", "~ age": "age", "~ dose": "dose10"}.items():
        before, after = (build_design(formula, c.samples, c.covariates) for c in (counts, back))
        assert after.columns == before.columns == ("(Intercept)", column)
        np.testing.assert_array_equal(after.matrix, before.matrix)


def test_sparse_layers_of_other_names_and_unsorted_sites():
    layers = {"mc": sparse.csr_matrix([[1.0, 0], [0, 2]]), "cov": sparse.csr_matrix([[3.0, 0], [4, 2]])}
    var = pd.DataFrame({"chrom": ["1", "1"], "start": [20, 10]}, index=["a", "b"])
    adata = anndata.AnnData(obs=pd.DataFrame(index=["u", "v"]), var=var, layers=layers)
    counts = from_anndata(adata, methylated="mc", total="cov", chr="chrom", pos="start")
    assert counts.samples == ("u", "v")
    assert counts.sites.pos.tolist() == [10, 20]
    assert counts.methylated.tolist() == [[0, 2], [1, 0]]
    assert counts.total.tolist() == [[0, 2], [3, 4]]


def test_what_cannot_be_counts_is_refused(counts):
    adata = to_anndata(counts)
    with pytest.raises(InputError, match=r"no layer 'reads' \(it has: methylated, total\).*total="):
        from_anndata(adata, total="reads")
    with pytest.raises(InputError, match=r"no var column 'start'.*pos="):
        from_anndata(adata, pos="start")
    adata.layers["methylated"] = np.nan_to_num(adata.X)
    with pytest.raises(InputError, match="not whole"):
        from_anndata(adata)


def test_a_missing_extra_is_named(counts, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(MissingExtraError, match=r"\[anndata\]"):
        to_anndata(counts)
