"""Small inputs on which R's DSS goes wrong, and that both methods must get right."""

import logging

import numpy as np
import pandas as pd
import pytest

import gpudss
from tests.support.cases import AB, CASES, case
from tests.support.runs import command

pytestmark = pytest.mark.parametrize("method", ["dss", "calibrated"])


def test_no_region_crosses_a_chromosome(method):
    result = gpudss.dml_test(case("two_scaffolds"), compare=AB, span=0, method=method)
    regions = gpudss.call_dmr(result, dis_merge=10**9).sort_values("chr")
    assert regions[["chr", "start", "end"]].to_numpy().tolist() == [["scafA", 2620, 2800], ["scafB", 4020, 4200]]


def test_sites_that_lack_a_group_are_counted_and_the_rest_called(method):
    result = gpudss.dml_fit(case("group_missing_at_sites"), "~ group", span=0, method=method).test(term="group")
    assert len(result) == 60
    assert list(result.info["sites"]["dropped"].values()) == [3]
    assert len(gpudss.call_dml(result)) == 57


def test_repeated_positions_are_summed_once(method):
    counts = case("duplicate_position")
    assert (counts.total[0].tolist(), counts.methylated[0].tolist()) == ([20, 20], [9, 9])
    assert any("repeated" in note for note in counts.provenance["notes"])
    assert gpudss.dml_test(counts, compare=AB, method=method)["stat"].tolist() == [0, 0]


def test_no_regions_gives_tables_with_a_header(method, tmp_path):
    sheet = CASES / "no_regions" / "samples.tsv"
    assert command("run", sheet, "--compare", *AB, "--span", 0, "--method", method, "--out", tmp_path) == 0
    for name in ("dmrs.tsv", "dmls.tsv", "dmr_samples.tsv"):
        table = pd.read_csv(tmp_path / name, sep="\t")
        assert table.empty and table.columns[0] == "chr"
    assert (tmp_path / "dmrs.bed").read_bytes() == b""


@pytest.mark.parametrize("span", [0, 500])
def test_an_unmethylated_group_gives_finite_results(method, span):
    table = gpudss.dml_test(case("unmethylated_group"), compare=AB, span=span, method=method).to_frame()
    assert len(table) == 60
    assert np.isfinite(table.drop(columns="chr").to_numpy()).all()
    assert (table["stat"] < 0).all()


def test_contigs_of_one_or_two_sites_are_tested(method):
    table = gpudss.dml_test(case("spike_in_contigs"), compare=AB, method=method).to_frame()
    assert table.dropna()["chr"].value_counts().to_dict() == {"chr1": 60, "pUC19": 2, "Lambda": 1}


@pytest.mark.parametrize("sites", [0, 1, 5])
def test_no_site_passing_is_said_plainly(method, sites, tmp_path, caplog):
    total = np.tile([1, 1, 0, 0], (sites, 1))
    counts = gpudss.Counts("chr1", 1000 * np.arange(1, sites + 1), 0 * total, total, samples="abcd")
    with caplog.at_level(logging.WARNING):
        result = gpudss.dml_test(counts, ["a", "b"], ["c", "d"], method=method)
    assert "No site passed" in caplog.text
    assert gpudss.call_dmr(result).empty and gpudss.call_dml(result).empty
    assert gpudss.save(result, tmp_path)["sites"]["tested"] == 0
    assert len(gpudss.load(tmp_path)) == len(result)


def test_aliased_columns_are_named(method):
    with pytest.raises(gpudss.InputError, match=r"painy follows from .*pairp4, pairp5 and pairp6"):
        gpudss.dml_fit(case("aliased_design"), "~ time + pair + pain", span=0, method=method).test(coef="painy")


def test_a_huge_covariate_gives_the_result_of_a_small_one(method):
    counts = case("aliased_design")
    days = np.arange(len(counts.samples)) ** 2 % 7
    counts = counts.with_covariates({"sample": counts.samples, "small": days, "huge": 1_600_000_000 + 60 * days})
    small, huge = (
        gpudss.dml_fit(counts, f"~ time + {name}", span=0, method=method).test(coef=name) for name in ("small", "huge")
    )
    np.testing.assert_allclose(huge["stat"], small["stat"], atol=1e-8)


def test_two_coefficients_give_a_folder_each(method, tmp_path):
    options = CASES / "three_groups" / "samples.tsv", "--design", "~group", "--span", 0, "--method", method
    assert command("run", *options, "--coef", "groupB", "--coef", "groupC", "--out", tmp_path / "both") == 0
    for name in ("groupB", "groupC"):
        assert command("run", *options, "--coef", name, "--out", tmp_path / name) == 0
        shared, alone = (folder / name / "sites.tsv" for folder in (tmp_path / "both", tmp_path))
        assert shared.read_bytes() == alone.read_bytes()
        assert len(pd.read_csv(shared, sep="\t")) == 60


def test_a_reordered_sheet_gives_the_same_result(method):
    counts = case("three_groups")
    design = pd.DataFrame({"one": 1.0, "late": [float(k > 3) for k in range(9)]}, index=counts.samples)
    first, second = (gpudss.dml_fit(counts, d, method=method).test(coef="late") for d in (design, design[::-1]))
    np.testing.assert_array_equal(first["stat"], second["stat"])
