"""Joining samples, choosing sites, and finding samples that do not match."""

import gzip
import json
import logging
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from gpudss.errors import InputError, ResourceError
from gpudss.io import text
from gpudss.io.read import describe_source, read_counts
from gpudss.io.store import write_store
from tests.support.count_files import (
    Site,
    bgzip,
    expected,
    modkit_text,
    random_sites,
    resampled,
    rows_of,
    summed,
    text_of,
    write,
)


def both_strands(sites):
    return [site._replace(pos=site.pos + shift, strand="+-"[shift]) for site in sites for shift in (0, 1)]


def write_all(folder, samples, kind="bismark_cov"):
    return {name: write(folder, kind, sites, name) for name, sites in samples.items()}


@pytest.fixture
def small_steps(monkeypatch):
    """Many blocks, runs and ranges from little data."""
    monkeypatch.setattr(text, "MAX_LINE", 8000)
    sizes = {
        "io.text.BLOCK_BYTES": 16_000,
        "io.join.rows._SHORTEST_STRETCH": 50,
        "io.join.lane._WAITING_ROWS": 700,
        "io.join.files._JOIN_CELLS": 512,
        "io.join.files._JOIN_SITES": 1,
        "io.join.meter._FORECAST_AFTER": 1,
        "io.join.slabs._SLAB_BYTES": 8000,
        "runtime.budget.PROCESS_BYTES": 0,
        "runtime.budget.THREAD_BYTES": 1,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(f"gpudss.{name}", size)


@pytest.mark.parametrize(("threads", "memory"), [(1, None), (8, None), (2, 40_000)])
@pytest.mark.parametrize("chromosomes", [3, 900])
def test_rows_in_any_order_are_joined_and_summed(tmp_path, small_steps, threads, memory, chromosomes):
    sites = random_sites(1, 4000, [f"chr{number}" for number in range(8, 8 + chromosomes)])
    samples = {name: resampled(sites, seed) for seed, name in enumerate("abcd")}
    samples["b"].sort(key=lambda site: site.chr)
    random.Random(0).shuffle(samples["c"])
    samples["d"] += [site._replace(n=250) for site in samples["d"][::7]]
    counts = read_counts(write_all(tmp_path, samples), threads=threads, memory=memory)
    assert [rows_of(counts, column) for column in range(4)] == [summed(rows) for rows in samples.values()]
    assert len(counts) == len({site[:2] for rows in samples.values() for site in rows})
    assert (counts.cells.resident_bytes == 0) == (memory is not None)
    assert np.array_equal(counts.cells.read(1000, 1003)[1], counts.total[1000:1003].T)
    assert "Summed the reads of repeated positions" in json.dumps(counts.provenance)


@pytest.mark.parametrize("gap", [255, 256, 65_535, 65_536, 4_000_000_000])
def test_sorted_rows_keep_their_positions_across_any_gap(tmp_path, small_steps, gap):
    steps = np.where(np.arange(3000) == 1100, gap, 10)
    sites = [Site(name, pos, 1, 2) for name in ("chr2", "chr1") for pos in steps.cumsum().tolist()]
    samples = {"a": sites[2000:] + sites[:2000], "b": resampled(sites, 1)}  # chr2 comes before and after chr1
    counts = read_counts(write_all(tmp_path, samples))
    assert [rows_of(counts, column) for column in range(2)] == [summed(rows) for rows in samples.values()]


@pytest.mark.parametrize(
    ("depth", "dtype"), [(255, "uint8"), (256, "uint16"), (70_000, "uint32"), (2**32 - 1, "uint32")]
)
def test_counts_widen(tmp_path, depth, dtype):
    samples = {"a": [Site("1", 5, 1, 2)], "b": [Site("1", 5, depth - 1, depth), Site("1", 9, 0, 3)]}
    counts = read_counts(write_all(tmp_path, samples))
    assert (counts.cells.read(0, 0)[1].dtype, counts.total.tolist()) == (dtype, [[2, depth], [0, 3]])
    assert counts.methylated[0, 1] == depth - 1


def test_only_a_dss_table_keeps_rows_without_reads(tmp_path):
    sites = [Site("1", 5, 1, 2), Site("1", 9, 0, 0)]
    assert len(read_counts([write(tmp_path, "dss", sites)])) == 2
    report = read_counts([write(tmp_path, "bismark_report", sites)])
    assert (len(report), report.provenance["left_out"]) == (1, {"rows without reads": 1})


def test_a_job_that_cannot_fit_is_refused(tmp_path, small_steps, monkeypatch):
    path = write(tmp_path, "dss", random_sites(1, 4000))
    with pytest.raises(ResourceError, match=r"By its size.*Raise --memory"):
        read_counts([path], memory=10_000)
    with pytest.raises(ResourceError, match=r"There are at least.*Raise --memory"):
        read_counts([path], memory=10_000, min_depth=1)
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=100))
    with pytest.raises(ResourceError, match=r"Reading these files needs.*TMPDIR"):
        read_counts([path], memory=33_000)


