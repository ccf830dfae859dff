import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.errors import InputError
from gpudss.io.genes import read_genes
from gpudss.options.thresholds import Thresholds
from gpudss.report.enrichment import enrichment
from gpudss.report.reported import Reported


def write_bed(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


def inside(sites, rows):
    """Which sites lie in any of some BED rows."""
    return np.any([(sites["chr"] == row[0]) & sites["pos"].between(row[1] + 1, row[2]) for row in rows], axis=0)


@pytest.fixture(scope="module")
def counts():
    return gpudss.simulate(sites=4000, region_share=0.3, groups=(2, 2), missing=0.3).counts


@pytest.mark.parametrize("options", [{"span": 0}, {"span": 0, "method": "dss"}, {"tiles": 2000}])
def test_shares_are_those_counted_site_by_site(counts, tmp_path, options):
    result = gpudss.dml_test(counts, compare=("group", "A", "B"), **options)
    loose = {"p_threshold": 0.05} if "method" in options else {"fdr": 0.5}
    reported, tested = Reported.of_result(result, Thresholds(**loose)), result.to_frame().dropna(subset="stat")
    random = np.random.default_rng(0)
    rows = [
        (f"chr{k % 3 + 1}", at, at + random.integers(3000, 9000), "xy"[k % 2], 0, "+-"[k % 2])
        for k, at in enumerate(random.integers(0, 200_000, 60))
    ]
    path = write_bed(tmp_path / "states.bed", rows)
    rising = (reported.regions["areaStat"] > 0).to_numpy()
    found = enrichment(reported, [rising, ~rising], read_genes(path), [path])
    assert found.features == ["Promoter", "Gene body", "Intergenic", "states: x", "states: y"]

    sites = tested if "pos" in tested else counts.positions()
    assert "pos" not in tested or len(tested) < len(counts)
    promoter = inside(
        sites, [(c, a - 2000, a + 501) if s == "+" else (c, b - 501, b + 2000) for c, a, b, *_, s in rows]
    )
    body = inside(sites, rows)
    held = np.array(
        [promoter, body & ~promoter, ~body & ~promoter, inside(sites, rows[::2]), inside(sites, rows[1::2])]
    )

    def mean_share(regions):
        places = regions[["chr", "start", "end"]].to_numpy()
        return np.mean([held[:, inside(sites, [(c, a - 1, b)])].mean(1) for c, a, b in places], axis=0)

    np.testing.assert_allclose(found.background, held.mean(1) if "pos" in tested else mean_share(tested))
    expected = [mean_share(reported.regions[side]) for side in (rising, ~rising)]
    np.testing.assert_allclose(found.share, expected, atol=1e-12)


def test_the_interval_is_wilsons_and_chromosomes_must_match(counts, tmp_path):
    result = gpudss.dml_test(counts, compare=("group", "A", "B"))
    places = counts.positions()[1500:2500:100]  # five on each chromosome
    reported = Reported(result, pd.DataFrame({"chr": places["chr"], "start": places["pos"], "end": places["pos"]}), {})
    path = write_bed(tmp_path / "first.bed", [("chr1", 0, 10**9)])
    found = enrichment(reported, [np.ones(10, bool)], None, [path])
    assert found.features == ["first"]
    assert (found.low.item(), found.share.item(), found.high.item()) == pytest.approx((0.2366, 0.5, 0.7634), abs=1e-4)
    with pytest.raises(InputError, match="like '1' here but like 'chr1'"):
        enrichment(reported, [np.ones(10, bool)], None, [write_bed(path, [("1", 0, 9)])])
