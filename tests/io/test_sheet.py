"""Sample sheets as people save them."""

import os
from pathlib import Path

import pandas as pd
import pytest

from gpudss.errors import InputError
from gpudss.io.read import describe_source, read_counts
from gpudss.io.sheet import Sheet, as_sheet, read_covariates, read_sheet

CLEAN = "sample\tpath\tgroup\tage\n001\ta.cov\tNA\t31.5\nNA\tdata/b.cov\tTümor\t\n1e3\tc.cov\tTümor\t40\n"
SAVINGS = {
    "clean": CLEAN,
    "csv": CLEAN.replace("\t", ","),
    "european": CLEAN.replace("\t", ";").replace("31.5", "31,5"),
    "decimal commas": CLEAN.replace("31.5", "31,5"),
    "quoted": CLEAN.replace("\t", ",").replace("31.5", '"31,5"').replace("001", '"001"'),
    "excel": "\ufeffsep=,\r\n" + CLEAN.replace("\t", ",").replace("\n", ",,\r\n") + ",,,,,\r\n",
    "header case": CLEAN.replace("sample\tpath", "Sample ID\tFILE"),
    "spaces": CLEAN.replace("\t", " \t\u00a0"),
    "title": "Sample sheet\t\t\t\nMade on 3 May, by me\n\n" + CLEAN.replace("\n", "\n\n"),
    "comments": "#" + CLEAN + "#gone\td.cov\tx\t1\n",
    "decomposed": CLEAN.replace("ü", "u\u0308", 1),
    "short row": CLEAN.replace("\t\n", "\n"),
    "row numbers": CLEAN.replace("\n001", "\n1\t001").replace("\nNA", "\n2\tNA").replace("\n1e3", "\n3\t1e3"),
}


