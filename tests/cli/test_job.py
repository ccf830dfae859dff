"""What `gpudss run` promises of its folder, its record and its summary."""

import json
import shlex
import shutil

import pandas as pd
import pytest

import gpudss
from tests.support.folders import contents, record_of
from tests.support.runs import command

AB = "--compare", "group", "A", "B"
FILES = {"sites.tsv", "dmls.tsv", "dmrs.tsv", "dmr_samples.tsv", "dmrs.bed", "gpudss_mqc.json", "run.json", "state"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    gpudss.simulate(sites=4000, groups=(3, 3, 2), age=True, region_share=0.2, seed=3).write(folder)
    (folder / "genes.bed").write_text("chr1\t1000\t90000\tgene\t0\t+\n")
    (folder / "some.bed").write_text("chr1\t0\t9000000\nchr2\t0\t50000\n")
    return folder


def table(path):
    return pd.read_csv(path, sep="\t")


def test_the_folder_has_the_documented_files_and_the_record_lists_them(data, tmp_path):
    assert command("run", data / "samples.tsv", *AB, "--out", tmp_path) == 0
    assert {path.name for path in tmp_path.iterdir()} == FILES | {"samples_checked.tsv"}
    record = record_of(tmp_path)
    assert (record["format_version"], record["files"]) == (2, sorted(contents(tmp_path)))
    assert record["checksums"]["dmrs.tsv"].startswith(f"{(tmp_path / 'dmrs.tsv').stat().st_size}:")
    assert table(tmp_path / "samples_checked.tsv")["sample"].tolist() == record["samples"]
    assert record["covariates"]["group"] == list("AAABBB")
    assert json.loads((tmp_path / "gpudss_mqc.json").read_text())["id"] == "gpudss"


@pytest.mark.parametrize(
    "words",
    [
        "samples.tsv --compare group B A --min-depth 8 --min-samples 4 --include some.bed --fdr 0.2 --seed 4",
        "samples.tsv --design '~ group + age' --reference group=B --coef groupA --samples A1,A2,A3,B1,B2 --tiles 900",
        "--group1 A1.cov.gz A2.cov.gz --group2 B1.cov.gz --method dss --equal-disp --chromosomes chr2 --context CG",
    ],
)
def test_the_records_command_repeats_the_run_from_any_folder(data, tmp_path, monkeypatch, words):
    monkeypatch.chdir(data)
    assert command("run", *shlex.split(words), "--out", tmp_path / "first") == 0
    monkeypatch.chdir(tmp_path)
    assert command("regions", "first", "--delta", 0.12) == 0
    assert command(*shlex.split(record_of(tmp_path / "first")["command"])[1:], "--out", "again") == 0
    first, again = ({k: v for k, v in contents(tmp_path / f).items() if k.endswith(".tsv")} for f in ("first", "again"))
    assert first == again and first["dmls.tsv"].count(b"\n") > 3


@pytest.mark.parametrize(("options", "level"), [(["--fdr", 0.01], "FDR 0.01"), (["--method", "dss"], "p < 1e-05")])
def test_the_summary_counts_at_the_runs_threshold_and_in_both_directions(data, tmp_path, capsys, options, level):
    command("run", data / "samples.tsv", *AB, *options, "--out", tmp_path)
    lines, loci, regions = capsys.readouterr().out.splitlines(), *(table(tmp_path / f"dm{k}s.tsv") for k in "lr")
    assert lines[-3].startswith(f"  {len(loci)} sites differ") and f"at {level}: " in lines[-3]
    assert lines[-2].startswith(f"  {len(regions)} regions differ") and f"at {level}: " in lines[-2]
    above = (regions["diff.Methy"] > 0).sum()
    assert 0 < above < len(regions) and "0.05" not in "".join(lines)
    assert lines[-1] == f"    Methylation is higher in A in {above} of them, and higher in B in {len(regions) - above}."


def test_a_column_alone_tests_every_pair_and_tests_of_one_design_share_their_counts(data, tmp_path):
    assert command("run", data / "samples.tsv", "--compare", "group", "--out", tmp_path) == 0
    tests = json.loads((tmp_path / "tests.json").read_text())["tests"]
    assert {frozenset(name.split("_vs_")) for name in tests} == set(map(frozenset, ("AB", "AC", "BC")))
    assert [len(gpudss.load(tmp_path / name).counts.samples) for name in sorted(tests)] == [6, 5, 5]
    assert "Name one of its tests" in command("regions", tmp_path)
    assert command("run", data / "samples.tsv", "--design", "~group+age", *AB, "--coef", "age", "--out", tmp_path) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"A_vs_B", "age", "tests.json"}
    assert (tmp_path / "age/state/counts.npy").samefile(tmp_path / "A_vs_B/state/counts.npy")
    assert command("regions", tmp_path / "age", "--fdr", 0.5) == 0
    assert command("run", data / "samples.tsv", *AB, "--out", tmp_path) == 0
    assert not {"A_vs_B", "age", "tests.json"} & {path.name for path in tmp_path.iterdir()}


