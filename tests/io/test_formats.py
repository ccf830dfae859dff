"""Every format is recognised and read: written by the tests, and as real files."""

import csv
import os
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudss.data.sites import MAX_POSITION
from gpudss.errors import InputError
from gpudss.io.formats.catalogue import NAMES, format_name
from gpudss.io.read import read_counts
from gpudss.io.sheet import read_sheet
from tests.support.count_files import PACKERS, WRITERS, Site, expected, random_sites, rows_of, text_of, write

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "formats").exists(), reason="../shared is absent")
CONTEXTS = ("CG", "CHG", "CHH")
CHROMOSOMES = ("1", "chr2", "chr10", "chrM", "gi|12|ref|NC_1.1|")


def given_format(kind):
    return "bismark_zero_report" if kind == "bismark_zero_report" else None  # nothing in the file can show it


def read_toy(path, kind, **options):
    """A few rows of 0 or 1 methylated reads could be fractions, which only a given format tells apart."""
    try:
        return read_counts([path], format=given_format(kind), **options)
    except InputError as error:
        assert kind in ("home", "wgbs_tools") and kind in str(error)
        return read_counts([path], format=kind, **options)


@st.composite
def site_lists(draw):
    places = st.tuples(st.integers(0, len(CHROMOSOMES) - 1), st.integers(1, MAX_POSITION))
    sites = []
    for chromosome, pos in draw(st.lists(places, min_size=1, max_size=12, unique=True)):
        n = draw(st.integers(1, 49))  # the depth up to which a truncated whole percentage gives the count
        labels = draw(st.sampled_from("+-")), draw(st.sampled_from(CONTEXTS))
        sites.append(Site(CHROMOSOMES[chromosome], pos, draw(st.integers(0, n)), n, *labels))
    return sites


def test_every_format_has_a_writer():
    assert {writer.format for writer in WRITERS.values()} == set(NAMES)


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=4, derandomize=True, deadline=None, database=None)
@given(sites=site_lists(), packing=st.sampled_from(list(PACKERS)))
def test_what_is_written_is_read_back(tmp_path_factory, kind, sites, packing):
    path = write(tmp_path_factory.mktemp("format"), kind, sites, packing=packing)
    counts = read_toy(path, kind, context="all")
    in_order = sorted(sites, key=lambda site: (CHROMOSOMES.index(site.chr), site.pos))
    assert rows_of(counts) == expected(in_order)
    assert counts.provenance["inputs"][0]["format"] == WRITERS[kind].format


@pytest.mark.parametrize("middle", ["chr2", "chr10", "c"])
def test_a_file_that_starts_and_ends_on_one_chromosome_keeps_the_others(tmp_path, middle):
    sites = [Site(name, pos, 1, 2, "+", "CG") for pos, name in enumerate(["chr1", middle, "chr1"], 5)]
    assert sorted(rows_of(read_counts([write(tmp_path, "bismark_cov", sites)]))) == sorted(expected(sites))


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("x", [0, 1])
def test_a_file_whose_shares_are_all_whole_is_recognised(tmp_path, kind, x):
    sites = [Site("chr1", pos, x, 1, "-", "CG") for pos in (10, 20)]
    assert rows_of(read_toy(write(tmp_path, kind, sites), kind)) == expected(sites)


@pytest.mark.parametrize("kind", [kind for kind, writer in WRITERS.items() if writer.has_context])
@pytest.mark.parametrize("context", [None, "chg", "CHH"])
def test_context_is_chosen_and_is_cg_by_default(tmp_path, kind, context):
    sites = random_sites(1, 150, contexts=CONTEXTS)
    kept = [site for site in sites if site.context == (context or "CG").upper()]
    counts = read_counts([write(tmp_path, kind, sites)], format=given_format(kind), context=context)
    assert rows_of(counts) == expected(kept)
    assert counts.provenance["left_out"] == {"rows of another context": len(sites) - len(kept)}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_given_format_reads_a_file_of_any_name(tmp_path, kind):
    sites = random_sites(2, 40)
    assert rows_of(read_counts([write(tmp_path, kind, sites, "x")], format=WRITERS[kind].format)) == expected(sites)


@pytest.mark.parametrize("kind", ["bismark_zero_cov", "bismark_merged"])
def test_six_columns_of_width_one_need_a_name_or_a_format(tmp_path, kind):
    with pytest.raises(InputError, match=r"--format.*bismark_zero_cov \(0-based\), bismark_merged_cpg \(1-based\)"):
        read_counts([write(tmp_path, kind, random_sites(3, 20), "sample.cov")])


def test_a_position_of_zero_shows_that_a_file_is_zero_based(tmp_path):
    sites = [Site("chr1", 1, 1, 2), Site("chr1", 9, 2, 3)]
    for kind in ("bismark_zero_cov", "bismark_zero_report"):
        assert rows_of(read_counts([write(tmp_path, kind, sites, "sample.txt")])) == expected(sites)


def test_the_sheets_format_column_comes_before_the_option(tmp_path):
    sites, others = random_sites(4, 30), [site._replace(n=50) for site in random_sites(4, 30)]
    write(tmp_path, "bismark_merged", sites, "a.cov")
    write(tmp_path, "bismark_zero_cov", others, "b.cov")
    (tmp_path / "s.tsv").write_text("sample\tpath\tformat\na\ta.cov\tBismark-Merged-CpG\nb\tb.cov\t\n")
    counts = read_counts(tmp_path / "s.tsv", format="bismark_zero_cov")
    assert (rows_of(counts, 0), rows_of(counts, 1), counts.covariates) == (expected(sites), expected(others), {})