def test_notes_are_few_and_progress_ends_complete(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    sites, seen = random_sites(1, 50), {}
    paths = write_all(tmp_path, {f"s{seed}": resampled(sites, seed) for seed in range(30)})
    read_counts(paths, progress=lambda stage, done, total: seen.update({stage: done == total}))
    assert caplog.messages == ["Read 30 files as Bismark coverage (1-based)."]
    assert seen == {"Reading": True, "Joining samples": True}


def test_the_plain_path_imports_nothing_heavy(tmp_path):
    write(tmp_path, "bismark_cov", random_sites(1, 50), "a.cov.gz", "gzip")
    (tmp_path / "s.tsv").write_text("sample\tpath\na\ta.cov.gz\n")
    code = "import sys; from gpudss.io.read import read_counts; read_counts(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "s.tsv"], text=True).split()
    assert "polars" in loaded
    assert not {"pandas", "scipy", "numba", "zarr", "fsspec", "pyarrow"} & set(loaded)


# Selection


@pytest.fixture
def experiment(tmp_path):
    sites = random_sites(2, 600)
    samples = {name: resampled(sites, seed, 0.7) for seed, name in enumerate("abc")}
    return samples, write_all(tmp_path, samples)


@pytest.mark.parametrize("stored", [False, True])
def test_selection_by_place_and_depth(tmp_path, experiment, stored):
    samples, source = experiment
    if stored:
        write_store(read_counts(source), source := tmp_path / "counts.zarr")
    first, last, inner = (samples["a"][row].pos for row in (20, 250, 60))
    (tmp_path / "in.bed").write_text(f"chr2\t0\t{last}\nchr1\t{first - 1}\t900000\nchr1\t{first}\t{first + 1}\n")
    (tmp_path / "out.bed").write_text(f"chr1\t{inner - 1}\t{inner + 3000}\n")
    options = {"include": tmp_path / "in.bed", "exclude": tmp_path / "out.bed", "chromosomes": "chr1, chr2"}
    counts = read_counts(source, **options, min_depth=5, max_depth=35, min_samples=2)

    def placed(s):
        return (
            s.pos <= last if s.chr == "chr2" else s.chr == "chr1" and s.pos >= first and not 0 <= s.pos - inner <= 3000
        )

    rows = [[site for site in sites if placed(site)] for sites in samples.values()]
    deep = [[site for site in sites if 5 <= site.n <= 35] for sites in rows]
    places = [site[:2] for sites in deep for site in sites]
    assert [rows_of(counts, j) for j in range(3)] == [expected(s for s in d if places.count(s[:2]) > 1) for d in deep]
    assert counts.sites.chromosomes == ("chr1", "chr2")
    left_out = counts.provenance["left_out"]
    assert left_out["rows below the minimum depth"] == sum(site.n < 5 for sites in rows for site in sites)
    assert left_out["rows above the maximum depth"] == sum(site.n > 35 for sites in rows for site in sites)
    assert left_out["sites with reads in too few samples"] == sum(places.count(place) == 1 for place in places)
    elsewhere = [site[:2] for sites in samples.values() for site in sites if site.chr == "chr10"]
    assert left_out[f"{'sites' if stored else 'rows'} on other chromosomes"] == len(
        set(elsewhere) if stored else elsewhere
    )


@pytest.mark.parametrize("stored", [False, True])
def test_samples_and_covariates_are_matched_by_name(tmp_path, experiment, stored):
    samples, source = experiment
    if stored:
        write_store(read_counts(source), source := "memory://test-read.zarr" + str(id(samples)) + ".zarr")
    (tmp_path / "more.csv").write_text("Sample,age\nz,1\na,30\nc,50\n")
    for covariates in (tmp_path / "more.csv", {"sample": ["a", "c"], "age": [30, 50]}):
        counts = read_counts(source, samples=["c", "a"], covariates=covariates)
        assert (rows_of(counts, 0), counts.covariates["age"].values) == (expected(samples["c"]), ("50", "30"))
        assert describe_source(source, samples=["c", "a"], covariates=covariates) == (("c", "a"), counts.covariates)
    with pytest.raises(InputError, match="no row for b"):
        describe_source(source, covariates=tmp_path / "more.csv")
    if stored:
        with pytest.raises(InputError, match="--merge-strands applies to count files"):
            read_counts(source, merge_strands=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chromosomes": ["1", "chr2"]}, "--chromosomes has '1' where the counts have 'chr1'"),
        ({"chromosomes": ["chrZ"]}, "names chrZ, but the counts are on chr1"),
        ({"exclude": "2\t5\t90\n"}, "has '2' where the counts have 'chr2'"),
        ({"include": "NC_1\t5\t90\n"}, "names NC_1, but the counts are on"),
        ({"min_depth": 9, "max_depth": 3}, "--max-depth 3 is below"),
        ({"min_samples": 4}, "there are 3 samples"),
        ({"context": "GC"}, "context 'GC' is not known"),
        ({"mod": "5hmC"}, "does not say which modification"),
        ({"context": "CHH", "merge_strands": True}, "Drop --merge-strands"),
        ({"samples": ["a", "z"]}, "no sample 'z'"),
    ],
)
def test_selections_that_cannot_be_meant(tmp_path, experiment, options, message):
    for name in options.keys() & {"include", "exclude"}:
        (tmp_path / "r.bed").write_text(options[name])
        options = {name: tmp_path / "r.bed"}
    with pytest.raises(InputError, match=message):
        read_counts(experiment[1], **options)


