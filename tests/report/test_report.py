import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.errors import InputError
from gpudss.report import html, page_regions
from gpudss.report.page_samples import association
from tests.support.pages import unpacked, words
from tests.support.runs import command, two_groups


@pytest.fixture(autouse=True)
def no_libraries(monkeypatch):
    monkeypatch.setattr(html, "library_file", lambda package, name: b"")


def simulated(**settings):
    return gpudss.simulate(**{"sites": 3000} | settings).counts


def halves(counts, **options):
    return gpudss.dml_test(counts, compare=("group", "A", "B"), **options)


@pytest.fixture(scope="module")
def result():
    return halves(simulated(sites=12_000, chromosomes=12, region_share=0.2))


@pytest.fixture
def run(result, tmp_path):
    gpudss.save(result, tmp_path / "run", fdr=0.02)
    return tmp_path / "run"


def test_the_page_counts_at_the_runs_threshold_and_states_both_directions(run):
    assert command("report", run) == 0
    text, page = words(run / "report.html"), (run / "report.html").read_text()
    regions, loci = (pd.read_csv(run / name, sep="\t") for name in ("dmrs.tsv", "dmls.tsv"))
    rising = (regions["diff.Methy"] > 0).sum()
    for phrase in (
        "more methylation in A, and a negative one more in B",
        "A 3 samples A1, A2, A3",
        f"{len(loci):,} sites at FDR ≤ 0.02",
        f"{len(regions)} regions at q ≤ 0.02",
        f"{rising} higher in A {len(regions) - rising} higher in B",
        "doi:10.1093/bioinformatics/btw026",
    ):
        assert phrase in text
    assert not re.search(r"(FDR|q)\W*0\.05|meanMethy|Check th", text)
    assert all(
        link.startswith(("#", "data:", "https://doi.org/")) for link in re.findall(r'(?:href|src)="([^"]*)', page)
    )