def test_format_names():
    assert (format_name("ENCODE"), format_name("pb-CpG-tools")) == ("encode_bedmethyl", "pb_cpg_tools")
    with pytest.raises(InputError, match="methyldackel_bedgraph, methyldackel_merged"):
        format_name("methyldackel")
    with pytest.raises(InputError, match="'vcf' is not known"):
        format_name("vcf")


BED = "chr1\t9\t10\t{}\t4\t+\t9\t10\t255,0,0\t{}\n"


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("track type=bedGraph\nchr1\t9\t10\t50\n", None, "line 2: this is a plain bedGraph.*Bismark's .cov"),
        ("track type=bedGraph\nchr1\t9\t10\t5\n", "dss", "plain bedGraph"),
        (BED.format("m,m,C", "4 50.00 2 2 0 0 0 0 0"), None, "pileup-hemi.*modkit pileup"),
        (BED.format("5mC", "4\t50.00"), None, "--extended"),
        (BED.format("s1", "4\t0.25"), None, "holds fractions"),
        ("chr1\t100\t12\t3\n", None, "four columns and no header.*--format dss"),
        ("chr1\t10\t10\t25\t3\t12\n", None, "columns 5 and 6 are methylated and total reads"),
        ("chr1\t10\t10\t25\t9\t3\n", None, "are unmethylated and methylated reads"),
        ("chr1\t9\t10\t85.0\t20\n", None, "line 1: the fraction is 85.0"),
        ("chr\tstart\tend\tN\tX\nchr1\t9\t10\t20\t3\n", None, "line 2"),
        ("chr\tpos\tN\tX\tN\tX\nchr1\t9\t5\t1\t6\t2\n", None, "two columns are named 'N'"),
        ("chr1\t10\t10\t25\t3\t9\n", "cgmap", "has not the columns of cgmap"),
        ("chr1\t10\t10\t25\t3\t9\n", "allc", "is not a row of allc"),
        ("chr1\t10\t.\tA\tG\t50\tPASS\n", None, "not recognised"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, text, format, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=message):
        read_counts([tmp_path / "file"], format=format)


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("chr1\t100\t12\t3\n", "dss"),
        ("chr,pos,X,N,remarks\nchr1,100,3,12,\n", None),
        ("chr,pos,X,N\nchr1,100,1,5,2\nchr1,100,2,7,2\n", None),
        ("chr\tstart\tend\tstrand\tcoverage\tnumCs\tnumTs\nchr1\t100\t100\t+\t12\t3\t9\n", None),
        ("chr\tpos\tstrand\tN\tX\tkind\nchr1\t100\t+\t12\t3\tCG\nchr1\t105\t+\t2\t1\tCHH\n", None),
        ("freqT\tfreqC\tchrBase\tchr\tbase\tstrand\tcoverage\n75\t25\tchr1.100\tchr1\t100\tF\t12\n", None),
        ("chr1\t99\t100\t0.250\t12\nchr1\t200\t201\t.\t0\n", None),
        ("chr1\t99\t100\t9\tTotal\t12\t3\t9\t25\nchr1\t99\t100\t9\thap1\t6\t1\t5\t25\n", None),
    ],
)
def test_less_usual_tables(tmp_path, text, format):
    (tmp_path / "file").write_text(text)
    counts = read_counts([tmp_path / "file"], format=format)
    assert (rows_of(counts), len(counts)) == ([("chr1", 100, 3, 12)], 1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("packing", PACKERS)
def test_named_pipes(tmp_path, packing):
    sites, pipe = random_sites(5, 5000), tmp_path / "pipe"
    os.mkfifo(pipe)
    data = PACKERS[packing](text_of("bismark_cov", sites).encode())
    threading.Thread(target=pipe.write_bytes, args=(data,), daemon=True).start()
    assert rows_of(read_counts([pipe], progress=lambda *_: None)) == expected(sites)


def real_files():
    if not (table := SHARED / "formats" / "EXPECTED.tsv").exists():
        return []
    rows = list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))
    with_5mc = {row["file"] for row in rows if row["selection"] == "5mC" and row["data_rows"] != "0"}
    # A row for all of modkit's codes counts each read once for every code.
    rows = [row for row in rows if row["selection"] != "all" or row["file"] not in with_5mc]
    return [pytest.param(row, id=f"{row['file']}-{row['selection']}") for row in rows]


@needs_shared
@pytest.mark.parametrize("row", real_files())
def test_real_files(row):
    path = SHARED / "formats" / row["file"]
    if row["format"] == "not_counts":
        with pytest.raises(InputError, match="this is"):
            read_counts([path])
        return
    options = {"CpG": {"context": "CG"}, "5mC": {"mod": "5mC"}, "all": {"context": "all"}}[row["selection"]]
    unseen = "cannot be seen from content" in row["note"]
    rows = rows_of(read_counts([path], **options, format="bismark_zero_report" if unseen else None))
    weights = dict.fromkeys((site[:2] for site in rows), 1)
    if row["format"] == "nanopolish_frequency":  # its raw counts are reads times the CpGs of a group
        import pandas as pd

        weights = {(name, start + 1): size for name, start, _, size, *_ in pd.read_table(path).itertuples(index=False)}
    sums = [sum(site[column] * weights[site[:2]] for site in rows) for column in (2, 3)]
    assert sums == [int(row["sum_methylated"]), int(row["sum_total"])]
    assert (row["first_chr"], int(row["first_pos_1based"])) in weights if rows else row["first_chr"] == "NA"


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("sheet", sorted(SHARED.glob("*/*/samples.tsv")), ids=lambda path: path.parent.name)
def test_real_experiments_raise_no_alarm(sheet, caplog):
    assert read_counts(sheet).samples == read_sheet(sheet).samples
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
