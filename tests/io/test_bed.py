"""BED files as people save them, and VCF files as masks."""

import gzip

import numpy as np
import pytest

from gpudss.errors import InputError
from gpudss.io.bed import bed_rows, read_bed
from gpudss.io.vcf import read_mask


def saved(tmp_path, text, name="places.txt"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def regions(found):
    return list(zip(np.array(found.chromosomes)[found.numbers], found.starts, found.ends, strict=True))


BED = "chr2\t0\t100000\tfirst one\nchr1\t5\t6\tsecond\n"


@pytest.mark.parametrize(
    "text",
    [
        BED,
        gzip.compress(f"browser hide all\ntrack name=x\n# made today\n\n{BED}\n".replace("\n", "\r\n").encode()),
        "Promoters of interest\nTop 100 by score, 3 May, 2024\n\n" + BED,
        "Promoters,,,\nchr,start,end,name\n" + BED.replace("\t", ","),
        "0\t1\t2\t3\n" + BED,
        '"chr" "start" "end" "name"\n"chr2" 0 100000 "first one"\n"chr1" 5 6 "second"\n',
        "chrom,chromStart,chromEnd,name\n" + BED.replace("\t", ",").replace("100000", "1e+05"),
    ],
)
def test_bed_regions_become_one_based(tmp_path, text):
    bed = read_bed(saved(tmp_path, text))
    assert (bed.chromosomes, bed.starts.tolist(), bed.ends.tolist()) == (("chr2", "chr1"), [1, 6], [100_000, 6])
    assert bed.numbers.tolist() == [0, 1]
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr2\tfive\tsix\n" + BED, "line 1: .* is not a region"),
        ("Title\nchr7\t5\n" + BED, "line 2: .* is not a region"),
        ("7;1 200;25 000\n2;5;900\n", "line 1: .* is not a region"),
        ("chr7 5\nchr2 5 900\n", "line 1: .* is not a region"),
        ("chr1:5-9\nchr1:20-30\n", "has no regions; it begins 'chr1:5-9'"),
        ("chr1\t1 200\t25 000\n", "has no regions"),
        (BED + "chr1\t1 200\t25 000\n", "line 3: .* is not a region"),
        ("chr\tstart\tend\n1\t7\t500\t900\n", "line 1: the starts are not in the second column"),
        (",chr,start,end\n0,7,500,900\n", "line 1: the starts are not in the second column"),
        ("# nothing\n", "has no regions"),
    ],
)
def test_what_is_no_title(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_bed(saved(tmp_path, text))


def test_many_rows_read_as_each_would_alone(tmp_path):
    lines = [f"chr{i // 7000}\t{i}\t{i + 9}" + (f"\tname{i}" if i > 9000 else "") for i in range(30_000)]
    lines[17_000:17_002] = "#chr1\t1\t2\tgone", "chrX\t1e+05\t200000\tlate"
    path = saved(tmp_path, "\n".join(lines))
    bed, rows = read_bed(path), list(bed_rows(path))
    assert regions(bed) == [(fields[0], start, end) for _, start, end, fields in rows]
    assert bed.names.tolist() == ["".join(row[3][3:]) for row in rows]
    assert (len(bed), rows[17_000]) == (29_999, (17_002, 100_001, 200_000, ["chrX", "1e+05", "200000", "late"]))


VCF = """##fileformat=VCFv4.2
#CHROM POS ID REF ALT QUAL FILTER INFO
chr1 10 rs1 C T . PASS .
chr1 21 . G A,C . PASS .
chr1 30 . A T . LowQual .
chr2 40 . ACGT A . . .
chr2 50 . C . . PASS .
chr2 60 . C <NON_REF> . . END=900
""".replace(" ", "\t")


@pytest.mark.parametrize("text", [VCF, gzip.compress(VCF.replace("\n", "\r\n").encode()), VCF.split("\n", 1)[1]])
def test_a_variant_masks_both_cytosines_of_its_cpg(tmp_path, text):
    mask = read_mask(saved(tmp_path, text))
    assert regions(mask) == [("chr1", 10, 11), ("chr1", 20, 21), ("chr1", 30, 30), ("chr2", 40, 43)]


def test_other_masks(tmp_path, caplog):
    assert regions(read_mask(saved(tmp_path, BED))) == [("chr2", 1, 100_000), ("chr1", 6, 6)]
    assert regions(read_mask(saved(tmp_path, "1\t5\t77\tT\t<DEL>\n", "bare.vcf"))) == [("1", 5, 5)]
    assert "1 structural variants" in caplog.text
    assert not len(read_mask(saved(tmp_path, VCF[: VCF.index("chr1")]))) and "lists no variant" in caplog.text
    with pytest.raises(InputError, match=r"line 9: .* is not a variant"):
        read_mask(saved(tmp_path, VCF + "chr2\t1.2E+08\t.\tC\tT\n"))
    with pytest.raises(InputError, match="bcftools view"):
        read_mask(tmp_path / "calls.bcf")