def test_a_result_gives_the_page_of_its_folder(result, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own, folders = gpudss.write_report(result, fdr=0.02), gpudss.write_report(run)
    assert unpacked(own) == unpacked(folders)
    assert words(own).partition("Settings and versions")[0] == words(folders).partition("Settings and versions")[0]
    with pytest.raises(InputError, match=r"report\.html.*exists"):
        gpudss.write_report(result)
    assert gpudss.write_report(result, "report.html", fdr=0.001) == own and "q ≤ 0.001" in words(own)
    with pytest.raises(InputError, match="gpudss regions"):
        gpudss.write_report(run, fdr=0.001)


def test_a_users_own_report_is_not_replaced(run, tmp_path):
    (run / "report.html").write_text("mine")
    assert "report.html" in command("report", run)
    assert command("report", run, "--out", tmp_path / "other.html") == 0
    assert (run / "report.html").read_text() == "mine" and "Methods" in words(tmp_path / "other.html")


def test_the_methods_name_every_filter(tmp_path):
    assert command("simulate", "--out", tmp_path / "s", "--sites", 3000) == 0
    filters = ["--min-depth", 3, "--max-depth", 90, "--min-samples", 4, "--chromosomes", "chr2", "--tiles", 700]
    start = ["run", tmp_path / "s" / "samples.tsv", "--compare", "group", "A", "B", "--out", tmp_path / "r", "--report"]
    assert command(*start, *filters) == 0
    methods = words(tmp_path / "r" / "report.html").rpartition("Methods")[2].partition("Wu H, Xu T")[0]
    for phrase in ("fewer than 3 reads", "more than 90 reads", "fewer than 4 samples", "kept: chr2", "tiles of 700 bp"):
        assert phrase in methods


def test_suspects_are_named_first(result, tmp_path):
    notes = ("A10 is no sample here.", "A1 may be swapped.")
    marked = replace(result, sample_table={"suspect": ["swapped", "", "", "", "outlier", ""]}, notes=notes)
    text = words(gpudss.write_report(marked, tmp_path))
    assert "trust the regions. A1 may be swapped. B2: outlier." in text.partition("regions at q")[0]
    assert notes[0] in text.partition("regions at q")[2]


CASES = {
    "no regions": (
        lambda: halves(two_groups({("chr1", pos): ((3, 9), (4, 9)) for pos in range(1, 999, 9)})),
        ["No region passed"],
    ),
    "nothing tested": (
        lambda: halves(two_groups({("chr1", 5): ((1, 2), (0, 0))}), method="dss"),
        ["Nothing could be tested", "DSS's Wald test"],
    ),
    "two samples": (lambda: halves(simulated(groups=(1, 1))), ["no replicates", "These two have a correlation"]),
    "many samples": (
        lambda: halves(simulated(sites=1000, groups=(100, 100)), method="dss"),
        ["A12 and 88 more", "sites with p < 1e-05"],
    ),
    "a term": (
        lambda: gpudss.dml_fit(simulated(groups=(3, 3, 3)), "~ group").test(term="group"),
        ["any difference among A, B, C", "moderated F test"],
    ),
    "a covariate": (
        lambda: gpudss.dml_fit(simulated(groups=(5, 5), follow="age"), "~ age", method="dss").test(coef="age"),
        ["The design is ~ age", "age ≤", "generalised least squares"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_run_is_described(tmp_path, case):
    make, phrases = CASES[case]
    gpudss.save(make(), tmp_path, sites_format="none")
    text = words(gpudss.write_report(tmp_path))
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert not re.search(r"\b(nan|None|inf)\b", text)


def test_the_p_values_are_those_of_every_tested_site(result, tmp_path):
    shown, pval = unpacked(gpudss.write_report(result, tmp_path))["pvalues"], np.sort(result["pval"])
    pval = pval[np.isfinite(pval)]
    np.testing.assert_allclose(shown["shares"], np.histogram(pval, 40, (0, 1))[0] / len(pval), rtol=1e-5)
    ranks = (10 ** -np.array(shown["expected"]) * len(pval)).astype(int)
    np.testing.assert_allclose(shown["observed"], -np.log10(pval[ranks]), atol=0.00501)  # half a step
    assert shown["observed"][0] == pytest.approx(-np.log10(pval[0]), abs=0.005)


def test_past_its_budgets_the_page_keeps_every_region_and_level(run, monkeypatch):
    monkeypatch.setattr(page_regions, "ROOM", 0)
    monkeypatch.setattr(page_regions, "SITE_REGIONS", (4, 10))
    path, table = gpudss.write_report(run), pd.read_csv(run / "dmr_samples.tsv", sep="\t")
    regions = unpacked(path)["regions"]
    assert regions["start"] == table["start"].tolist() and set(regions["sites"]) == set("0123")
    levels = (unpacked(path, "levels").reshape(-1, 6) - 1) / 100
    np.testing.assert_allclose(levels, table.filter(like="meth."), atol=0.00501)
    np.testing.assert_array_equal(unpacked(path, "reads").reshape(-1, 6), table.filter(like="reads.")[:10])


def test_a_share_explained_is_an_adjusted_r_squared():
    scores = np.array([1.0, 2, 3, 5, 6, 7, 100])
    factor = {"kind": "text", "values": [*"aaabbb", None]}
    amount = {"kind": "number", "values": [0, 0, 0, 1, 1, 1, None]}
    for column in (factor, amount):  # 24 of 28, with F = 24 on 1 and 4 degrees of freedom
        assert association(column, scores) == pytest.approx((1 - 4 / 28 * 5 / 4, 0.00804989))
    assert association({"kind": "text", "values": list("abcdefg")}, scores) is None
    assert association({"kind": "number", "values": [3] * 7}, scores) is None


def test_a_folder_of_format_1_gets_its_report_and_tracks(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "run_v1", tmp_path / "run")
    regions, path = pd.read_csv(run / "dmrs.tsv", sep="\t"), gpudss.write_report(run)
    assert unpacked(path)["regions"]["end"] == regions["end"].tolist() != []
    assert "runs of sites with p < 0.05" in words(path) and "did not record the options" in words(path)
    assert len(gpudss.write_tracks(run)) == 3
