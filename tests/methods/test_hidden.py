import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import gpudss
from gpudss.checks.review import Cohort
from gpudss.errors import InputError
from gpudss.methods.calibrated.hidden import find_factors
from gpudss.methods.calibrated.projection import Projection
from tests.support.cohorts import compared, methylome, pattern, people, said, sequenced, with_regions
from tests.support.literal_hidden import factor_scores

SIX_EACH = "A" * 6 + "B" * 6
UNEVEN = np.array([-1.6, -1.2, -0.9, -0.7, 0.1, 0.6, -0.5, 0.2, 0.6, 0.9, 1.1, 1.5])  # p = 0.02


def study(*factors, groups=SIX_EACH, size=0.35, regions=False, noise=0.15, **covariates):
    rng = np.random.default_rng(1)
    level = logit(methylome(rng)) + sum(size * np.outer(scores, pattern(rng)) for scores in factors)
    levels = people(rng, expit(level), len(groups), noise)
    if regions:
        levels, _ = with_regions(levels, np.array(list(groups)) == "B")
    return sequenced(rng, {"chr1": (levels[:, :3500], 25), "chr2": (levels[:, 3500:], 25)}, groups, **covariates)


def factors_of(result):
    return {name: np.array(values) for name, values in result.sample_table.items() if name[-1].isdigit()}


