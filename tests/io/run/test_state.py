"""A saved run gives back what was saved, or says that it cannot."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.errors import InputError
from gpudss.io.run import arrays
from gpudss.io.run.additions import adding
from gpudss.io.run.folder import SavedRun
from gpudss.io.run.retest import retest
from gpudss.options.execution import Execution
from tests.support.folders import contents, record_of
from tests.support.runs import command, six_digits

AB = "--compare", "group", "A", "B"
FIXTURES = Path(__file__).parents[2] / "fixtures"
# What the first release recorded of each kind of design and question.
RECORDED = json.loads((FIXTURES / "run_v1_designs.json").read_text())


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    experiment = gpudss.simulate(sites=3000, groups=(4, 4, 4), missing=0.4, region_share=0.2)
    return experiment.write(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def counts(sheet):
    return gpudss.read_counts(sheet, covariates=RECORDED["covariates"])


@pytest.fixture(scope="module")
def saved(counts, tmp_path_factory):
    gpudss.save(gpudss.dml_test(counts, compare=AB[1:]), folder := tmp_path_factory.mktemp("run"))
    return folder


@pytest.fixture
def run(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "run")


@pytest.mark.parametrize("options", [{}, {"method": "dss"}, {"tiles": 700}, {"tiles": 700, "method": "dss"}])
def test_a_result_comes_back_exactly_even_with_no_site_table(counts, tmp_path, monkeypatch, options):
    monkeypatch.setattr(arrays, "_BLOCK_CELLS", 1000)
    monkeypatch.setattr(arrays, "_PIECE_VALUES", 700)
    result = gpudss.dml_test(counts, compare=AB[1:], **options)
    gpudss.save(result, tmp_path, sites_format="none")
    for loaded in (gpudss.load(tmp_path), pickle.loads(pickle.dumps(gpudss.load(tmp_path)))):
        for table in (gpudss.Result.to_frame, gpudss.call_dmr, gpudss.call_dml):
            pd.testing.assert_frame_equal(table(loaded), table(result), check_exact=True)
        assert loaded.info.keys() == result.info.keys() and loaded.notes == result.notes
        assert loaded.counts.provenance == json.loads(json.dumps(result.counts.provenance))
        for span in ((0, len(counts)), (0, 0), (124, 126), (125, 250), (len(counts) - 1, len(counts))):
            np.testing.assert_array_equal(loaded.counts.cells.read(*span), result.counts.cells.read(*span), strict=True)


def test_a_loaded_result_can_replace_its_own_folder(run):
    expected = (loaded := gpudss.load(run)).to_frame()
    gpudss.save(loaded, run, sites_format="parquet")
    pd.testing.assert_frame_equal(gpudss.load(run).to_frame(), expected)
    pd.testing.assert_frame_equal(loaded.to_frame(), expected)


@pytest.mark.parametrize("damage", ["zero", "cut", "remove"])
def test_damage_to_any_file_of_the_state_is_an_error(run, damage):
    for path in sorted((run / "state").iterdir()):
        data = path.read_bytes()
        half = len(data) // 2
        path.unlink()
        if damage != "remove":
            path.write_bytes(data[:half] + (bytes(len(data) - half) if damage == "zero" else b""))
        before = contents(run)
        assert "Run the test again" in command("regions", run, "--fdr", 0.01), path.name
        assert contents(run) == before
        path.write_bytes(data)


def test_an_edited_table_is_never_taken_for_the_runs(run, tmp_path, caplog):
    expected = gpudss.load(run).to_frame()
    for name in ("sites.tsv", "dmrs.tsv"):
        (run / name).write_text("".join((run / name).read_text().splitlines(keepends=True)[:3]))
    pd.testing.assert_frame_equal(gpudss.load(run).to_frame(), expected)
    with pytest.raises(InputError, match="has changed since the run"):
        SavedRun(run).regions()
    assert command("regions", run, "--out", tmp_path / "other") == 0
    assert "sites.tsv has changed since the run, so it is not copied" in caplog.text
    (run / "dmrs.tsv").rename(run / "mine.tsv")
    assert command("regions", run) == 0
    assert len(SavedRun(run).regions()) > 3 == len((run / "sites.tsv").read_text().splitlines())


@pytest.mark.parametrize("several", [(), ("--compare", "group", "A", "C")])
def test_a_run_knows_when_its_store_has_changed(sheet, tmp_path, several):
    store, out = tmp_path / "counts.zarr", tmp_path / "r"
    assert command("import", sheet, "--out", store) == 0
    assert command("run", store, "--samples", "A1,A2,B1,C1", *AB, *several, "--out", out) == 0
    folder = out / "A_vs_B" if several else out
    assert not (folder / "state" / "counts.npy").exists()
    loaded = gpudss.load(folder)
    assert loaded.counts.total[:, :2].sum(axis=1).tolist() == loaded["reads1"].tolist()
    assert command("import", sheet, "--out", store) == command("regions", folder) == 0
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}-moved"))
    assert command("regions", moved / folder.relative_to(tmp_path)) == 0
    moved.rename(tmp_path)
    rows = pd.read_csv(sheet, sep="\t")
    rows["path"] = [sheet.with_name({"A1": "B1", "B1": "A1"}.get(name, name) + ".cov.gz") for name in rows["sample"]]
    rows.to_csv(tmp_path / "swapped.csv", index=False)
    assert command("import", tmp_path / "swapped.csv", "--out", store) == 0
    assert "has changed since" in command("regions", folder)
    shutil.rmtree(store)
    assert "needs the store that it was made from" in command("regions", folder)


def test_a_run_of_format_1_knows_its_store_by_the_files_that_it_lists(tmp_path):
    run, store = shutil.copytree(FIXTURES / "run_v1", tmp_path / "run"), tmp_path / "counts.zarr"
    names, counts = json.loads((run / "state/names.json").read_text()), gpudss.read_counts(FIXTURES / "store_v1.zarr")
    (run / "state/names.json").write_text(json.dumps(names | {"store": str(store)}))
    inputs = counts.provenance["inputs"] = record_of(run)["inputs"]
    gpudss.write_store(counts, store)
    np.testing.assert_array_equal(gpudss.load(run).counts.total, counts.total)
    inputs[0]["path"], inputs[3]["path"] = inputs[3]["path"], inputs[0]["path"]
    gpudss.write_store(counts, store)
    assert "has changed since" in command("regions", run)


def test_files_join_a_run_together_and_only_the_run_that_they_were_made_from(run, counts):
    first, second, time = SavedRun(run), SavedRun(run), (run / "run.json").stat().st_mtime_ns
    with adding(first, "plot", ["plots/a.png"]) as one, adding(second, "report", ["report.html"]) as other:
        (one / "plots/a.png").write_text("a")
        (other / "report.html").write_text("report")
    assert record_of(run)["files"] == sorted(contents(run)) and len(record_of(run)["additions"]) == 2
    assert (run / "run.json").stat().st_mtime_ns == time
    with pytest.raises(InputError, match="was replaced while"), adding(first, "report", ["report.html"]) as stage:
        (stage / "report.html").write_text("of A minus B")
        gpudss.save(gpudss.dml_test(counts, compare=("group", "B", "A")), run)
    assert not (run / "report.html").exists()


def test_a_folder_of_format_1_opens_whole():
    result = gpudss.load(FIXTURES / "run_v1")
    stored = pd.read_parquet(FIXTURES / "run_v1" / "sites.parquet")
    pd.testing.assert_frame_equal(result.to_frame().astype({"chr": str}), stored, check_exact=True)
    assert result.counts.samples == ("A1", "A2", "A3", "B1", "B2", "B3")
    assert result.counts.total[:, :3].sum(axis=1).tolist() == result["reads1"].tolist()


def test_a_folder_of_format_2_opens_whole():
    folder = FIXTURES / "run_v2"
    result, first = gpudss.load(folder), gpudss.load(FIXTURES / "run_v1")
    stored, regions = pd.read_parquet(folder / "sites.parquet"), SavedRun(folder).regions()
    pd.testing.assert_frame_equal(result.to_frame().astype({"chr": str}), stored, check_exact=True)
    pd.testing.assert_frame_equal(six_digits(gpudss.call_dmr(result)), regions, check_dtype=False)
    np.testing.assert_array_equal(result.counts.cells.read(0, 400), first.counts.cells.read(0, 400))
    assert len(regions) > 3 and result.counts.covariates == first.counts.covariates


def test_regions_on_format_1_come_from_its_counts_and_leave_its_site_table(tmp_path):
    run = shutil.copytree(FIXTURES / "run_v1", tmp_path / "run")
    fresh = gpudss.dml_test(gpudss.load(run).counts, compare=AB[1:], permutations=20)
    assert command("regions", run, "--fdr", 0.1) == 0
    expected = gpudss.call_dmr(fresh, fdr=0.1, delta=0, min_len=50, dis_merge=100)
    assert len(expected) > 3
    found, sites = pd.read_csv(run / "dmrs.tsv", sep="\t"), pd.read_parquet(run / "sites.parquet")
    inside = sites["pos"].between(found["start"][0], found["end"][0]) & (sites["chr"] == found["chr"][0])
    assert found.pop("areaStat")[0] == pytest.approx(sites["stat"][inside].sum(), rel=1e-5)
    tables = found, six_digits(expected.drop(columns="areaStat"))  # the area also orders rows of one q-value
    in_order = (table.sort_values(["chr", "start", "end"], ignore_index=True) for table in tables)
    pd.testing.assert_frame_equal(*in_order, check_dtype=False)
    assert (run / "sites.parquet").read_bytes() == (FIXTURES / "run_v1" / "sites.parquet").read_bytes()
    assert (record_of(run)["format_version"], record_of(run)["files"]) == (2, sorted(contents(run)))


def test_a_report_that_format_1_did_not_record_is_left_alone(tmp_path):
    run = shutil.copytree(FIXTURES / "run_v1", tmp_path / "run")
    (run / "report.html").write_text("of 0.1")
    assert command("regions", run) == 0 and "left alone" in command("report", run)
    assert (run / "report.html").read_text() == "of 0.1"


def test_regions_of_a_format_1_design_matrix_come_from_its_candidates(tmp_path, caplog):
    run, places = shutil.copytree(FIXTURES / "run_v1", tmp_path / "run"), ["chr", "start", "end"]
    matrix = {"formula": None, "columns": ["x0", "x1"], "factors": {}, "continuous": []}
    (run / "run.json").write_text(json.dumps(record_of(run) | {"design": matrix}))
    unshuffled, earlier = shutil.copytree(run, tmp_path / "unshuffled"), SavedRun(run).regions().sort_values(places)
    assert len(gpudss.call_dmr(gpudss.load(run), dis_merge=0, min_cg=30)) < len(earlier)
    assert command("regions", run) == 0 and "candidates that it saved" in caplog.text
    found, same = SavedRun(run).regions().sort_values(places), earlier.columns.drop("qval")
    pd.testing.assert_frame_equal(*(table[same].reset_index(drop=True) for table in (found, earlier)), rtol=1e-5)
    assert command("regions", run, "--fdr", found["qval"].max() * 0.99, "--dis-merge", 0) == 0
    assert 0 < len(SavedRun(run).regions()) < len(earlier)

    with np.load(path := unshuffled / "state/arrays.npz") as saved:
        arrays = {name: saved[name] for name in ("offsets", "pos", "runs.0")}
    np.savez(path, **arrays)
    assert "design matrix, which format 1 did not keep" in command("regions", unshuffled)


@pytest.mark.slow
@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["record"]["test"]["name"])
def test_every_kind_of_test_is_made_again_from_a_record_of_format_1(counts, case):
    settings = {name: value for name, value in case["record"]["settings"].items() if name == "permutations"}
    expected = gpudss.dml_fit(counts, **case["fit"]).test(**case["question"] | settings)
    found = retest(case["record"], counts, Execution())
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(gpudss.call_dmr(found), gpudss.call_dmr(expected))


@pytest.mark.parametrize("formula", [None, "~ group + open('ran', 'w')", "~ group + {open('ran', 'w')}"])
def test_a_design_that_a_record_cannot_give_is_refused_and_never_evaluated(counts, tmp_path, monkeypatch, formula):
    monkeypatch.chdir(tmp_path)
    record = RECORDED["cases"][0]["record"]
    with pytest.raises(InputError):
        retest(record | {"design": record["design"] | {"formula": formula}}, counts, Execution())
    assert not list(tmp_path.iterdir())
