"""Sample sheets and BED files as people save them."""

import gzip
from pathlib import Path

import pytest

from gpudss.errors import InputError
from gpudss.io.bed import read_bed
from gpudss.io.read import describe_source, read_counts
from gpudss.io.sheet import Sheet, read_sheet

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
    "short row": CLEAN.replace("\t\n", "\n"),
    "row numbers": CLEAN.replace("\n001", "\n1\t001").replace("\nNA", "\n2\tNA").replace("\n1e3", "\n3\t1e3"),
}


def saved(tmp_path, text, name="sheet.txt"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_sheet_reads_the_same_however_it_is_saved(tmp_path, saving):
    sheet = read_sheet(saved(tmp_path, SAVINGS[saving]))
    assert sheet.samples == ("001", "NA", "1e3")
    assert sheet.paths == (tmp_path / "a.cov", tmp_path / "data/b.cov", tmp_path / "c.cov")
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
    assert read_sheet(saved(tmp_path, "sample  path        group\na       data\\a.cov  x\n")).paths == (path,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a sample sheet"),
        ("chr\tpos\tN\tX\nchr1\t5\t2\t1\n", "must name columns sample and path"),
        ("sample\tpath\n", "lists no samples"),
        ("sample\tpath\tage\tAge\na\ta\t1\t2\n", "line 1: two columns are named 'age'"),
        ("sample\tpath\na\tx\n\na\ty\n", "line 4: sample 'a' is also on line 2"),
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
    assert (last.paths, last.covariates["group"].values) == ((Path(paths[-1]),), (str(len(paths) - 1),))


BED = "chr2\t0\t100000\tfirst one\nchr1\t5\t6\tsecond\n"


@pytest.mark.parametrize(
    "text",
    [
        BED,
        gzip.compress(f"browser hide all\ntrack name=x\n# made today\n\n{BED}\n".replace("\n", "\r\n").encode()),
        "chrom,chromStart,chromEnd,name\n" + BED.replace("\t", ",").replace("100000", "1e+05"),
    ],
)
def test_bed_regions_become_one_based(tmp_path, text):
    bed = read_bed(saved(tmp_path, text))
    assert (tuple(bed.chromosomes[k] for k in bed.numbers), bed.starts.tolist(), bed.ends.tolist()) == (
        ("chr2", "chr1"),
        [1, 6],
        [100_000, 6],
    )
    assert bed.names.tolist() == ["first one", "second"]


def test_bed_without_names(tmp_path):
    assert read_bed(saved(tmp_path, "chr1 5 9\n")).names is None


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("chr1\t5", "not a region"),
        ("chr1\tfive\t9", "not a region"),
        ("chr1\t9\t9", "holds no base"),
        ("chr1\t-1\t9", "'-1' is not a position"),
        ("chr1\t1.000\t2.000", "'1.000' is not a position"),
        ("chr1\t5\t1.23E+08", "is not a position"),
    ],
)
def test_a_bad_bed_row(tmp_path, row, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_bed(saved(tmp_path, BED + row))