def likeness(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


def test_scores_follow_the_literal_version():
    age, second = np.arange(12) * 7 % 12, np.array([1, -1, 0.5, -1, 1, 0, -1, 1, 1, -0.5, -1, 0.3])
    genome = Cohort.of(study(UNEVEN, second, regions=True)).genome
    matrix = np.column_stack([np.ones(12), age, np.arange(12) >= 6])
    found = find_factors(genome.level, genome.weight, Projection.of(matrix, np.eye(3)[:, 2:]))
    assert found.scores.shape == (12, 2)
    np.testing.assert_allclose(found.scores, factor_scores(genome.level, genome.weight, matrix), atol=1e-8)


def test_a_factor_that_fell_unevenly_is_adjusted_for():
    counts = study(UNEVEN)
    result, plain = compared(counts), compared(counts, hidden=0)
    assert list(factors_of(result)) == ["hidden1"]
    assert likeness(factors_of(result)["hidden1"], UNEVEN) > 0.98
    assert said(result, "allows for 1 hidden factor")
    assert np.mean(result["pval"] < 0.05) < 0.08 < 0.2 < np.mean(plain["pval"] < 0.05)
    assert gpudss.call_dmr(result).empty
    assert not factors_of(plain)
    assert not plain.notes


def test_true_regions_are_not_taken_for_a_factor():
    result = compared(study(UNEVEN, regions=True))
    assert likeness(factors_of(result)["hidden1"], UNEVEN) > 0.98
    regions = gpudss.call_dmr(result)
    assert len(regions) >= 20
    assert np.abs(regions["diff.Methy"]).median() == pytest.approx(0.35, abs=0.03)
    assert "beyond.shift" not in regions


@pytest.mark.parametrize("size", [3, 6])
def test_the_noise_of_a_variable_group_is_no_factor(size):
    counts = study(groups="A" * size + "B" * size, noise=np.repeat([0.1, 0.5], size)[:, None])
    assert not factors_of(compared(counts))


@pytest.mark.parametrize("design", ["~ group", "~ pair + group"])
@pytest.mark.parametrize("purity", [(0.2, 0.35, 0.5, 0.6, 0.8, 0.9), (0.3, 0.4, 0.9)])
def test_a_tumours_difference_is_left_in(design, purity):
    rng, size = np.random.default_rng(0), len(purity)
    level = methylome(rng) * (1 - 0.5 * np.outer([0] * size + list(purity), np.arange(6000) % 1500 < 500))
    pairs = [f"p{k}" for k in range(size)] * 2
    counts = sequenced(rng, {"chr1": (people(rng, level, 2 * size, 0.1), 25)}, "A" * size + "B" * size, pair=pairs)
    result = compared(counts, design)
    np.testing.assert_array_equal(result["diff"], compared(counts, design, hidden=0)["diff"])
    if size > 3:
        assert said(result, "It is left in")
        assert likeness(factors_of(result)["global1"][size:], purity) > 0.9


def test_one_odd_sample_does_not_hide_a_global_difference():
    scores = np.array([0.1, -0.2, 0.2, 0, -0.3, 4, 1, 1.2, 0.8, 1.1, 0.9, 1.3])
    result = compared(study(scores))
    assert said(result, "It is left in")
    assert np.mean(result["pval"] < 0.05) > 0.2


def test_whether_a_factor_is_left_in_depends_on_what_is_tested():
    age = np.array([20, 70, 45, 30, 60, 52] * 2) + np.arange(12) % 5
    scores = (age - 47) / 18 + 0.5 * np.array([1, -1, -1, 1, 1, -1, -1, 1, 1, -1, 0, 0])
    fit = gpudss.dml_fit(study(scores, size=0.6, age=age), "~ age + group")
    assert next(iter(factors_of(fit.test(term="group", permutations=0)))) == "hidden1"
    assert next(iter(factors_of(fit.test(term="age", permutations=0)))) == "global1"


def test_regions_beyond_one_persons_shift_are_told_from_the_rest():
    rng = np.random.default_rng(3)
    scores = np.r_[np.linspace(-1, 1, 12), 5]
    levels = people(rng, expit(logit(methylome(rng)) + 0.1 * np.outer(scores, pattern(rng))), 13, 0.1)
    levels, changed = with_regions(levels, [12], every=60, by=0.45)
    counts = sequenced(rng, {"chr1": (levels, 40)}, "A" * 12 + "B")
    result = compared(counts)
    assert said(result, "s12 differs from the others across much of the genome")
    regions, pos = gpudss.call_dmr(result), counts.positions().pos[changed]
    true = np.array(
        [pos.between(start, end).sum() > n / 2 for start, end, n in regions[["start", "end", "nCG"]].values]
    )
    assert (true.sum(), len(regions) > 20) == (5, True)
    assert (regions["beyond.shift"] == "yes").tolist() == true.tolist()


def test_factors_of_persons_are_the_same_at_each_visit():
    counts = study(np.repeat(UNEVEN, 2), groups="A" * 12 + "B" * 12, person=[f"p{j // 2}" for j in range(24)])
    scores = factors_of(compared(counts, "~ group + (1|person)"))["hidden1"]
    assert (scores[::2] == scores[1::2]).all()
    assert likeness(scores[::2], UNEVEN) > 0.98


def test_factors_within_persons_are_found_for_an_effect_within_them():
    change = np.array([0.2, 1.5, -1, 0.8, 2, -0.6, 1.1, -1.4])
    counts = study(np.r_[np.zeros(8), change], groups="A" * 8 + "B" * 8, person=[f"p{j % 8}" for j in range(16)])
    scores = factors_of(compared(counts, "~ group + (1|person)"))["hidden1"]
    np.testing.assert_allclose((d := scores[8:] - scores[:8]) / (d @ change), change / (change @ change), atol=0.02)


def test_a_number_of_factors_can_be_asked_for():
    counts = study(UNEVEN)
    assert list(factors_of(compared(counts, hidden=3))) == ["hidden1", "hidden2", "hidden3"]
    with pytest.raises(InputError, match="leave room for 8"):
        compared(counts, hidden=9)
    assert said(compared(counts[np.arange(400), :], hidden=1), "Too few sites")


def test_samples_that_mostly_lack_reads_leave_no_room_for_factors():
    counts = study(np.array([-1, 0, 1, -1, 0.3, 1]), groups="AAABBB", size=0.6)
    assert factors_of(compared(counts))
    kept = np.where((np.arange(6000) % 250 < 200)[:, None] & (np.arange(6) % 3 == 0), 0, 1)
    sheet = pd.DataFrame({"group": list("AAABBB")}, index=counts.samples)
    patchy = gpudss.Counts(
        *counts.positions().T.values,
        counts.methylated * kept,
        counts.total * kept,
        samples=counts.samples,
        covariates=sheet,
    )
    assert not factors_of(compared(patchy))


def test_the_order_of_samples_and_groups_and_the_chromosomes_names_change_nothing():
    counts = study(UNEVEN, regions=True)
    expected, sites, order = factors_of(compared(counts))["hidden1"], counts.positions(), np.arange(12) * 5 % 12
    names = [counts.samples[j] for j in order]
    sheet = pd.DataFrame({"group": list(SIX_EACH[::-1])}, index=counts.samples)
    renamed = sites.chr.map({"chr1": "z", "chr2": "a"})
    other = gpudss.Counts(
        renamed, sites.pos, counts.methylated[:, order], counts.total[:, order], samples=names, covariates=sheet
    )
    np.testing.assert_allclose(factors_of(compared(other))["hidden1"], expected[order], atol=1e-9)
