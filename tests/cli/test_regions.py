"""gpudss regions: other thresholds on a finished run, or on a table from R."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpudss
from tests.support.folders import contents, record_of
from tests.support.runs import command

AB = "--compare", "group", "A", "B"
CALLS = "dmrs.tsv", "dmls.tsv", "dmrs.bed", "dmr_samples.tsv"


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    experiment = gpudss.simulate(sites=10_000, region_share=0.2, groups=(3, 3), missing=0.3, age=True, seed=5)
    return experiment.write(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize(
    ("test", "thresholds"),
    [
        (AB, ["--fdr", 0.2, "--delta", 0.25, "--dis-merge", 900, "--min-cg", 6]),
        ([*AB, "--sites-format", "parquet"], ["--min-len", 400]),
        (["--design", "~group+age", "--term", "group", "--sites-format", "tsv.gz"], ["--fdr", 0.01]),
        ([*AB, "--method", "dss", "--span", 0], ["--p-threshold", 0.01, "--delta", 0.05, "--pct-sig", 0.7]),
        (["--design", "~group+age", "--coef", "groupB", "--method", "dss"], ["--p-threshold", 0.01]),
        ([*AB, "--tiles", 2000], ["--fdr", 0.5]),
    ],
)
def test_it_gives_what_a_fresh_run_would_with_the_inputs_gone(sheet, tmp_path, test, thresholds):
    fresh, first, other = (tmp_path / name for name in ("fresh", "first", "other"))
    copy = shutil.copytree(sheet.parent, tmp_path / "data") / sheet.name
    command("run", copy, *test, *thresholds, "--out", fresh)
    command("run", copy, *test, "--out", first)
    shutil.rmtree(copy.parent)
    before = (first / "dmrs.tsv").read_bytes()
    assert command("regions", first, *thresholds, "--out", other) == 0
    assert (first / "dmrs.tsv").read_bytes() == before != (fresh / "dmrs.tsv").read_bytes()
    assert command("regions", first, *thresholds) == 0
    expected = json.loads((fresh / "run.json").read_text())
    assert expected["regions"]["count"] > 3
    for folder in (first, other):
        for name in CALLS:
            pd.testing.assert_frame_equal(*(pd.read_csv(f / name, sep="\t") for f in (folder, fresh)), rtol=1e-10)
        record = json.loads((folder / "run.json").read_text())
        assert (record["regions"], record["files"]) == (expected["regions"], expected["files"])
        assert all((folder / name).exists() for name in record["files"])


@pytest.mark.parametrize("edit", [lambda t: t.query("pval < 0.5"), lambda t: t.sort_values("pval"), lambda t: t[:-9]])
def test_an_edited_site_table_of_format_1_is_refused(tmp_path, edit):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "run_v1", tmp_path / "run")
    edit(pd.read_parquet(folder / "sites.parquet")).to_parquet(folder / "sites.parquet", index=False)
    assert "filtered, sorted or cut short" in command("regions", folder)


def test_a_folder_that_cannot_serve_says_why(sheet, tmp_path):
    assert "not a run's folder" in command("regions", tmp_path)
    command("run", sheet, *AB, "--sites-format", "none", "--out", tmp_path)
    assert command("regions", tmp_path) == 0
    assert "does not apply" in command("regions", tmp_path, "--p-threshold", 0.1)
    record = tmp_path / "run.json"
    record.write_text(record.read_text().replace('"format_version": 2', '"format_version": 3'))
    assert "newer gpudss" in command("regions", tmp_path)


@pytest.fixture(scope="module", params=[AB, ["--design", "~group+age", "--coef", "groupB"]])
def as_dss(request, sheet, tmp_path_factory):
    """A run whose site table has R's columns, and that table."""
    folder = tmp_path_factory.mktemp("dss")
    command("run", sheet, *request.param, "--method", "dss", "--p-threshold", 0.01, "--out", folder)
    return folder, gpudss.load(folder).to_frame().astype({"chr": str})


