import gzip

import pytest

from gpudss.errors import InputError
from gpudss.io.genes import read_genes


def table(*rows):
    """Tab-separated lines from rows whose first eight spaces stand for tabs."""
    return "".join("\t".join(row.split(" ", 8)) + "\n" for row in rows)


# PLUS runs rightwards from 10,001 and MINUS leftwards from 40,000. Each has two exons of 1,000 bp.
MODELS = {
    "gtf": "#!genome-build test\n"
    + table(
        'chr1 t gene 10001 15000 . + . gene_id "g1"; gene_name "PLUS";',
        'chr1 t exon 10001 11000 . + . gene_id "g1"; transcript_id "t1"; gene_name "PLUS";',
        'chr1 t exon 14001 15000 . + . gene_id "g1"; transcript_id "t1"; gene_name "PLUS";',
        'chr1 t exon 14001 15000 . + . gene_id "g1"; transcript_id "t2"; gene_name "PLUS";',
        'chr1 t exon 39001 40000 . - . havana_gene_id "x"; gene_id "g2"; transcript_id "t3"; gene_name "MINUS";',
        'chr1 t exon 35001 36000 . - . gene_id "g2"; transcript_id "t3"; gene_name "MINUS";',
    ),
    "gff3": "##gff-version 3\n"
    + table(
        "chr1 t chromosome 1 90000 . . . ID=chr1",
        "chr1 t exon 35001 36000 . - . Parent=t3",
        "chr1 t gene 10001 15000 . + . ID=g1;Name=PLUS",
        "chr1 t mRNA 10001 15000 . + . ID=t1;Parent=g1",
        "chr1 t mRNA 14001 15000 . + . ID=t2;Parent=g1",
        "chr1 t exon 10001 11000 . + . Parent=t1",
        "chr1 t exon 14001 15000 . + . Parent=t1,t2",
        "chr1 t gene 35001 40000 . - . ID=g2;Name=MIN%55S",
        "chr1 t mRNA 35001 40000 . - . ID=t3;Parent=g2",
        "chr1 t exon 39001 40000 . - . Parent=t3",
    )
    + "##FASTA\n>chr1\nACGT\n",
    "bed": "track name=genes\n"
    "chr1\t35000\t40000\tMINUS\t0\t-\t0\t0\t0\t2\t1000,1000,\t0,4000,\n"
    + "chr1\t10000\t15000\tPLUS\t0\t+\t0\t0\t0\t2\t1000,1000\t0,4000\n",
}


def write(folder, kind):
    (path := folder / f"genes.{kind}").write_text(MODELS[kind])
    return path


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("kind", MODELS)
def test_each_format_gives_the_same_genes(tmp_path, kind, zipped):
    path = write(tmp_path, kind)
    if zipped:
        (path := tmp_path / f"genes.{kind}.gz").write_bytes(gzip.compress(MODELS[kind].replace("\n", "\r\n").encode()))
    genes = read_genes(path)
    assert genes.table.drop(columns="id").values.tolist() == [
        ["chr1", 10001, 15000, "+", "PLUS"],
        ["chr1", 35001, 40000, "-", "MINUS"],
    ]
    assert genes.exons.values.tolist() == [[0, 10001, 11000], [0, 14001, 15000], [1, 35001, 36000], [1, 39001, 40000]]


def test_distant_copies_under_one_id_stay_apart(tmp_path):
    (path := tmp_path / "ucsc.gtf").write_text(
        table(
            'chr1 t exon 100 200 . + . gene_id "U6"; transcript_id "a";',
            'chr1 t exon 900100 900200 . + . gene_id "U6"; transcript_id "b";',
        )
    )
    assert read_genes(path).table[["start", "end", "name"]].values.tolist() == [
        [100, 200, "U6"],
        [900100, 900200, "U6"],
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.gtf", "# note\nchr1 t gene 1 5\n", "g.gtf, line 2: there are 1 columns"),
        ("g.gtf", table('chr1 t gene 9 5 . + . gene_id "a"'), "line 1: '9' to '5' is no interval"),
        ("g.gtf", table('chr1 t gene 0 5 . + . gene_id "a"'), "start from 1"),
        ("g.gtf", table('chr1 t gene 1 5 . 1 . gene_id "a"'), "line 1: the strand is '1'"),
        ("g.gtf", table("chr1 t gene 1 5 . + . ID=a"), r"no gene_id.*\.gff3"),
        ("g.gff3", table("chr1 t gene 1 5 . + . ID=a", "chr1 t exon 1 5 . + . Parent=b"), "line 2.*'b'"),
        ("g.bed", "chrom\tstart\tend\n", "has no regions"),
        ("g.bed", "chr1\t0\t10\ta\t0\t+\t0\t0\t0\t1\t11\t0\n", "line 1: a block"),
        ("g.gtf", "", "holds no genes"),
        ("g.txt", "chr1\t0\t10\n", "does not give the format"),
        ("absent.gtf", None, "No such file"),
    ],
)
def test_bad_files_are_named_with_their_line(tmp_path, name, text, message):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_genes(tmp_path / name)


def test_a_cut_gzip_file_is_refused(tmp_path):
    (path := tmp_path / "genes.gtf.gz").write_bytes(gzip.compress(MODELS["gtf"].encode())[:-10])
    with pytest.raises(InputError, match="cut short"):
        read_genes(path)


def test_other_chromosome_names_are_refused_even_with_a_scaffold_in_common(tmp_path):
    (path := tmp_path / "genes.bed").write_text("1\t0\t10\nGL000009.2\t0\t10\n")
    genes = read_genes(path)
    genes.check_chromosomes(["1", "lambda"])
    for names in (["chr1", "GL000009.2"], ["NC_000001.11"]):
        with pytest.raises(InputError, match=f"like '1' here but like '{names[0]}'"):
            genes.check_chromosomes(names)
