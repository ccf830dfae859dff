"""Given regions and tiles are each tested as one site that holds their reads."""

import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.simulation.truth import region_recovery
from tests.support.runs import command, two_groups

AB = "group", "A", "B"


@pytest.fixture(scope="module")
def experiment():
    return gpudss.simulate(sites=12_000, groups=(4, 4), batches=2, batch_effect=0.1, seed=5)


@pytest.fixture
def counts():
    reads = {100: 1, 101: 2, 200: 4, 201: 8, 1000: 16}
    return two_groups({("chr1", pos): ((n, n), (0, n)) for pos, n in reads.items()} | {("chr2", 5): ((3, 32), (3, 32))})


def test_a_bed_file_is_half_open_and_its_regions_may_overlap(counts, tmp_path):
    bed = tmp_path / "regions.bed"
    bed.write_text(
        "chr2\t4\t5\tone\nchr1\t100\t200\tinner\nchr1\t99\t201\touter\nchr1\t201\t999\tempty\nchrM\t0\t9\tabsent\n"
    )
    result = gpudss.dml_test(counts, compare=AB, regions=bed)
    assert result.to_frame(["chr", "start", "end", "name", "nCG", "reads1"]).to_numpy().tolist() == [
        ["chr1", 100, 201, "outer", 4, 30],
        ["chr1", 101, 200, "inner", 2, 12],
        ["chr2", 5, 5, "one", 1, 64],
    ]
    assert result.info["sites"]["dropped"] == {"no site in the region": 2}


def test_tiles_start_at_one_and_only_those_with_sites_are_listed(counts):
    table = gpudss.dml_test(counts, compare=AB, tiles=100).to_frame(["start", "end", "nCG", "reads2"])
    expected = [[1, 100, 1, 2], [101, 200, 2, 12], [201, 300, 1, 16], [901, 1000, 1, 32], [1, 100, 1, 64]]
    assert table.to_numpy().tolist() == expected


@pytest.mark.parametrize("design", [None, "~ group + batch"])
def test_dss_on_tiles_is_dss_on_their_summed_reads(experiment, design):
    counts = experiment.counts
    places = counts.positions()
    by_tile = [places["chr"], (places["pos"] - 1) // 2000 * 2000 + 1]
    x, n = (
        pd.DataFrame(reads.astype(int), columns=counts.samples).groupby(by_tile, observed=True).sum()
        for reads in (counts.methylated, counts.total)
    )
    summed = gpudss.Counts(*(n.index.get_level_values(level) for level in (0, 1)), x, n)
    summed.covariates = counts.covariates

    def stat(data, **options):
        if design is None:
            return gpudss.dml_test(data, compare=AB, method="dss", **options)["stat"]
        return gpudss.dml_fit(data, design, method="dss", **options).test(compare=AB)["stat"]

    np.testing.assert_allclose(stat(counts, tiles=2000, chunk_sites=500), stat(summed, span=0), rtol=1e-9)


def test_the_true_regions_are_found_with_their_direction(experiment):
    fit = gpudss.dml_fit(experiment.counts, "~ group + batch", regions=experiment.regions)
    found = gpudss.call_dmr(fit.test(compare=AB)).astype({"chr": str}).merge(experiment.regions)
    assert region_recovery(experiment.regions, found)[0] > 0.8
    assert (found["direction"] == np.where(found["effect"] > 0, "higher in A", "higher in B")).all()


def test_names_stay_text_and_other_chromosome_names_are_refused(experiment, tmp_path):
    sheet, bed = experiment.write(tmp_path / "data"), tmp_path / "regions.bed"
    words = "run", sheet, "--compare", *AB, "--regions", bed, "--out", tmp_path / "out"
    bed.write_text('chr1\t0\t5000\t=SUM(A1)\nchr1\t5000\t9000\t5" end\n')
    assert command(*words) == 0
    assert pd.read_csv(tmp_path / "out" / "regions.tsv", sep="\t")["name"].tolist() == ["'=SUM(A1)", '5" end']
    bed.write_text("1\t0\t5000\n")
    assert "Name them alike" in command(*words)