def test_no_site_passed(experiment, caplog):
    counts = read_counts(experiment[1], min_depth=1000)
    assert (counts.total.shape, counts.sites.chromosomes) == ((0, 3), ())
    assert "No site passed" in caplog.text


def test_modifications(tmp_path):
    def read(*rows, **options):
        (tmp_path / "a.bed").write_text(modkit_text(*rows))
        return [row[1:] for row in rows_of(read_counts([tmp_path / "a.bed"], **options))]

    rows = (5, "h", "+", 1), (5, "m", "+", 4), (7, "a", "+", 2)
    assert (read(*rows), read(*rows, mod="5hmC"), read(*rows, mod="a")) == ([(5, 4, 9)], [(5, 1, 9)], [(7, 2, 9)])
    assert read((5, "C", "+", 3), (7, "a", "+", 2)) == [(5, 3, 9)]
    assert read((5, "m", "+", 3), (5, "m", "-", 2)) == [(5, 5, 18)]  # different reads
    assert read((5, "m,CG,0", "+", 3), (9, "m,CHH,0", "+", 2), context="CHH") == [(9, 2, 9)]
    for early in (1, 100):  # within the rows that recognition sees, and beyond them
        with pytest.raises(InputError, match=r"modifications 5fC and 5hmC\. Choose one with --mod"):
            read(*[(pos + 1, "h", "+", 1) for pos in range(early)], (500, "f", "+", 1))