SAVINGS = {
    "fwrite": {"sep": "\t", "index": False},
    "write.csv": {"quoting": 2},
    "write.csv2": {"sep": ";", "decimal": ","},
    "write.table": {"sep": " ", "quoting": 2, "index_label": False},
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_table_from_r_gives_the_same_regions(as_dss, tmp_path, saving):
    folder, sites = as_dss
    sites.sample(frac=1, random_state=0).to_csv(path := tmp_path / "dml.txt.gz", na_rep="NA", **SAVINGS[saving])
    assert "Give --out" in command("regions", path)
    assert command("regions", path, "--p-threshold", 0.01, "--out", tmp_path / "out") == 0
    found, expected = (pd.read_csv(f / "dmrs.tsv", sep="\t") for f in (tmp_path / "out", folder))
    assert len(expected) > 3
    pd.testing.assert_frame_equal(found, expected)


def test_a_filtered_table_from_r_is_refused_but_one_chromosome_is_not(as_dss, tmp_path):
    _, sites = as_dss
    sites[sites.iloc[:, -2] < 0.05].to_csv(tmp_path / "some.csv")
    assert "only some of the tested sites" in command("regions", tmp_path / "some.csv", "--out", tmp_path / "out")
    sites.query("chr == 'chr2'").to_csv(tmp_path / "chr2.csv")
    assert set(gpudss.call_dmr(gpudss.load(tmp_path / "chr2.csv"), p_threshold=0.01)["chr"]) == {"chr2"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return gpudss.simulate(sites=4000, region_share=0.2).write(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["--min-cg", 8, "--delta", 0.2], ["--fdr", 0.01]),
        (["--method", "dss", "--p-threshold", 0.01, "--min-len", 200], ["--min-cg", 6]),
    ],
)
def test_options_that_are_left_out_keep_the_runs_values(small, tmp_path, first, second):
    command("run", small, *AB, *first, *second, "--out", tmp_path / "fresh")
    command("run", small, *AB, *first, "--out", tmp_path / "run")
    assert command("regions", tmp_path / "run", *second) == command("regions", tmp_path / "run") == 0
    assert record_of(tmp_path / "run")["regions"] == record_of(tmp_path / "fresh")["regions"]
    assert all((tmp_path / "run" / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes() for name in CALLS)


@pytest.mark.parametrize(("units", "kept"), [([], 77), (["--tiles", 1000], 0)])
def test_a_default_that_has_since_changed_is_kept_where_it_applies(small, tmp_path, units, kept):
    command("run", small, *AB, *units, "--out", run := tmp_path / "run")
    record = record_of(run)
    record["regions"]["settings"]["min_len"] = 77
    (run / "run.json").write_text(json.dumps(record))
    assert command("regions", run, "--fdr", 0.01, "--out", tmp_path / "other") == 0
    assert record_of(tmp_path / "other")["regions"]["settings"]["min_len"] == kept


def test_what_was_made_from_the_regions_is_made_again_or_named_as_removed(small, tmp_path, caplog):
    genes, run, other = tmp_path / "genes.bed", tmp_path / "run", tmp_path / "other"
    genes.write_text("chr1\t1000\t90000\tgene\t0\t+\n")
    assert command("run", small, *AB, "--tracks", "--annotate", genes, "--out", run) == 0
    assert command("plot", run, "chr1:1000-9000") == 0
    before = contents(run)
    assert command("regions", run, "--min-cg", 15, "--out", other) == 0
    assert contents(run) == before and command("regions", run, "--min-cg", 15) == 0
    assert "Removed, because they showed the earlier regions: plots/chr1_1000-9000.png." in caplog.text
    for folder in (run, other):
        now = contents(folder)
        assert now.keys() == before.keys() - {"plots/chr1_1000-9000.png"} == set(record_of(folder)["files"])
        assert now["dmrs.annotated.tsv"].count(b"\n") == now["dmrs.tsv"].count(b"\n") < before["dmrs.tsv"].count(b"\n")
        assert now["tracks/diff.bw"] == before["tracks/diff.bw"]
    genes.unlink()
    assert command("regions", run, "--min-cg", 3) == 0
    assert "earlier regions: background.bed, dmrs.annotated.tsv." in caplog.text


@pytest.mark.slow
def test_the_report_is_made_again(small, tmp_path):
    assert command("run", small, *AB, "--report", "--out", tmp_path) == 0
    before = (tmp_path / "report.html").read_bytes()
    assert command("regions", tmp_path, "--min-cg", 15) == 0
    assert (tmp_path / "report.html").read_bytes() != before
