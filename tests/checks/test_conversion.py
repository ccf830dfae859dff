import numpy as np
import pytest

import gpudss
from gpudss.checks.conversion import measure_conversion
from gpudss.errors import InputError
from tests.support.cohorts import compared, methylome, people, said, sequenced, suspects, with_regions

FAILURE = np.array([0.08, 0.12, 0.1, 0.005, 0.004, 0.006])[:, None]


def study(name="lambda", control=0.0, depth=100, failure=FAILURE):
    """Regions of 0.35 every 1,000 sites, under unequal failure of conversion."""
    rng = np.random.default_rng(0)
    levels, changed = with_regions(people(rng, methylome(rng), 6), slice(3, 6), every=50)
    contigs = {"chr1": (levels, 20), name: (np.zeros((6, 500)) + control, depth)}
    failed = {name: (true + (1 - true) * failure, depth) for name, (true, depth) in contigs.items()}
    return sequenced(rng, failed, "AAABBB"), levels, changed


def test_failed_conversion_is_measured_and_corrected():
    counts, levels, changed = study()
    result = compared(counts)
    np.testing.assert_allclose(result.sample_table["conversion"], 1 - FAILURE[:, 0], atol=0.005)
    assert suspects(result) == dict.fromkeys(["s0", "s1", "s2"], "converted badly")
    assert said(result, "Levels are corrected for it, and lambda is not tested")
    assert result.tally.dropped == {"on an unmethylated control": 500}
    regions = gpudss.call_dmr(result, delta=0)
    assert len(regions) == changed.sum() // 20
    np.testing.assert_allclose(np.abs(regions["diff.Methy"]).mean(), 0.35, atol=0.03)
    np.testing.assert_allclose(np.nanmean(result["mu2"][:6000]), levels[:3].mean(), atol=0.015)
    assert len(gpudss.call_dmr(compared(counts, control="none"))) > 3 * len(regions)


def test_tiles_are_corrected_too():
    counts, _, changed = study()
    result = gpudss.dml_fit(counts, "~ group", tiles=500).test(term="group")
    assert 0 < result.tally.significant <= 3 * changed.sum() // 20
    assert result.tally.dropped["on an unmethylated control"] > 0


def test_dss_keeps_its_numbers_and_names_the_samples():
    results = [
        gpudss.dml_test(study(name)[0], ["s0", "s1", "s2"], ["s3", "s4", "s5"], method="dss")
        for name in ("lambda", "other")
    ]
    np.testing.assert_array_equal(results[0]["stat"], results[1]["stat"])
    assert said(results[0], "were converted badly")
    assert not said(results[0], "corrected")


@pytest.mark.parametrize(
    "name", ["ChrC", "Pt", "chrL", "phage_lambda", "Lambda_NEB", "J02459.1", "gi|9626243|ref|NC_001416.1|", "pUC19"]
)
def test_the_usual_controls_are_known_by_name(name):
    assert measure_conversion(study(name)[0], None).names == (name,)


@pytest.mark.parametrize("name", ["chrM", "chrC1", "2L", "scaffold_c"])
def test_another_contig_is_a_control_only_if_named(name):
    counts = study(name)[0]
    assert measure_conversion(counts, None).correction() is None
    np.testing.assert_allclose(measure_conversion(counts, [name]).correction(), FAILURE[:, 0], atol=0.005)


def test_a_methylated_contig_is_no_control():
    counts = study("pUC19", control=0.96)[0]
    assert compared(counts).tally.tested == len(counts)
    with pytest.raises(InputError, match=r"pUC19 is at least 96% methylated"):
        compared(counts, control="pUC19")


def test_a_control_that_is_methylated_in_one_sample_does_not_correct_that_sample():
    found = measure_conversion(study(control=0.95 * (np.arange(6) == 5)[:, None], failure=0.01)[0], None)
    np.testing.assert_allclose(found.correction(), 0.01, atol=0.002)


def test_rates_from_few_reads_add_little_noise():
    found = measure_conversion(study(depth=0.4, failure=0.02)[0], None)
    assert np.ptp(found.correction()) < np.ptp(found.failure) / 2
    result = compared(study(depth=0.05, failure=0.0)[0])
    assert said(result, "too few reads")
    assert np.isnan(result.sample_table["conversion"]).all()


def test_a_control_must_exist_and_leave_something_to_test():
    counts = study()[0]
    with pytest.raises(InputError, match=r"'ChrC', which has no sites.*chr1"):
        compared(counts, control="ChrC")
    alone = counts[np.arange(6000, 6500), :]
    assert measure_conversion(alone, None).names == ()
    with pytest.raises(InputError, match="none is left"):
        measure_conversion(alone, ["lambda"])