def test_each_context_has_a_folder(tmp_path):
    for k, name in enumerate("abc"):
        rows = (f"chr1\t{10 * n + 1}\t+\t{3 + k}\t{9 - k}\t{('CG', 'CHH')[n % 3 > 0]}\tCNN\n" for n in range(90))
        (tmp_path / f"{name}.CX_report.txt").write_text("".join(rows))
    (tmp_path / "sheet.csv").write_text("sample,path,g\n" + "".join(f"{n},{n}.CX_report.txt,{n}\n" for n in "abc"))
    words = "run", tmp_path / "sheet.csv", "--context", "CG,CHH", "--out", tmp_path / "r", "--compare", "g", "a", "b"
    assert command(*words) == 0
    assert [len(table(tmp_path / "r" / name / "sites.tsv")) for name in ("CG", "CHH")] == [30, 60]
    assert command(*words, "--compare", "g", "a", "c") == 0
    assert {path.name for path in (tmp_path / "r").glob("C*")} == {f"{c}_a_vs_{g}" for c in ("CG", "CHH") for g in "bc"}


def test_users_files_and_the_runs_own_input_survive_a_new_run(data, tmp_path):
    run = "run", data / "samples.tsv", *AB, "--out", tmp_path
    assert command(*run) == 0
    (tmp_path / "tracks").mkdir()
    (tmp_path / "tracks" / "H3K27ac.bw").write_text("mine")
    shutil.copy(tmp_path / "dmrs.bed", tmp_path / "background.bed")
    before = contents(tmp_path)
    assert "is an input of this run" in command(*run, "--regions", tmp_path / "dmrs.bed")
    assert command(*run, "--include", tmp_path / "background.bed", "--tracks") == 0
    assert all(contents(tmp_path)[name] == before[name] for name in ("tracks/H3K27ac.bw", "background.bed"))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("report.html", ["report"]),
        ("background.bed", ["annotate", "genes.bed"]),
        ("dmrs.annotated.tsv", ["annotate", "genes.bed"]),
        ("tracks/diff.bw", ["tracks"]),
        ("plots/chr1_1000-9000.png", ["plot", "chr1:1000-9000"]),
    ],
)
def test_no_command_overwrites_a_users_file(data, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(data)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    if words[0] != "plot":
        assert "left alone" in command("run", "samples.tsv", *AB, "--out", tmp_path, f"--{words[0]}", *words[1:])
    assert command("run", "samples.tsv", *AB, "--out", tmp_path) == 0
    before = contents(tmp_path)
    assert "left alone" in command(words[0], tmp_path, *words[1:])
    assert contents(tmp_path) == before and before[name] == b"mine"


def test_genes_on_other_chromosomes_stop_the_run_before_it_tests(data, tmp_path, caplog):
    run = "run", data / "samples.tsv", "--out", tmp_path / "r"
    command(*run, *AB)
    before = contents(tmp_path / "r")
    (tmp_path / "genes.bed").write_text("1\t1000\t90000\tgene\t0\t+\n")
    caplog.set_level("INFO", "gpudss")
    assert "chr1" in command(*run, "--compare", "group", "B", "A", "--annotate", tmp_path / "genes.bed")
    assert contents(tmp_path / "r") == before and "Running on" not in caplog.text


def test_a_new_run_removes_what_was_made_from_the_old_one(data, tmp_path):
    run = "run", data / "samples.tsv", *AB, "--out", tmp_path
    assert command(*run, "--tracks", "--annotate", data / "genes.bed") == 0
    assert {"tracks/diff.bw", "background.bed"} <= set(record_of(tmp_path)["files"]) == contents(tmp_path).keys()
    assert command(*run, "--tiles", 1000) == 0
    assert {path.name for path in tmp_path.iterdir()} == FILES ^ {"sites.tsv", "regions.tsv", "samples_checked.tsv"}
