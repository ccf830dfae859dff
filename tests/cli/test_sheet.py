"""gpudss sheet, on folders as pipelines leave them."""

import gzip
import os

import pytest

from gpudss.cli.sheet import sheet
from gpudss.errors import InputError
from gpudss.io.read import read_counts
from gpudss.io.sheet import read_sheet

TEXTS = {
    "cov": "chr1\t11\t11\t75\t3\t1\nchr1\t51\t51\t50\t2\t2\n",
    "CpG_report": "chr1\t11\t+\t3\t1\tCG\tCGA\nchr1\t51\t+\t2\t2\tCG\tCGT\n",
    "methyldackel": 'track type="bedGraph" description="CpG methylation levels"\nchr1\t10\t11\t75\t3\t1\n',
    "bedGraph": "track type=bedGraph\nchr1\t10\t11\t75\n",
    "_context_": "Bismark methylation extractor version v0.24.2\nread1\t+\tchr1\t11\tZ\n",
    "M-bias": "position\tcount methylated\tcount unmethylated\t% methylation\tcoverage\n1\t3\t1\t75\t4\n",
    "united": "chr\tstart\tend\tstrand\tcoverage1\tnumCs1\tnumTs1\tcoverage2\tnumCs2\tnumTs2\n"
    "chr1\t9\t9\t+\t4\t3\t1\t7\t2\t5\n",
    "bed": "chr1\t10\t11\tm\t4\t+\t10\t11\t255,0,0\t4\t75.00\t3\t1\t0\t0\t0\t0\t0\n",
    "": "Sequences analysed in total:\t100\n",
}


def listed(folder, names, **options):
    """The sheet's samples with their files' names, for a folder of files whose names say what they hold."""
    for name in names:
        (path := folder / "calls" / name).parent.mkdir(parents=True, exist_ok=True)
        text = next(text for word, text in TEXTS.items() if word in name.replace("coverage", "")).encode()
        path.write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    sheet(folder / "calls", out := folder / "study" / "samples.tsv", **options)
    (written := read_sheet(out)).check_files()
    return {name: [entry.path.name for entry in written.entries if entry.sample == name] for name in written.samples}


def test_the_results_of_methylseq(tmp_path):
    stems = {"s_10": "s_10_trimmed_bismark_bt2.deduplicated", "s_1": "s_1_1_val_1_bismark_bt2_pe.deduplicated"}
    kinds = [
        "methylation_coverage/{}.bismark.cov.gz",
        "bedGraph/{}.bedGraph.gz",
        "CpG_context_{}.txt.gz",
        "{}.M-bias.txt",
    ]
    names = [f"bismark/{kind.format(stem)}" for stem in stems.values() for kind in (*kinds, "{}_splitting_report.txt")]
    names += [f"bismark/coverage2cytosine/{name}.CpG_report.txt.gz" for name in stems]
    names += ["work/ab/.command.sh", "work/ab/copy.cov", "old/run.json", "old/table.cov", ".trash/gone.cov"]
    assert listed(tmp_path, names) == {name: [f"{stems[name]}.bismark.cov.gz"] for name in ("s_1", "s_10")}
    assert (tmp_path / "study/samples.tsv").read_text().startswith("sample\tpath\tgroup\ns_1\t../calls/bismark/")


@pytest.mark.parametrize(
    ("names", "samples"),
    [
        ("a/calls.bed b/calls.bed", {"a": 1, "b": 1}),
        ("ill/p1.cov ill/p2.cov well/p1.cov", {"ill_p1": 1, "ill_p2": 1, "well_p1": 1}),
        ("a_1.cov a_2.cov b_L1.cov", {"a_1": 1, "a_2": 1, "b_L1": 1}),
        ("a_S1_L001_R1_001_val_1_bismark_bt2_pe.cov a_S1_L002_R1_001_val_1_bismark_bt2_pe.cov", {"a_S1": 2}),
        ("a_L1.cov a_L2.cov a.cov", {"a": 1}),
        ("a.combined.bed a.hap1.bed a.hap2.bed b.hap1.bed b.hap2.bed", {"a": 1, "b.hap1": 1, "b.hap2": 1}),
        ("a.wf_mods.1.bed a.wf_mods.2.bed a.wf_mods.ungrouped.bed", {"a": 3}),
        ("a/1.bed a/2.bed a/ungrouped.bed b/1.bed b/2.bed b/ungrouped.bed", {"a": 3, "b": 3}),
        ("a/hp1.bed a/hp2.bed a/combined.bed b/hp1.bed b/hp2.bed b/combined.bed", {"a": 1, "b": 1}),
        ("a.cov b.cov a.x.CpG_report.txt nanopore.bed", {"a": 1, "b": 1, "nanopore": 1}),
        ("=1+1.cov #2.cov", {"sample#2": 1, "sample=1+1": 1}),
    ],
)
def test_no_read_counts_twice_and_none_is_lost(tmp_path, names, samples):
    assert {name: len(files) for name, files in listed(tmp_path, names.split()).items()} == samples


@pytest.mark.parametrize(("context", "ending"), [("CG", "CpG"), ("chh", "CHH")])
def test_a_file_for_each_context(tmp_path, context, ending):
    names = [f"methyldackel/a.markdup.sorted_{kind}.bedGraph" for kind in ("CpG", "CHG", "CHH", "CpG.targeted")]
    assert listed(tmp_path, names, context=context) == {"a": [f"a.markdup.sorted_{ending}.bedGraph"]}


@pytest.mark.parametrize(("mod", "files"), [("5mC", 1), ("5mC+5hmC", 2)])
def test_a_file_for_each_modification(tmp_path, mod, files):
    assert len(listed(tmp_path, ["a.5mC.bed", "a.5hmC.bed", "a.6mA.bed"], mod=mod)["a"]) == files


def test_a_table_of_several_samples(tmp_path):
    assert len(listed(tmp_path, ["united.tsv"])) == 2
    assert read_counts(tmp_path / "study/samples.tsv").total.tolist() == [[4, 7]]


def test_links_are_one_file_and_a_damaged_file_is_named(tmp_path, caplog):
    (calls := tmp_path / "calls").mkdir()
    (calls / "broken.cov").write_text("")
    (calls / "link.cov").symlink_to("a.cov")
    (calls / "loop").symlink_to(calls)
    os.mkfifo(calls / "pipe.cov")
    assert listed(tmp_path, ["a.cov"]) == {"a": ["a.cov"]}
    assert "broken.cov" in caplog.text


def test_a_sheet_is_not_overwritten_nor_written_empty(tmp_path):
    with pytest.raises(InputError, match=r"no count file.*a.bedGraph"):
        listed(tmp_path, ["a.bedGraph"])
    listed(tmp_path, ["a.cov"])
    with pytest.raises(InputError, match="exists already"):
        listed(tmp_path, ["b.cov"])