def test_a_site_under_two_motifs_is_counted_once(tmp_path, small_steps):
    rows = [(pos, code, "+", 3) for pos in range(2, 3000, 2) for code in ("m,CG,0", "h,CG,0", "m,CGCG,2")]
    (tmp_path / "a.bed").write_text(modkit_text(*rows))
    counts = read_counts([tmp_path / "a.bed"])
    assert (len(counts), set(counts.total.ravel())) == (1499, {9})


@pytest.mark.parametrize("kind", ["bismark_report", "modkit", "methylkit", "cgmap", "bsmap_2012", "bismark_cov"])
def test_merging_strands(tmp_path, small_steps, kind):
    sites = random_sites(3, 1200)
    sites += [site._replace(pos=site.pos + 2) for site in sites[::5]]  # CGCG
    whole = resampled(both_strands(sorted(sites)), 0, share=1)
    samples = {"whole": whole, "part": resampled(whole, 1, share=0.6)}
    merged = resampled(sites, 2)
    paths = write_all(tmp_path, samples, kind) | {"merged": write(tmp_path, "bismark_merged", merged)}
    counts = read_counts(paths, merge_strands=True, mod="5mC")
    moved = [[site._replace(pos=site.pos - (site.strand == "-")) for site in rows] for rows in samples.values()]
    assert [rows_of(counts, j) for j in range(3)] == [summed(rows) for rows in (*moved, merged)]


def test_merging_follows_each_rows_context(tmp_path):
    sites = [Site("1", 10, 1, 2, "+", "CHG"), Site("1", 12, 1, 3, "-", "CHG"), Site("1", 20, 1, 4, "-", "CHH")]
    counts = read_counts([write(tmp_path, "allc", sites)], context="all", merge_strands=True)
    assert rows_of(counts) == [("1", 10, 2, 5), ("1", 20, 1, 4)]


def test_neighbours_that_could_pair_either_way_stay_apart(tmp_path):
    sites = [Site("1", pos, 1, 2) for pos in (10, 11, 12, 20, 21)]
    counts = read_counts([write(tmp_path, "bismark_cov", sites)], merge_strands=True)
    assert counts.sites.pos.tolist() == [10, 11, 12, 20]
    assert "3 positions in odd-length stretches" in counts.provenance["notes"][-1]


# Mismatches

CPGS = [site._replace(strand="+") for site in random_sites(4, 1500)]


def shifted(sites, by):
    return [site._replace(pos=site.pos + by) for site in sites]


