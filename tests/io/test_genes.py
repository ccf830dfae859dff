import gzip

import pytest

from gpudss.errors import InputError
from gpudss.io.genes import read_genes
from tests.support.genes import MODELS, table, write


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


def test_a_name_that_starts_like_the_row_above_is_another_gene(tmp_path):
    rows = [f"c t exon {k}0 {k}5 . + . transcript_id t; gene_id {name}" for k, name in ((1, "g1"), (2, "g10"))]
    (path := tmp_path / "genes.gtf").write_text(table(*rows))
    assert read_genes(path).table[["id", "start", "end"]].values.tolist() == [["g1", 10, 15], ["g10", 20, 25]]
