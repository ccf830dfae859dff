"""Modifications, contexts, lanes, haplotypes and tables of several samples."""

import logging
import os
import random
import threading

import numpy as np
import pytest

from gpudss.errors import InputError
from gpudss.io.formats import parse
from gpudss.io.read import describe_source, read_counts, read_selections
from gpudss.io.store import write_store
from tests.support.count_files import (
    Site,
    expected,
    haplotypes_of,
    modkit_text,
    random_sites,
    resampled,
    rows_of,
    summed,
    text_of,
    write,
)
from tests.support.runs import command

SITES = random_sites(1, 300)
OTHERS = resampled(SITES, 1, share=1)


def with_5hmc(sites, alone=False):
    """The writers give a third of the reads without 5mC to 5hmC."""
    return [site._replace(x=(0 if alone else site.x) + (site.n - site.x) // 3) for site in sites]


def sheet(folder, *rows):
    (folder / "sheet.tsv").write_text("".join("\t".join(row.split(" ")) + "\n" for row in rows))
    return folder / "sheet.tsv"


# Modifications


@pytest.mark.parametrize("kind", ["modkit", "modkit_mixed", "modkit_header", "dnmtools_nano"])
def test_sums_and_lists_of_modifications(tmp_path, kind):
    found = read_selections([write(tmp_path, kind, SITES)], mod=["m,5hmC", "h+5mc"])
    assert {name: rows_of(counts) for name, counts in found.items()} == {
        "5mC": expected(SITES),
        "5hmC": expected(with_5hmc(SITES, alone=True)),
        "5mC+5hmC": expected(with_5hmc(SITES)),
    }
    assert [counts.provenance["modification"] for counts in found.values()] == list(found)
    assert found["5hmC"].provenance["reading"] == [{"mod": "5hmC"}]


@pytest.mark.parametrize("change", [lambda lines: lines[::2] + lines[1::2], lambda lines: lines[1::2]])
def test_a_sum_does_not_need_its_rows_together_or_even_present(tmp_path, change):
    (tmp_path / "a.bed").write_text("".join(change(text_of("modkit", SITES).splitlines(keepends=True))))
    assert rows_of(read_counts([tmp_path / "a.bed"], mod="5mC+5hmC")) == expected(with_5hmc(SITES))


def test_modbam2bed_counts_reads_with_another_modification(tmp_path):
    (tmp_path / "a.bed").write_text("chr1\t9\t10\t5mC\t600\t+\t9\t10\t0,0,0\t20\t50.00\t2\t10\t0\t0\t8\n")
    assert rows_of(read_counts([tmp_path / "a.bed"])) == [("chr1", 10, 10, 20)]
    assert rows_of(read_counts([tmp_path / "a.bed"], mod="m+h")) == [("chr1", 10, 18, 20)]


def test_one_result_is_never_a_part_of_a_list(tmp_path):
    path = write(tmp_path, "modkit", SITES)
    with pytest.raises(InputError, match="5mC and 5hmC are 2 sets of counts"):
        read_counts([path], mod="5mC,5hmC")
    with pytest.raises(InputError, match="different bases"):
        read_counts([path], mod="m+a")
    assert command("convert", path, "--mod", "m", "--mod", "h", "--out", tmp_path / "out.tsv") != 0
    assert not (tmp_path / "out.tsv").exists()


def test_against_bisulfite_the_sum_is_the_default(tmp_path, caplog):
    files = {"ont": write(tmp_path, "modkit", SITES), "bs": write(tmp_path, "bismark_cov", OTHERS)}
    counts = read_counts(files)
    assert (rows_of(counts, 0), rows_of(counts, 1)) == (expected(with_5hmc(SITES)), expected(OTHERS))
    assert "5mC+5hmC is read for ont" in caplog.text
    assert rows_of(read_counts(files, mod="5mC")) == expected(SITES)
    assert "compares like with like" in caplog.text
    with pytest.raises(InputError, match=r"cannot give 5hmC.*--mod 5mC\+5hmC"):
        read_selections(files, mod="m,h")
    assert rows_of(read_counts(files | {"bs": write(tmp_path, "pacbio_model", OTHERS, "pb")})) == expected(SITES)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_bisulfite_from_a_pipe_is_not_compared_with_5mc_alone(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(text_of("bismark_cov", OTHERS),), daemon=True).start()
    with pytest.raises(InputError, match=r"Give --mod 5mC\+5hmC"):
        read_counts([write(tmp_path, "modkit", SITES), pipe])


def pileups(folder, *codes):
    paths = [folder / f"{name}.bed" for name in "ab"]
    for x, path in enumerate(paths):
        path.write_text(modkit_text(*((5 + 9 * i, code, "+", x) for i, code in enumerate(codes))))
    return paths


@pytest.mark.parametrize(
    ("codes", "name", "smooth"),
    [
        (["a"], "6mA", False),
        (["h", "a"], "5hmC", True),
        (["m,C,0", "a,A,0"], "5mC", True),
        (["m,C,0", "a,A,0", "17802,T,0"], "5mC", False),
        (["21839"], "4mC", False),
    ],
)
def test_a_file_needs_no_option_for_its_one_modification(tmp_path, codes, name, smooth):
    write_store(read_counts(pileups(tmp_path, *codes)), tmp_path / "a.zarr")
    counts = read_counts(tmp_path / "a.zarr", min_depth=2)
    assert rows_of(counts, 1) == [("chr1", 5, 1, 9)]
    assert (counts.provenance["modification"], counts.provenance["smooth"]) == (name, smooth)


@pytest.mark.parametrize(
    ("codes", "options", "message"),
    [
        (["a", "17802"], {}, "modifications 6mA and pseU. Choose one with --mod"),
        (["a"], {"mod": "m"}, "No file has a row of 5mC. The files hold 6mA; --mod"),
        (["h"], {"mod": "m+h"}, "no rows of 5mC. The file holds 5hmC; --mod"),
        (["m,CHH,0"], {}, "No file has a row of 5mC in CG. The files hold CHH; --context"),
        (["m,GCH,1"], {}, "--context all keeps every row"),
        (["a"], {"context": "CG"}, "6mA is not on cytosine"),
    ],
)
def test_a_selection_of_nothing_says_what_the_files_hold(tmp_path, codes, options, message):
    with pytest.raises(InputError, match=message):
        read_counts(pileups(tmp_path, *codes), **options)


def test_no_row_in_the_chosen_places_is_no_traceback(tmp_path, caplog):
    (tmp_path / "far.bed").write_text("chr1\t900000\t900010\n")
    assert len(read_counts(pileups(tmp_path, "m"), include=tmp_path / "far.bed")) == 0
    assert "No site passed" in caplog.text


@pytest.mark.parametrize(("miscalls", "kept"), [(100, 0), (3, 3)])
def test_miscalled_bases_are_no_sites_but_a_few_variants_are(tmp_path, miscalls, kept):
    row = "chr1\t{0}\t{1}\tm\t1\t+\t{0}\t{1}\t255,0,0\t1\t0.00\t0\t1\t0\t0\t0\t19\t0\n"
    errors = "".join(row.format(site.pos + 1, site.pos + 2) for site in SITES[:miscalls])
    (tmp_path / "a.bed").write_text(errors + text_of("modkit", SITES))
    assert len(read_counts([tmp_path / "a.bed"])) == len(SITES) + kept


# Contexts


def test_several_contexts_come_from_one_parse(tmp_path, monkeypatch):
    sites, parsed, call = random_sites(2, 200, contexts=("CG", "CHG", "CHH")), [], parse.Parser.__call__
    monkeypatch.setattr(parse.Parser, "__call__", lambda *given: parsed.append(1) or call(*given))
    found = read_selections([write(tmp_path, "allc", sites)], context="CHH,CpG,chg")
    assert (list(found), len(parsed)) == (["CHH", "CG", "CHG"], 1)
    for context, counts in found.items():
        assert rows_of(counts) == expected(site for site in sites if site.context == context)
    with pytest.raises(InputError, match="Give --genome"):
        read_selections([write(tmp_path, "bismark_cov", sites)], context="CG,CHH")


def test_a_sample_may_have_a_file_for_each_context(tmp_path):
    chg = random_sites(3, 100)
    (tmp_path / "chg").write_text(text_of("methyldackel", chg).replace("CpG", "CHG"))
    files = {"a": [write(tmp_path, "methyldackel", SITES), tmp_path / "chg"]}
    assert [rows_of(counts) for counts in read_selections(files, context="CG,CHG").values()] == [
        expected(SITES),
        expected(chg),
    ]
    with pytest.raises(InputError, match="Give files of one context"):
        read_counts(files)


def dense(seed, level_of):
    rng = np.random.default_rng(seed)
    pos = np.cumsum(np.random.default_rng(0).geometric(0.3, 3000))
    reads = rng.binomial(20, level_of(np.random.default_rng(9).random(3000)))
    return [Site("chr1", *row, 20) for row in zip(pos.tolist(), reads.tolist(), strict=True)]


@pytest.mark.parametrize("context", [None, "CG", "CHH"])
def test_unlabelled_contexts_that_are_mixed_stop_the_reading(tmp_path, context):
    wild, mutant = dense(0, lambda u: np.where(u < 0.05, 0.85, 0.02)), dense(1, lambda u: 0.02 + 0 * u)
    files = [write(tmp_path, "bismark_cov", sites, name) for name, sites in (("wt", wild), ("mutant", mutant))]
    with pytest.raises(InputError, match=r"every cytosine.*--genome FASTA"):
        read_counts(files, context=context)
    assert len(read_counts(files, context="all")) == 3000


@pytest.mark.parametrize(
    "level_of",
    [lambda u: 0.4 * u**6, lambda u: np.where(u < 0.5, 0.9, 0.03), lambda u: np.repeat([0.02, 0.9, 0.02], 1000)],
    ids=["CHH", "scattered CpGs", "islands"],
)
def test_a_dense_file_of_one_context_is_read(tmp_path, level_of):
    assert (
        len(read_counts([write(tmp_path, "bismark_cov", dense(seed, level_of), str(seed)) for seed in (0, 1)])) == 3000
    )


# Lanes, haplotypes and tables


def test_lanes_are_summed_before_depths_are_judged(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    lanes = [resampled(SITES, seed, 0.7) for seed in range(3)]
    for name, kind, sites in zip("xyz", ("bismark_cov", "dss", "allc"), lanes, strict=True):
        write(tmp_path, kind, sites, name)
    write(tmp_path, "dss", SITES, "b")
    counts = read_counts(sheet(tmp_path, "sample path", "a x", "b b", "a y", "a z"), min_depth=30)
    assert counts.samples == ("a", "b")
    assert rows_of(counts) == [row for row in summed([site for sites in lanes for site in sites]) if row[3] >= 30]
    assert "files for a (3 files in all)" in caplog.text and "repeated" not in caplog.text
    assert [entry["sample"] for entry in counts.provenance["inputs"]] == ["a", "a", "a", "b"]


def test_lanes_must_agree_as_samples_must(tmp_path):
    first = write(tmp_path, "bismark_cov", SITES)
    with pytest.raises(InputError, match="is a copy"):
        read_counts({"a": [first, write(tmp_path, "dss", SITES)]})
    with pytest.raises(InputError, match="one base before"):
        read_counts({"a": [first, write(tmp_path, "dss", [s._replace(pos=s.pos - 1) for s in OTHERS])]})


@pytest.mark.parametrize("kind", ["methbat", "deepmod2", "deepmod2_aggregated"])
def test_haplotypes_that_share_a_file(tmp_path, kind):
    write(tmp_path, kind, SITES, "f")
    counts = read_counts(sheet(tmp_path, "sample path haplotype", "both f ", "mat f H1", "pat f 2"))
    for column in range(3):
        right = [(*site[:2], *haplotypes_of(site)[column]) for site in SITES]
        assert rows_of(counts, column) == [row for row in right if row[3]]
    assert rows_of(read_counts(sheet(tmp_path, "sample path haplotype", "pat f hap2"))) == rows_of(counts, 2)
    with pytest.raises(InputError, match="listed twice"):
        read_counts(sheet(tmp_path, "sample path haplotype", "a f 1", "b f hap1"))
    with pytest.raises(InputError, match="no haplotype 'mother'"):
        read_counts(sheet(tmp_path, "sample path haplotype", "a f mother", "b f father"))


def test_a_file_of_one_haplotype_is_read_whatever_the_sheet_calls_it(tmp_path):
    write(tmp_path, "pacbio_count", SITES, "hap1")
    write(tmp_path, "bismark_cov", OTHERS, "cov")
    counts = read_counts(sheet(tmp_path, "sample path haplotype", "a hap1 2", "b cov 1"))
    assert (rows_of(counts, 0), rows_of(counts, 1)) == (expected(SITES), expected(OTHERS))
    with pytest.raises(InputError, match="listed twice"):
        read_counts(sheet(tmp_path, "sample path haplotype", "a cov 1", "b cov 2"))


TABLES = {
    "united": ("chr start end strand coverage1 numCs1 numTs1 coverage2 numCs2 numTs2",
               "{c} {p} {p} * {0} {1} {2} {3} {4} {5}"),
    "radmeth": ("a b_2", "{c}:{z}:+:CpG {0} {1} {3} {4}"),
    "merge": (" a_R a_M b_2_R b_2_M", "{c}:{z}:+:CpG {0} {1} {3} {4}"),
    "prefixed": ("chr pos X_a X_b_2 N_a N_b_2", "{c} {p} {1} {4} {0} {3}"),
    "suffixed": ("chr pos a.meth a.unmeth b_2.meth b_2.unmeth", "{c} {p} {1} {2} {4} {5}"),
}  # fmt: skip


def write_table(folder, kind):
    header, row = TABLES[kind]
    rows = (
        row.format(a.n, a.x, a.n - a.x, b.n, b.x, b.n - b.x, c=a.chr, p=a.pos, z=a.pos - 1)
        for a, b in zip(SITES, OTHERS, strict=True)
    )
    (folder / "table").write_text("\n".join([header, *rows]).replace(" ", "\t") + "\n")
    return folder / "table"


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_of_several_samples(tmp_path, kind):
    path, names = write_table(tmp_path, kind), ("1", "2") if kind == "united" else ("a", "b_2")
    assert describe_source(path)[0] == names
    by_column = sheet(tmp_path, "sample path column", f"x table {names[0]}", "y table 2")
    for counts in (read_counts(path), read_counts([path]), read_counts(by_column)):
        assert (rows_of(counts, 0), rows_of(counts, 1)) == (expected(SITES), expected(OTHERS))
    assert command("convert", path, "--out", tmp_path / "out.tsv") != 0
    assert command("convert", path, "--out", tmp_path / "out.tsv", "--samples", names[1]) == 0
    assert (tmp_path / "out.tsv").read_text() == text_of("dss", OTHERS)


def test_a_tables_samples_are_matched_by_name_or_else_by_the_whole_sheets_order(tmp_path, caplog):
    write_table(tmp_path, "radmeth")
    assert rows_of(read_counts(sheet(tmp_path, "sample path", "b_2 table", "a table"))) == expected(OTHERS)
    with pytest.raises(InputError, match="holds the samples a and b_2, and none is named 'x'"):
        read_counts(sheet(tmp_path, "sample path", "x table", "y table"))
    write_table(tmp_path, "united")
    assert rows_of(read_counts(sheet(tmp_path, "sample path", "x table", "y table"), samples="y")) == expected(OTHERS)
    assert "in the order of the sheet's rows" in caplog.text
    with pytest.raises(InputError, match="named column"):
        read_counts(sheet(tmp_path, "sample path", "x table"))


@pytest.mark.parametrize("gap", ["NA NA NA", "9 NA NA", "  ", "nan nan nan"])
def test_a_sample_may_lack_a_site_of_a_table(tmp_path, gap):
    text = f"{TABLES['united'][0]}\nchr1 5 5 + {gap} 7 3 4\nchr1 9 9 + 4 1 3 2 2 0\n"
    (tmp_path / "table").write_text(text.replace(" ", "\t"))
    counts = read_counts(tmp_path / "table")
    assert (counts.methylated.tolist(), counts.total.tolist()) == ([[0, 3], [1, 2]], [[0, 7], [4, 2]])


def test_a_column_that_r_renamed_is_not_dropped(tmp_path):
    (tmp_path / "table").write_text("chr\tpos\tN\tX\tN.1\tX.1\nchr1\t5\t4\t1\t6\t2\n")
    with pytest.raises(InputError, match="name the columns after their samples"):
        read_counts([tmp_path / "table"])


def test_fractions_in_place_of_percentages_at_any_depth(tmp_path):
    deep = [site._replace(n=500 + site.n, x=random.Random(site.pos).randint(250, 500)) for site in SITES]
    assert rows_of(read_counts([write(tmp_path, "methylkit_fractions", deep)], format="methylkit")) == expected(deep)
    rows = [line.rpartition("\t")[0] for line in text_of("encode", deep).splitlines()]
    for shares, right in (([s.x / s.n for s in deep], False), ([100 * (s.x % 5) / s.n for s in deep], True)):
        (tmp_path / "a.bed").write_text("".join(f"{r}\t{share:.2f}\n" for r, share in zip(rows, shares, strict=True)))
        if right:
            assert rows_of(read_counts([tmp_path / "a.bed"])) == expected(s._replace(x=s.x % 5) for s in deep)
        else:
            with pytest.raises(InputError, match="holds fractions"):
                read_counts([tmp_path / "a.bed"])
