"""The inputs of shared/cases/reports that reading must get right, each with its value."""

from pathlib import Path

import numpy as np
import pytest

from gpudss.errors import InputError
from gpudss.io.read import read_counts
from tests.support.count_files import rows_of
from tests.support.runs import command

CASES = Path(__file__).parents[3] / "shared" / "cases" / "reports"
pytestmark = pytest.mark.skipif(not CASES.exists(), reason="../shared is absent")
CALLERS = [
    "deepmod2_per_site",
    "home_six_columns",
    "methbat_pileup",
    "methylkit_fractions_deep",
    "rastair_bed",
    "wgbstools_beta2bed",
]


def read(case, name="samples.tsv", **options):
    return read_counts(CASES / case / name, **options)


def same(one, other):
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in ("methylated", "total"))


@pytest.mark.parametrize("case", CALLERS)
def test_a_callers_file_gives_its_counts(case):
    assert rows_of(read(case)) == rows_of(read_counts([CASES / case / "expected_A1.tsv"]))


@pytest.mark.parametrize(
    ("case", "options", "sites", "modification"),
    [
        ("adenine_only_traceback", {}, 900, "6mA"),
        ("single_base_motifs", {"mod": "m"}, 162, "5mC"),
        ("mismatch_rows", {}, 500, "5mC"),
        ("wide_count_table", {}, 300, None),
    ],
)
def test_the_sites(case, options, sites, modification):
    counts = read(case, **options)
    assert (len(counts), counts.provenance["modification"]) == (sites, modification)


@pytest.mark.parametrize("case", ["cx_coverage_pooled", "all_contexts_in_one_group"])
def test_mixed_contexts_are_named(case):
    with pytest.raises(InputError, match=r"Sample (A|new)\d .* every cytosine"):
        read(case)


def test_lanes_and_tables_give_the_same_counts_in_either_form():
    assert same(read("lanes_of_one_sample"), read("lanes_of_one_sample", "summed.tsv"))
    tables = read("wide_count_table"), read("wide_count_table", "radmeth_table.txt")
    assert same(*tables) and rows_of(tables[0]) == rows_of(tables[1]) and tables[0].samples == tables[1].samples


def test_nanopore_agrees_with_bisulfite():
    counts = read("nanopore_against_bisulfite")
    levels = (counts.methylated / counts.total).mean(axis=0)
    assert [levels[:3].mean(), levels[3:].mean()] == pytest.approx([0.499, 0.501], abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "options"),
    [
        *((case, "A B") for case in (*CALLERS, "mismatch_rows", "wide_count_table", "lanes_of_one_sample")),
        ("nanopore_against_bisulfite", "ont bs"),
        ("single_base_motifs", "A B --mod m"),
        ("bottom_strand_amplicons", "A B --design ~assay+group"),
        ("bottom_strand_amplicons", "A B --design ~assay+group --merge-strands"),
        ("cx_coverage_pooled", f"A B --include {CASES}/cx_coverage_pooled/cpg.bed"),
    ],
)
def test_the_true_regions_are_found_and_no_others(case, options, tmp_path):
    def regions(path):
        rows = [line.split("\t") for line in path.read_text().splitlines()] if path.exists() else []
        return [(row[0], int(row[1]), int(row[2])) for row in rows if row[1:] and row[1].isdecimal()]

    assert command("run", CASES / case / "samples.tsv", "--out", tmp_path, "--compare", "group", *options.split()) == 0
    found, true = regions(tmp_path / "dmrs.bed"), regions(CASES / case / "truth.bed")
    assert len(found) == len(true)
    for (name, start, end), (true_name, first, last) in zip(found, true, strict=True):
        assert name == true_name and min(end, last) - max(start, first) > 0.5 * (last - first)