def renamed(sites, rename):
    return [site._replace(chr=rename(site.chr)) for site in sites]


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        (CPGS, renamed(CPGS, lambda name: name[3:]), "'chr1' in samples a and b, but '1' in sample odd"),
        (CPGS, renamed(CPGS, str.title), "named in two ways"),
        (CPGS, renamed(CPGS, lambda name: f"NC_0{name[3:]}"), "is on NC_01.*one reference"),
        (CPGS, shifted(CPGS, -1), "sites of sample odd .* lie one base before those of samples a and b"),
        (CPGS, shifted(CPGS, 1), "sites of samples a and b lie one base before those of sample odd"),
        (both_strands(CPGS), shifted(both_strands(CPGS), -1), "sites of sample odd .* one base before"),
        (both_strands(CPGS), shifted(both_strands(CPGS), 1), "before those of sample odd"),
        (both_strands(CPGS), CPGS, "Sample odd .* one row for each CpG.*--merge-strands"),
        (CPGS, both_strands(CPGS), "but sample odd .* one for each strand"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("share", [0.95, 0.3])
def test_a_mismatched_sample_stops_the_reading(tmp_path, usual, odd, message, share):
    samples = {"a": resampled(usual, 1), "b": resampled(usual, 2), "odd": resampled(odd, 3, share)}
    with pytest.raises(InputError, match=message):
        read_counts(write_all(tmp_path, samples), threads=1)


@pytest.mark.parametrize("share", [0.02, 0.2, 1])
@pytest.mark.parametrize("sites", [CPGS, both_strands(CPGS), [Site("1", pos, 0, 1) for pos in range(1, 3000)]])
def test_sparse_samples_raise_no_alarm(tmp_path, sites, share, caplog):
    samples = {"deep": resampled(sites, 0)} | {f"s{seed}": resampled(sites, seed, share) for seed in range(1, 6)}
    assert len(read_counts(write_all(tmp_path, samples)).samples) == 6
    assert not caplog.messages


@pytest.mark.parametrize("kind", ["bismark_cov", "methyldackel", "allc"])
def test_one_strand_against_both(tmp_path, kind, caplog):
    both = resampled(both_strands(CPGS), 0, share=1)
    top, bottom = (resampled(both[side::2][:200], 1) for side in (0, 1))
    files = write_all(tmp_path, {"both": both, "top": top, "bottom": bottom}, kind)
    assert rows_of(read_counts(files, samples="both,bottom"), 1) == expected(bottom)
    assert "Only the bottom strand has reads in sample bottom" in caplog.text
    for samples in ("both,top", "top,bottom"):
        with pytest.raises(InputError, match=r"strand alone.*ive --merge-strands"):
            read_counts(files, samples=samples)
    merged = rows_of(read_counts(files, merge_strands=True), 2)
    assert merged == expected(shifted(bottom, -1))
    assert set(rows_of(read_counts(files, samples="top,bottom", merge_strands=True), 1)) >= {
        row for row in merged if row[:2] in {site[:2] for site in top}
    }


def test_merged_strands_on_the_second_site_are_a_shift(tmp_path):
    files = [write(tmp_path, "bismark_cov", both_strands(CPGS)), write(tmp_path, "bismark_merged", shifted(CPGS, 1))]
    with pytest.raises(InputError, match="probably 0-based"):
        read_counts(files)


@pytest.mark.parametrize("tail", [b"", gzip.compress(b"chr99\t5\t5\t50\t1\t1\n") + bgzip(b"")], ids=["whole", "joined"])
def test_threads_share_a_bgzip_file(tmp_path, small_steps, tail):
    sites = random_sites(5, 20_000)
    data = bgzip(text_of("bismark_cov", sites).encode()) + tail
    (path := tmp_path / "a.gz").write_bytes(data)
    assert rows_of(read_counts([path], threads=3)) == expected(sites) + [("chr99", 5, 1, 2)] * bool(tail)
    for damaged in (data[:-28], data[:-1000], data[:90_000] + b"\xff" * 50 + data[90_050:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="cut short or damaged"):
            read_counts([path], threads=3)


def test_the_same_file_twice(tmp_path):
    path = write(tmp_path, "bismark_cov", CPGS, "a.cov")
    (tmp_path / "link.cov").symlink_to(path)
    for twin in (path, tmp_path / "link.cov"):
        with pytest.raises(InputError, match="listed twice"):
            read_counts([path, twin])
    with pytest.raises(InputError, match="one file is a copy of the other"):
        read_counts([path, write(tmp_path, "dss", CPGS, "copy.gz", "gzip")])


def test_samples_that_count_different_things(tmp_path, caplog):
    cg = write(tmp_path, "methyldackel", CPGS)
    (tmp_path / "chg").write_text(text_of("methyldackel", shifted(CPGS, 2)).replace("CpG", "CHG"))
    with pytest.raises(InputError, match=r"counts CG and sample chg .* counts CHG"):
        read_counts([cg, tmp_path / "chg"])
    with pytest.raises(InputError, match="holds CHG sites only, not CG"):
        read_counts([tmp_path / "chg"], context="CG")
    with pytest.raises(InputError, match="has no sites: it has only 1 rows of another context"):
        read_counts([cg, write(tmp_path, "allc", [Site("chr1", 5, 1, 2, "+", "CHH")])])
    read_counts([cg, write(tmp_path, "bismark_cov", shifted(CPGS[1:], 7))])
    assert "same reference assembly" in caplog.text