def saved(tmp_path, text, name="sheet.txt"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def paths_of(sheet):
    return tuple(entry.path for entry in sheet.entries)


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_sheet_reads_the_same_however_it_is_saved(tmp_path, saving):
    sheet = read_sheet(saved(tmp_path, SAVINGS[saving]))
    assert sheet.samples == ("001", "NA", "1e3")
    assert paths_of(sheet) == (tmp_path / "a.cov", tmp_path / "data/b.cov", tmp_path / "c.cov")
    values = {name: column.values for name, column in sheet.covariates.items()}
    assert values == {"group": ("NA", "Tümor", "Tümor"), "age": ("31.5", None, "40")}


def test_cells_with_line_breaks_separators_and_quotes(tmp_path):
    text = 'sample,path,note,dose\na,a.cov,"one,\ntwo ""2""",1\u00a0200\nb,b.cov,5" tall,80\nc,c.cov,,1\n'
    covariates = read_sheet(saved(tmp_path, text)).covariates
    assert covariates["note"].values == ('one, two "2"', '5" tall', None)
    assert covariates["dose"].values == ("1200", "80", "1")


def test_space_separated_and_windows_paths(tmp_path):
    (tmp_path / "data").mkdir()
    path = saved(tmp_path, "", "data/a.cov")
    assert paths_of(read_sheet(saved(tmp_path, "sample  path        group\na       data\\a.cov  x\n"))) == (path,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a sample sheet"),
        ("chr\tpos\tN\tX\nchr1\t5\t2\t1\n", "must name columns sample and path"),
        ("sample\tpath\n", "lists no samples"),
        ("sample\tpath\tage\tAge\na\ta\t1\t2\n", "line 1: two columns are named 'age'"),
        ("sample\tpath\tage\na\tx\t1\n\na\ty\t2\n", "line 4: sample 'a' has age '2' here and '1' above.*lanes"),
        ("sample\tpath\n\tx\n", "line 2: the sample has no name"),
        ("sample\tpath\na\t\n", "line 2: sample a has no path"),
        ("sample,path,age\na,x,31,5\n", "line 2: the row has 4 values for 3 columns"),
        ("sample\tpath\tdose\na\tx\t80\nb\ty\t1,200\n", "line 3: in dose, '1,200' may have"),
        ("sample;path;dose;age\na;x;1.200;3,5\n", "line 2: in dose, '1.200' may have"),
        ("sample\tpath\tage\na\tx\t1,5\nb\ty\t2.5\n", "Use one decimal mark"),
        ("sample\tpath\tformat\na\tx\tvcf\n", "line 2: The format 'vcf' is not known"),
        (CLEAN.encode("latin-1"), "line 3: the line is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_sheet(tmp_path, text, message):
    with pytest.raises(InputError, match=f"sheet.txt.*{message}"):
        read_sheet(saved(tmp_path, text))


def test_levels_that_differ_only_in_case_are_pointed_out(tmp_path, caplog):
    read_sheet(saved(tmp_path, "sample,path,group\na,a,Tumor\nb,b,tumor\n"))
    assert "line 3: group has both 'Tumor' and 'tumor'" in caplog.text


def test_files_are_needed_only_when_they_are_read(tmp_path):
    sheet = saved(tmp_path, CLEAN)
    assert describe_source(sheet, samples=["1e3", "001"])[1]["age"].values == ("40", "31.5")
    with pytest.raises(InputError, match=r"sheet.txt, line 4: .*c.cov is not a file.*relative to the sheet"):
        read_counts(sheet, samples=["1e3"])
    with pytest.raises(InputError, match=r"absent.tsv: cannot be read"):
        read_counts(tmp_path / "absent.tsv")
    with pytest.raises(InputError, match=r"is a folder.*gpudss sheet"):
        read_counts(tmp_path)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/imr90.r1.bismark.cov.gz", "y/h1.CpG_report.txt"], ("imr90.r1", "h1")),
        (["x/a/calls.bed", "x/b/calls.bed"], ("a", "b")),
        (["a/1.cov", "a/2.cov", "b/1.cov"], ("a_1", "a_2", "b_1")),
        (["s.cov", "s.tsv"], ("s.cov", "s.tsv")),
        (["s.cov", "s.cov"], ("s_1", "s_2")),
    ],
)
def test_samples_are_named_after_their_files(paths, names):
    sheet = Sheet.of_files(paths, groups=list(map(str, range(len(paths)))))
    assert sheet.samples == names
    last = sheet.select(names[-1:])
    assert (paths_of(last), last.covariates["group"].values) == ((Path(paths[-1]),), (str(len(paths) - 1),))


LANES = "sample,path,group,Lane ID\na,a1,x,1\nb,b1,,1\na,a2,x,2\nb,b2,y,2\n"


def test_rows_with_one_name_are_files_of_one_sample(tmp_path):
    sheet = read_sheet(path := saved(tmp_path, LANES))
    assert sheet.samples == ("a", "b")
    assert [file.name for file in paths_of(sheet)] == ["a1", "a2", "b1", "b2"]
    assert {name: column.values for name, column in sheet.covariates.items()} == {"group": ("x", "y")}
    assert [file.name for file in paths_of(sheet.select(["b", "a"]))] == ["b1", "b2", "a1", "a2"]
    assert read_covariates(path, ["b"])["group"].values == ("y",)
    assert paths_of(as_sheet({"a": ["a1", "a2"], "b": "b1"})) == (Path("a1"), Path("a2"), Path("b1"))


def test_a_file_does_not_count_twice_for_one_sample(tmp_path):
    (tmp_path / "link").symlink_to(saved(tmp_path, "", "a1"))
    with pytest.raises(InputError, match=r"line 3: .*link is listed twice for sample a"):
        read_sheet(saved(tmp_path, "sample,path\na,a1\na,link\n")).check_files()


def test_samples_that_share_a_file_keep_their_parts_and_places_when_chosen(tmp_path):
    text = "sample,path,Haplotype,column\nm,one,hap1,\nz,other,,4\np,one,hap2,\n"
    sheet = read_sheet(saved(tmp_path, text)).select(["p", "z"])
    parts = [(entry.haplotype, entry.column, entry.place, entry.sharers) for entry in sheet.entries]
    assert parts == [("hap2", None, 1, 2), (None, "4", 0, 1)]
    assert sheet.covariates["Haplotype"].values == ("hap2", None)


def test_files_on_a_drive_that_numbers_them_all_zero(tmp_path, monkeypatch):
    files, stat = [saved(tmp_path, "", name) for name in "ab"], Path.stat
    (tmp_path / "link").symlink_to(files[0])
    monkeypatch.setattr(Path, "stat", lambda path, **k: os.stat_result((stat(path)[0], 0, *stat(path)[2:])))
    as_sheet({"both": files}).check_files()
    assert [entry.sharers for entry in as_sheet([*files, tmp_path / "link"]).entries] == [2, 1, 2]


@pytest.mark.parametrize("index", [None, "sample", "unnamed"])
def test_a_dataframe_is_a_sheet(index):
    frame = pd.DataFrame({"sample": ["s", "s", "t"], "File": [Path("a"), "b", "c"], "age": [31.5, 31.5, None]})
    frame["state"] = pd.Categorical(["ill", "ill", "well"], ["well", "ill"])
    sheet = as_sheet(
        frame if index is None else frame.set_index("sample").rename_axis(index.removeprefix("unnamed") or None)
    )
    assert (sheet.samples, paths_of(sheet)) == (("s", "t"), (Path("a"), Path("b"), Path("c")))
    assert sheet.covariates == {"age": (("31.5", None), None), "state": (("ill", "well"), ("well", "ill"))}


def test_a_dataframe_that_is_no_sheet():
    with pytest.raises(InputError, match="needs columns sample and path, and this one has chr and pos"):
        as_sheet(pd.DataFrame({"chr": ["1"], "pos": [5]}))
    with pytest.raises(InputError, match=r"row 1 \(counting from 0\): sample b has no path"):
        as_sheet(pd.DataFrame({"sample": ["a", "b"], "path": ["a.cov", None]}))
