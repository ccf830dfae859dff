"""The default method's regions, on studies with a known answer."""

import numpy as np
import pandas as pd
import pytest

import gpudss
from tests.support.cohorts import people, sequenced

BA = "group", "B", "A"
PLANTED = (400, 405, 0.4), (1000, 1030, -0.3), (1030, 1050, 0.3), (2500, 2800, -0.2)  # first site, stop, B minus A


def planted(groups="AAABBB", changes=PLANTED, *, sites=6000, depth=40, noise=0.08, seed=0, **covariates):
    rng, level = np.random.default_rng(seed), np.full((len(groups), sites), 0.45)
    for first, stop, change in changes:
        level[np.array(list(groups)) == "B", first:stop] += change
    return sequenced(rng, {"chr1": (people(rng, level, len(groups), noise), depth)}, groups, **covariates)


def regions(counts, **options):
    return gpudss.call_dmr(gpudss.dml_test(counts, compare=BA, threads=1, **options))


def spans(counts, found):
    found, pos = found.sort_values("start"), counts.sites.pos
    return np.c_[pos.searchsorted(found["start"]), pos.searchsorted(found["end"]) + 1, found["diff.Methy"]]


def assert_found(counts, found, changes=PLANTED, edge=2):
    assert len(found) == len(changes)
    np.testing.assert_allclose(spans(counts, found)[:, :2], np.array(changes)[:, :2], atol=edge)
    np.testing.assert_allclose(spans(counts, found)[:, 2], np.array(changes)[:, 2], rtol=0.15)


def rebuilt(counts, x=None, n=None, order=slice(None), names=None):
    where, samples = counts.positions(), np.array(counts.samples)[order].tolist()
    x, n = (counts.methylated, counts.total) if x is None else (x, n)
    sheet = {"sample": samples, "group": np.array(counts.covariates["group"].values)[order].tolist()}
    chromosome = where["chr"].astype(str).replace(names or {})
    return gpudss.Counts(chromosome, where["pos"], x[:, order], n[:, order], samples=samples, covariates=sheet)


@pytest.fixture(scope="module")
def mixed():
    return gpudss.simulate(sites=9000, groups=(4, 4), chromosomes=3, region_share=0.1, seed=2).counts


def test_regions_of_every_size_have_their_own_edges_and_effects(backend):
    counts = planted()
    found = regions(counts, device=backend, chunk_sites=2600)
    assert_found(counts, found)
    assert list(found.columns[-3:]) == ["kind", "diff.lower", "diff.upper"] and set(found["kind"]) == {"focal"}
    found, true = found.sort_values("start"), np.array(PLANTED)[:, 2]
    assert ((found["diff.lower"] < true) & (true < found["diff.upper"])).all()
    assert (found["diff.upper"] - found["diff.lower"] < 0.2).all()


def test_the_span_changes_no_region():
    counts = planted()
    assert len({str(spans(counts, regions(counts, span=span))[:, :2]) for span in (0, 500, 3000)}) == 1


def test_a_focal_change_in_a_block_is_its_own_row_and_leaves_the_block_whole():
    changes = (5000, 11_000, -0.15), (7000, 7040, 0.5), (9000, 9020, -0.28)
    counts = planted("AAAABBBB", changes, sites=24_000, pair=list("pqrs" * 2))
    found = gpudss.call_dmr(gpudss.dml_fit(counts, "~ pair + group").test(compare=BA))
    assert_found(counts, found[found["kind"] == "block"], changes[:1], edge=64)
    assert_found(counts, found[found["kind"] == "focal"], [(7000, 7040, 0.35), (9000, 9020, -0.43)])


def test_a_cluster_of_focal_changes_is_no_block():
    changes = [(first, first + 20, 0.4) for first in range(4000, 5500, 100)]
    counts = planted(changes=changes, sites=20_000)
    assert_found(counts, regions(counts), changes)


def test_one_shifted_sample_of_four_does_not_widen_the_regions():
    rng, changes = np.random.default_rng(0), [(first, first + 12, 0.15) for first in range(150, 6000, 300)]
    level = np.full((4, 6000), 0.02) + np.outer([0, 0, 0, 1], np.repeat(rng.uniform(0.1, 0.12, 300), 20))
    for first, stop, change in changes:
        level[2:, first:stop] += change
    counts = sequenced(rng, {"chr1": (people(rng, level, 4, 0.05), 100)}, "AABB")
    found = spans(counts, regions(counts))
    assert len(found) >= 15 and np.mean(found[:, 1] - found[:, 0]) == pytest.approx(12, abs=0.3)


def test_two_samples_get_q_values():
    changes = [(first, first + 15, 0.45) for first in range(300, 6000, 600)]
    counts = planted("AB", changes, depth=200, noise=0.05)
    found = regions(counts)
    assert_found(counts, found, changes)
    assert (found["qval"] < 0.01).all() and regions(planted("AB", ())).empty


def test_two_samples_that_differ_nearly_everywhere_are_not_their_own_null():
    counts = planted("AB", [(1000, 13_000, -0.4)], sites=16_000)
    assert_found(counts, regions(counts), [(1000, 13_000, -0.4)], edge=64)


