"""A reference genome gives each site its context and strand."""

import gzip
import random

import pytest

from gpudss.errors import InputError
from gpudss.io import genome
from gpudss.io.read import read_counts, read_selections
from tests.support.count_files import Site, expected, resampled, rows_of, summed, write

_RANDOM = random.Random(0)
SEQUENCES = {
    name: "".join(_RANDOM.choices("ACGTacgtN", k=length))
    for name, length in (("chr1", 1501), ("chr2", 8), ("chr3", 1), ("chr10", 800))
}


def cytosines():
    for name, bases in SEQUENCES.items():
        padded = f"NN{bases.upper()}NN"
        for pos, base in enumerate(padded[2:-2], 1):
            if base in "CG":
                after = (
                    [b == "G" for b in padded[pos + 2 :][:2]] if base == "C" else [b == "C" for b in padded[pos::-1]]
                )
                context = "CG" if after[0] else "CHG" if after[1] else "CHH"
                yield Site(name, pos, 0, 1, "+" if base == "C" else "-", context)


SITES = resampled(cytosines(), 0, share=1)
CPGS = [site for site in SITES if site.context == "CG"]
FASTA = "".join(
    f">{name} a description\n" + "".join(bases[i : i + 60] + "\n" for i in range(0, len(bases), 60))
    for name, bases in SEQUENCES.items()
)


@pytest.fixture
def fasta(tmp_path):
    (tmp_path / "genome.fa").write_text(FASTA)
    return tmp_path / "genome.fa"


@pytest.mark.parametrize("kind", ["bismark_cov", "modkit", "methylkit"])
@pytest.mark.parametrize(("page", "piece"), [(8, 7), (1 << 23, 1 << 20)])
def test_each_site_gets_its_context(tmp_path, fasta, kind, page, piece, monkeypatch):
    monkeypatch.setattr(genome, "_PAGE", page)
    monkeypatch.setattr(genome.TextFile.pieces, "__defaults__", (piece,))
    adenine = SEQUENCES["chr1"].index("A") + 1
    others = [
        Site("chr1", adenine, 1, 1),
        Site("chr2", 9, 1, 1),
        Site("chr1", 4_000_000_000, 1, 1),
        Site("lambda", 5, 0, 3),
    ]
    path = write(tmp_path, kind, random.Random(1).sample(SITES + others, len(SITES) + 4))
    for context, counts in read_selections([path], genome=fasta, context="CG,CHG,CHH").items():
        assert rows_of(counts) == expected(site for site in SITES if site.context == context)
        assert counts.provenance["left_out"]["rows where the genome has no cytosine"] == 3
        assert counts.provenance["reading"] == [{"context": context, "genome": str(fasta)}]
    assert rows_of(read_counts([path], genome=fasta)) == expected(CPGS)


def test_a_row_on_the_wrong_strand_is_no_cytosine(tmp_path, fasta):
    wrong = CPGS[0]._replace(strand="+-"[CPGS[0].strand == "+"])
    assert rows_of(read_counts([write(tmp_path, "modkit", [wrong, *CPGS])], genome=fasta)) == expected(CPGS)


def test_strands_are_merged_where_rows_have_none(tmp_path, fasta):
    top, bottom = ([site for site in CPGS if site.strand == strand] for strand in "+-")
    files = [
        write(tmp_path, "bismark_cov", sites, name) for name, sites in zip("abc", (SITES, top, bottom), strict=True)
    ]
    counts = read_counts(files, genome=fasta, merge_strands=True)
    for column, sites in enumerate((CPGS, top, bottom)):
        assert rows_of(counts, column) == summed(s._replace(pos=s.pos - (s.strand == "-")) for s in sites)


def test_a_gzipped_genome_with_other_names_and_line_ends(tmp_path, fasta):
    fasta.write_bytes(gzip.compress(FASTA.replace(">chr", ">").replace("\n", "\r\n").encode()))
    assert rows_of(read_counts([write(tmp_path, "bismark_cov", SITES)], genome=fasta)) == expected(CPGS)


@pytest.mark.parametrize(
    ("data", "shift", "message"),
    [
        (FASTA.encode(), 1, r"% of its reads are where .* has no cytosine.*0-based"),
        (FASTA.replace(">chr", ">NC_").encode(), 0, "chromosomes that .*NC_1.* lacks"),
        (gzip.compress(FASTA.encode())[:-200], 0, "cut short"),
        (b"chr1\t1501\n", 0, "cannot be read as FASTA"),
        (2 * FASTA.encode(), 0, "two sequences named 'chr1'"),
        (b"", 0, "cannot be read as FASTA"),
        (None, 0, "Check the path"),
    ],
    ids=["shifted", "other names", "cut short", "an index", "twice", "empty", "absent"],
)
def test_a_genome_that_cannot_be_meant(tmp_path, fasta, data, shift, message):
    fasta.write_bytes(data) if data is not None else fasta.unlink()
    with pytest.raises(InputError, match=message):
        read_counts([write(tmp_path, "bismark_cov", [s._replace(pos=s.pos + shift) for s in CPGS])], genome=fasta)
