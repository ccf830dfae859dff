"""gpudss run, as its users meet it."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gpudss
from tests.support.runs import command, six_digits

AB = "--compare", "group", "A", "B"
INTERVAL = "kind", "diff.lower", "diff.upper"
DSS_REGIONS = "chr start end length nCG meanMethy1 meanMethy2 diff.Methy areaStat".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return gpudss.simulate(sites=6000, groups=(3, 3, 2), age=True, seed=3).write(tmp_path_factory.mktemp("data"))


def table(path):
    return pd.read_csv(path, sep="\t", float_precision="round_trip")


@pytest.mark.parametrize(
    ("options", "sites", "regions"),
    [
        ([*AB, "--method", "dss"], "mu1 mu2 diff diff.se stat phi1 phi2 pval fdr", DSS_REGIONS),
        (
            ["--design", "~group", "--term", "group", "--method", "dss"],
            "stat pvals fdrs",
            [*DSS_REGIONS[:5], "areaStat"],
        ),
        (
            AB,
            "mu1 mu2 diff diff.se stat pval fdr reads1 reads2 covered1 covered2",
            [*DSS_REGIONS, "qval", "direction", "reads1", "reads2", "covered1", "covered2", *INTERVAL],
        ),
    ],
)
def test_the_tables_have_their_documented_columns(sheet, tmp_path, options, sites, regions):
    assert command("run", sheet, *options, "--out", tmp_path) == 0
    assert list(table(tmp_path / "sites.tsv")) == ["chr", "pos", *sites.split()]
    assert list(table(tmp_path / "dmrs.tsv")) == regions
    assert table(tmp_path / "sites.tsv")["pos"].dtype == np.int64


@pytest.mark.parametrize("method", ["dss", "calibrated"])
def test_the_command_and_the_library_agree_exactly(sheet, tmp_path, method):
    assert command("run", sheet, *AB, "--method", method, "--out", tmp_path) == 0
    counts = gpudss.read_counts(sheet, samples=["A1", "A2", "A3", "B1", "B2", "B3"])
    result = gpudss.dml_test(counts, compare=AB[1:], method=method)
    for name, frame in (("sites.tsv", result.to_frame()), ("dmrs.tsv", gpudss.call_dmr(result))):
        assert len(frame) > 3
        pd.testing.assert_frame_equal(table(tmp_path / name), six_digits(frame), check_exact=True, check_dtype=False)
    loci = six_digits(gpudss.call_dml(result)).sort_values(["chr", "pos"], ignore_index=True)
    pd.testing.assert_frame_equal(table(tmp_path / "dmls.tsv"), loci, check_exact=True, check_dtype=False)


def test_a_difference_is_the_first_group_minus_the_second(sheet, tmp_path):
    command("run", sheet, *AB, "--out", tmp_path / "ab")
    files = [[sheet.with_name(f"{group}{k}.cov.gz") for k in (1, 2, 3)] for group in "BA"]
    assert command("run", "--group1", *files[0], "--group2", *files[1], "--out", tmp_path / "ba") == 0
    ab, ba = (table(tmp_path / name / "sites.tsv") for name in ("ab", "ba"))
    np.testing.assert_allclose(ab["stat"], -ba["stat"], atol=1e-7)
    regions, truth = table(tmp_path / "ab" / "dmrs.tsv"), table(sheet.with_name("truth.tsv"))
    pairs = regions.merge(truth, on="chr", suffixes=("", "_true")).query("start <= end_true and end >= start_true")
    assert len(pairs) > 3
    assert (pairs["direction"] == np.where(pairs["effect"] > 0, "higher in A", "higher in B")).all()


def test_region_tables_agree_with_the_sites_and_the_counts(sheet, tmp_path):
    command("run", sheet, *AB, "--dis-merge", 3000, "--out", tmp_path)
    result, samples = gpudss.load(tmp_path), table(tmp_path / "dmr_samples.tsv")
    sites, regions = result.to_frame(), gpudss.call_dmr(result, dis_merge=3000)
    raw = pd.read_csv(sheet.with_name("B2.cov.gz"), sep="\t", names=["chr", "pos", "end", "percent", "x", "u"])
    bed = pd.read_csv(tmp_path / "dmrs.bed", sep="\t", names=["chr", "start", "end", "name"])
    assert bed.equals(bed.sort_values(["chr", "start"])) and len(bed) == len(regions) > 3
    for row, region in regions.iterrows():
        inside = f"chr == '{region['chr']}' and {region['start']} <= pos <= {region['end']}"
        rows, reads = sites.query(inside), raw.query(inside)
        expected = [rows["stat"].count(), rows["stat"].sum(), rows["reads2"].sum()]
        assert region[["nCG", "areaStat", "reads2"]].tolist() == pytest.approx(expected)
        assert region["diff.lower"] < region["diff.Methy"] < region["diff.upper"]
        total = reads["x"].sum() + reads["u"].sum()
        assert samples.loc[row, ["reads.B2", "meth.B2"]].tolist() == [total, float(f"{reads['x'].sum() / total:.5e}")]
        listed = bed.set_index("name").loc[f"dmr{row + 1}"].tolist()
        assert listed == [region["chr"], region["start"] - 1, region["end"]]


def test_the_bed_file_is_in_the_order_of_bytes_and_a_saved_result_has_no_command(tmp_path):
    counts = gpudss.simulate(sites=12_000, chromosomes=11, region_share=0.3).counts
    assert "command" not in gpudss.save(gpudss.dml_test(counts, compare=AB[1:]), tmp_path)
    bed = pd.read_csv(tmp_path / "dmrs.bed", sep="\t", names=["chr", "start", "end", "name"])
    assert {"chr2", "chr10"} <= set(bed["chr"]) and bed.equals(bed.sort_values(["chr", "start"]))


def test_run_json_accounts_for_the_run(sheet, tmp_path, capsys):
    command("run", sheet, *AB, "--method", "dss", "--span", 0, "--threads", 1, "--device", "cpu", "--out", tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    sites = record["sites"]
    assert sites["tested"] == len(table(tmp_path / "sites.tsv")) == sites["read"] - sum(sites["dropped"].values())
    assert sites["dropped"] and record["regions"]["count"] == len(table(tmp_path / "dmrs.tsv"))
    assert [entry["sample"] for entry in record["inputs"]] == ["A1", "A2", "A3", "B1", "B2", "B3"]
    assert (record["device"], record["threads"], record["settings"]["span"]) == ("cpu", 1, 0)
    assert len(record["priors"]["m0"]) == 2 and {"read", "test", "write"} <= set(record["seconds"])
    assert f"{sites['tested']:,} of {sites['read']:,} sites tested" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("method", "defaults"),
    [
        ("calibrated", {"fdr": 0.05, "delta": 0.05, "loci_delta": 0, "min_len": 0, "min_cg": 3, "dis_merge": 0}),
        ("dss", {"p_threshold": 1e-5, "delta": 0, "loci_delta": 0.1, "min_len": 50, "min_cg": 3, "dis_merge": 100,
                 "pct_sig": 0.5}),
    ],
)  # fmt: skip
def test_the_thresholds_and_the_files_sizes_are_as_documented(sheet, tmp_path, method, defaults):
    assert command("run", sheet, *AB, "--method", method, "--out", tmp_path) == 0
    record, saved = json.loads((tmp_path / "run.json").read_text()), (tmp_path / "state").glob("*.npy")
    assert record["regions"]["settings"] == defaults
    assert sum(path.stat().st_size for path in saved) / record["sites"]["read"] == pytest.approx(85, rel=0.1)
    assert (tmp_path / "sites.tsv").stat().st_size / record["sites"]["tested"] == pytest.approx(90, rel=0.15)


def test_every_site_format_holds_the_same_table(sheet, tmp_path):
    command("run", sheet, *AB, "--out", tmp_path)
    text = (tmp_path / "sites.tsv").read_bytes()
    plain = table(tmp_path / "sites.tsv")
    command("run", sheet, *AB, "--sites-format", "tsv.gz", "--out", tmp_path)
    assert gzip.decompress((tmp_path / "sites.tsv.gz").read_bytes()) == text
    command("run", sheet, *AB, "--sites-format", "parquet", "--out", tmp_path)
    pd.testing.assert_frame_equal(six_digits(pd.read_parquet(tmp_path / "sites.parquet")), plain, check_exact=True)
    command("run", sheet, *AB, "--sites-format", "none", "--out", tmp_path)
    assert not list(tmp_path.glob("sites*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--compare", "group", "A", "Z"], "no level 'Z'. Choose two of: A, B, C"),
        (["--compare", "grp", "A", "B"], "no covariate 'grp'"),
        (["--compare", "group", "A", "A"], "twice"),
        (["--compare", "group", "A"], "a column and two of its levels"),
        ([], "Say what to test"),
        (["--design", "~group"], "groupB, groupC"),
        (["--design", "~group", "--coef", "groupZ"], "groupB"),
        (["--coef", "groupB"], "need a --design"),
        ([*AB, "--method", "DSS2"], "calibrated or dss"),
        ([*AB, "--p-threshold", 0.01], "--p-threshold (p_threshold) does not apply to the calibrated method"),
        ([*AB, "--pct-sig", 0.5], "does not apply to the calibrated method"),
        ([*AB, "--equal-disp"], "does not apply to the calibrated method"),
        ([*AB, "--method", "dss", "--fdr", 0.1], "does not apply to the dss method"),
        ([*AB, "--method", "dss", "--seed", 0], "does not apply to the dss method"),
        (["--design", "~group", "--term", "group", "--method", "dss", "--delta", 0.1], "--delta needs differences"),
        ([*AB, "--fdr", 5], "from 0 to 1"),
        ([*AB, "--delta", "nan"], "from 0 to 1"),
        ([*AB, "--span", -1], "span is -1"),
        ([*AB, "--tiles", 500, "--min-cg", 5], "does not apply to given regions"),
        ([*AB, "--tiles", 500, "--span", 200], "does not apply to given regions"),
        ([*AB, "--device", "tpu"], "auto, cpu, cuda"),
        ([*AB, "--device", "cuda:99"], "Cannot run on cuda:99"),
        ([*AB, "--sites-format", "xlsx"], "tsv, tsv.gz, parquet, none"),
        ([*AB, "--memory", "10MB"], "--memory"),
        ([*AB, "--group1", "a.cov"], "either a sample sheet"),
    ],
)
def test_a_bad_request_gets_one_message_and_writes_nothing(sheet, tmp_path, options, message):
    assert message in command("run", sheet, *options, "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_one_file_in_both_groups_is_refused(sheet, tmp_path):
    a, b = sheet.with_name("A1.cov.gz"), sheet.with_name("B1.cov.gz")
    assert "A1.cov.gz" in command("run", "--group1", a, b, "--group2", a, "--out", tmp_path)


def test_awkward_names_stay_text(sheet, tmp_path):
    rows = pd.read_csv(sheet, sep="\t").query("group != 'C'")
    rows = rows.assign(path=[sheet.with_name(path) for path in rows["path"]], sample=[f'="{k}"' for k in range(6)])
    rows.replace({"A": "-/-", "B": "+/+"}).to_csv(tmp_path / "sheet.csv", index=False)
    assert command("run", tmp_path / "sheet.csv", "--compare", "group", "-/-", "+/+", "--out", tmp_path / "out") == 0
    assert set(table(tmp_path / "out" / "dmrs.tsv")["direction"]) == {"higher in -/-", "higher in +/+"}
    assert 'meth.="0"' in table(tmp_path / "out" / "dmr_samples.tsv")


def test_an_error_ends_the_process_without_a_traceback(tmp_path):
    (tmp_path / "a.tsv").write_text("chr\tpos\tN\tX\nchr1\t5\t3\t1\nchr1\t9\t3\t4\n")
    (tmp_path / "b.tsv").write_text("chr\tpos\tN\tX\nchr1\t5\t3\t2\n")
    words = [sys.executable, "-m", "gpudss", "run", "--group1", "a.tsv", "--group2", "b.tsv", "--out", "out"]
    ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.startswith("error: a.tsv, line 3:") and ended.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "unwanted"),
    [(["--help"], {"numpy"}), ([*AB, "--method", "dss"], {"pandas"}), (AB, {"pandas"})],
)
def test_a_small_run_imports_nothing_slow(sheet, tmp_path, options, unwanted):
    words = [sys.executable, "-X", "importtime", "-m", "gpudss", "run", sheet, *options, "--out", tmp_path]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported
    assert not imported & (unwanted | {"numba", "cupy", "zarr", "fsspec", "matplotlib", "formulaic"})


def test_the_demo_finds_most_of_its_regions(tmp_path, capsys):
    assert command("demo", "--out", tmp_path) == 0
    found, false = (int(word[:-1]) for word in capsys.readouterr().out.splitlines()[-1].split() if word.endswith("%"))
    assert found >= 60 and false <= 10
    assert (tmp_path / "results" / "report.html").exists()