def test_a_term_of_three_levels_has_regions_without_an_interval():
    counts = planted("AAABBBCCC")
    found = gpudss.call_dmr(gpudss.dml_fit(counts, "~ group").test(term="group"))
    assert_found(counts, found, [(a, b, abs(change)) for a, b, change in PLANTED], edge=3)
    assert set(found["direction"]) == {"differs"} and found["diff.lower"].isna().all()


def test_small_differences_are_left_out_and_counted(caplog):
    counts = planted("AB" * 12, [(1000, 1030, 0.3), (3000, 3100, 0.035)], depth=200, noise=0.03)
    result = gpudss.dml_test(counts, compare=BA)
    assert (len(gpudss.call_dmr(result)), len(gpudss.call_dmr(result, delta=0))) == (1, 2)
    assert "--delta 0 would add 1." in caplog.text


def test_a_single_changed_site_is_not_padded_into_a_region():
    counts = planted(changes=[(first, first + 1, 0.5) for first in range(101, 6000, 251)], depth=200)
    assert regions(counts, span=0).empty


@pytest.mark.parametrize("units", [{}, {"tiles": 500}])
def test_groups_that_cover_different_sites_are_compared_where_both_have_reads(units):
    rng, level = np.random.default_rng(0), np.tile([0.8, 0.05, 0.05], (6, 2000))
    level[3:, 3000:3090:3] = 0.4
    depth = np.where((np.arange(6)[:, None] < 3) & (level < 0.1), 0, 40)
    counts = sequenced(rng, {"chr1": (people(rng, level, 6, 0.05), depth)}, "AAABBB")
    result = gpudss.dml_test(counts, compare=BA, **units)
    found = spans(counts, gpudss.call_dmr(result))
    assert (np.abs(found[:, :2] - 3045) < 75).all() and found[:, 2].min() == pytest.approx(-0.4, abs=0.06)
    assert abs(np.nanmedian(result["diff"])) < 0.005 and result.info["sites"]["significant"] < 130


def test_patchy_samples_neither_lose_regions_nor_make_them():
    rng, changes = np.random.default_rng(1), [(first, first + 20, 0.17) for first in range(100, 20_000, 400)]
    whole = planted("AAAABBBB", changes, sites=20_000, depth=20, noise=0.2)
    kept = np.repeat(rng.random((400, 8)) < [1, 1, 0.2, 0.2] * 2, 50, axis=0)
    patchy = rebuilt(whole, whole.methylated * kept, whole.total * kept)
    with_them, without = (spans(whole, regions(counts)) for counts in (patchy, rebuilt(whole, order=[0, 1, 4, 5])))
    true, before = (np.count_nonzero((found[:, 0] - 60) % 400 < 60) for found in (with_them, without))
    assert true >= before > 10 and true >= 0.88 * len(with_them)


def test_direction_order_names_and_chunks_change_nothing(mixed):
    def answer(found, names=None):
        found = found.assign(chr=found["chr"].astype(str).replace(names or {}), size=found["diff.Methy"].abs())
        return found[["chr", "start", "end", "qval", "size"]].sort_values(["chr", "start"], ignore_index=True)

    expected, names = answer(regions(mixed)), {"chr1": "z", "chr3": "a"}
    assert len(expected) > 20
    for found in (
        answer(gpudss.call_dmr(gpudss.dml_test(mixed, compare=("group", "A", "B")))),
        answer(regions(rebuilt(mixed, order=[5, 0, 7, 2, 3, 6, 1, 4]))),
        answer(regions(rebuilt(mixed, names=names)), {new: old for old, new in names.items()}),
        answer(gpudss.call_dmr(gpudss.dml_test(mixed, compare=BA, chunk_sites=1100, threads=2))),
    ):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


def test_the_seed_changes_few_regions():
    counts = gpudss.simulate(sites=6000, groups=(7, 7), depth=6, region_share=0.15, seed=2).counts
    found = [len(regions(counts, seed=seed)) for seed in range(3)]
    assert min(found) > 0.9 * max(found) > 15


def test_thresholds_choose_among_the_same_regions(mixed):
    result = gpudss.dml_test(mixed, compare=BA)
    every = gpudss.call_dmr(result, fdr=1, delta=0, min_cg=1)
    chosen = gpudss.call_dmr(result, fdr=0.01, delta=0.2, min_len=300, min_cg=10)
    expected = every.query("qval <= 0.01 and abs(`diff.Methy`) >= 0.2 and length >= 300 and nCG >= 10")
    assert 0 < len(chosen) < len(gpudss.call_dmr(result)) < len(every)
    pd.testing.assert_frame_equal(chosen, expected.reset_index(drop=True))


def test_one_variable_sample_in_a_group_of_two_does_not_discredit_the_other():
    changes = [(first, first + 20, 0.2) for first in range(200, 6000, 400)]
    counts = planted("AABBBB", changes, noise=np.array([0.6, 0.08, 0.08, 0.08, 0.08, 0.08])[:, None], depth=100)
    result = gpudss.dml_test(counts, counts.samples[:2], counts.samples[2:])
    variable, steady, *_ = result.info["priors"]["weights"]
    assert steady > 2 * variable and len(gpudss.call_dmr(result)) == len(changes)
