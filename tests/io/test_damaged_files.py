"""Count files as people save them read like clean ones; damaged ones get an error with the file and line."""

import gzip
import re

import pytest

from gpudss.errors import InputError
from gpudss.io.read import read_counts
from tests.support.count_files import WRITERS, bgzip, expected, random_sites, rows_of, text_of

SITES = random_sites(1, 100)
MAX_LINE = 1 << 15


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def quoted(delimiter):
    return each_line(lambda line: delimiter.join(f'"{field}"' for field in line.split("\t")))


def decimal_commas(text):
    return re.sub(r"(\t *\d+)\.(\d+)(?=[\t\n])", r"\1,\2", text).replace("\t", ";")


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n") + " \n\t\t\n",
    "title": lambda text: "Counts of run 7\t\t\n\n" + text,
    "comment": lambda text: text + "#" + text.splitlines()[-1],
    "semicolons": lambda text: text.replace("\t", ";"),
    "decimal commas": decimal_commas,
    "quoted commas": quoted(","),
    "quoted tabs": quoted("\t"),
    "spaces": lambda text: text.replace("\t", " "),
    "aligned": lambda text: text.replace("\t", "   "),
    "padded": lambda text: text.replace("\t", " \t "),
    "trailing tab": each_line(lambda line: line + "\t"),
    "floats": lambda text: re.sub(r"\t(\d+)(?=[\t\n])", r"\t\1.0", text),
}


def read(tmp_path, data, name="sample.txt", **options):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_counts([tmp_path / name], **options)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", ["dss", "bismark_cov", "bismark_report", "methylkit", "modkit_header", "biscuit"])
def test_a_resaved_file_reads_like_the_clean_one(tmp_path, kind, saving):
    assert rows_of(read(tmp_path, SAVINGS[saving](text_of(kind, SITES)))) == expected(SITES)


@pytest.mark.parametrize("kind", ["dss", "methylkit", "methyldackel"])
def test_joined_files_may_repeat_their_header(tmp_path, kind):
    assert rows_of(read(tmp_path, text_of(kind, SITES[:10]) + text_of(kind, SITES[10:]))) == expected(SITES)


@pytest.mark.parametrize("kind", ["bismark_report", "allc", "cgmap", "bsmap", "bsmap_2012", "dnmtools", "dss"])
def test_letter_case(tmp_path, kind):
    assert rows_of(read(tmp_path, text_of(kind, SITES).lower(), WRITERS[kind].file_name)) == expected(SITES)


@pytest.mark.parametrize(
    "text",
    [
        '"chr" "pos" "N" "X"\n"1" "chr1" 1e+05 12 3\n"2" "chr1" 1.2e+07 1000 0\n',  # R's write.table
        '"","chr","pos","N","X"\n"1","chr1",1e+05,12,3\n"2","chr1",1.2e+07,1000,0\n',  # R's write.csv
        ",0,1,2,3,4,5\n0,chr1,100000,100000,25.0,3,9\n1,chr1,12000000,12000000,0.0,0,1000\n",  # pandas' to_csv
        "#CHROM\tPOS\tx\tn\nchr1\t1.00000E+05\t3\t12\nchr1\t1.200000000000e+07\t0\t1e3\n",
    ],
)
def test_tables_from_r_and_pandas(tmp_path, text):
    assert rows_of(read(tmp_path, text)) == [("chr1", 100_000, 3, 12), ("chr1", 12_000_000, 0, 1000)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name in ("text.MAX_LINE", "formats.parse.MAX_LINE", "text.BLOCK_BYTES"):
        monkeypatch.setattr(f"gpudss.io.{name}", MAX_LINE)


@pytest.fixture(scope="module")
def large():
    """Several blocks of lines."""
    return ["chr\tpos\tN\tX"] + [f"chr1\t{10 * row + 1000}\t{row % 50 + 5}\t{row % 5}" for row in range(5000)]


BAD_ROWS = {
    "chr1\t5\t3\t4": r"more methylated reads \(4\) than reads \(3\)",
    "chr1\t5\t-3\t0": "total count '-3' is negative",
    "chr1\t5\t3\t1.5": "methylated count '1.5' is not a whole number",
    "chr1\t5\tNA\t1": "total count 'NA' is not a number",
    "chr1\t5\t\uff13\t1": "total count '\uff13' is not a number",
    "chr1\t5\t\t1": "total count '' is not a number",
    "chr1\t5\t1,000\t1": "thousands separator",
    "chr1\t5\t1.000\t1": "thousands separator",
    "chr1\t1.23457e+08\t3\t1": "lost digits",
    "chr1\t1.23E+08\t3\t1": "lost digits",
    "chr1\t0\t3\t1": "position is 0",
    "chr1\t4294967296\t3\t1": "position '4294967296' is above the limit of 4,294,967,295",
    "chr1\t5\t4294967296\t1": "total count '4294967296' is above the limit",
    "chr1\t5\t3": "only 3 of the 4 columns",
    "chr1\t5\t3\t1chr1\t6\t3\t1": "more than the 4 columns",
    "\t5\t3\t1": "names no chromosome",
    "Total\t500\t30\t10": "names no chromosome",
}


@pytest.mark.parametrize("row", BAD_ROWS)
@pytest.mark.parametrize("line", [2, 3, 12])
def test_a_bad_row_is_named(tmp_path, large, row, line):
    lines = [*large[: line - 1], row, *large[line - 1 : 11]]
    with pytest.raises(InputError, match=rf"sample.txt, line {line}: .*{BAD_ROWS[row]}"):
        read(tmp_path, "\n".join(lines))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("row", ["chr1\t5\t3\t4", "chr1\t5\tNA\t1", "x" * (MAX_LINE + 1)], ids=["x>n", "NA", "long"])
def test_a_bad_row_deep_in_a_large_file(tmp_path, large, row, threads):
    lines = [*large[:70], "", *large[70:4600], "", row, *large[4600:]]
    with pytest.raises(InputError, match="line 4603: "):
        read(tmp_path, gzip.compress("\r\n".join(lines).encode(), 1), threads=threads)


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_line_ends_across_blocks(tmp_path, large, ending):
    counts = read(tmp_path, ending.join(large))
    assert (len(counts), counts.total.sum()) == (5000, sum(row % 50 + 5 for row in range(5000)))


def test_a_header_longer_than_a_block(tmp_path):
    text = "".join(f"#scaffold_{number} 123456\n" for number in range(3000)) + text_of("dnmtools", SITES)
    assert rows_of(read(tmp_path, text)) == expected(SITES)
    with pytest.raises(InputError, match="line 3104: "):
        read(tmp_path, text + "chr1\t5\n")


def test_a_depth_that_sums_past_the_limit(tmp_path):
    with pytest.raises(InputError, match="line 1: the depth is above the limit"):
        read(tmp_path, "chr1\t5\t5\t50\t4000000000\t4000000000\n")
    with pytest.raises(InputError, match="position 5 add up to more than the limit"):
        read(tmp_path, "chr\tpos\tN\tX\n" + "chr1\t5\t4000000000\t1\n" * 2)


DATA = text_of("bismark_cov", random_sites(2, 3000)).encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(DATA)[:-2000], "gzip cannot read it to the end"),
        (gzip.compress(DATA)[:-4], "gzip cannot read it to the end"),
        (gzip.compress(DATA)[:5000] + b"\xff" * 50 + gzip.compress(DATA)[5050:], "gzip cannot read it to the end"),
        (bgzip(DATA)[:-28], "end-of-file block is missing"),
        (DATA[: DATA.rindex(b"\t")], "line 3000: .* only 5 of the 6 columns"),
        (DATA + b"\0" * 100, "not UTF-8"),
        (DATA + b"chr\xe9\t5\t5\t50\t1\t1\n", "line 3001: the line is not UTF-8"),
        (DATA.decode().encode("utf-16"), "not UTF-8"),
        (b"", "is empty"),
        (gzip.compress(b"\n\n"), "is empty"),
        (b"chr\tpos\tN\tX\n", "has no rows of counts"),
        (b"chr1\t1,234,567\t1,234,567\t50\t1\t1\n", "thousands separators"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file(tmp_path, data, message):
    with pytest.raises(InputError, match=rf"sample\.txt.*{message}"):
        read(tmp_path, data)


@pytest.mark.parametrize(
    ("kind", "old", "new", "times", "message"),
    [
        ("methbat", "Total", "Summe", -1, "line 3: the haplotype is not Total"),
        ("dnmtools_table", ":+:CpG", "", 1, "line 2: .* has only 4 of the 6 columns"),
    ],
)
def test_damaged_labels_neither_double_nor_hide_rows(tmp_path, kind, old, new, times, message):
    (path := tmp_path / "s.txt").write_text(text_of(kind, random_sites(1, 50)).replace(old, new, times))
    with pytest.raises(InputError, match=message):
        read_counts([path])
